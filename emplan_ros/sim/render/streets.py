"""What lies on the ground: road, pavement, kerbs and paint."""

from typing import Any

import numpy as np
import shapely

from emplan_ros.core.classes import Class
from emplan_ros.core.geometry import Array, arc_lengths, interpolate, rotate
from emplan_ros.sim.render.faces import GROUND_BIAS, NO_CLASS, classed, faces, ground
from emplan_ros.sim.render.look import Material
from emplan_ros.sim.town import StopLine, Town, TownLane

SHADOW_DEPTH, PLAN_DEPTH, PAINT_DEPTH, ROAD_DEPTH, PAVEMENT_DEPTH = range(1, 6)
TOLERANCE_M = 0.07  # of simplified outlines: each face costs as much as a few thousand pixels


def surfaces(town: Town) -> tuple[Any, Any]:
    """Shapely outlines of the road, and of the road with its pavements."""
    lanes = [lane.outline for lane in town.lanes.values() if lane.kind in ("driving", "shoulder")]
    road = shapely.union_all([*lanes, *(shapely.Polygon(outline).buffer(0) for outline in town.junctions)])
    for growth_m in (0.3, -0.9, 0.6):  # closes the cracks between lanes, then drops the slivers of junctions
        road = road.buffer(growth_m, join_style="mitre")
    road = road.simplify(TOLERANCE_M)
    pavements = [lane.outline for lane in town.lanes.values() if lane.kind == "pavement"]
    return road, shapely.union_all([road.buffer(3.1, quad_segs=2), *pavements]).simplify(0.3)


def outlines(area: Any) -> list[Array]:
    """The closed rings of a shapely area, each running with the area on its left."""
    return [np.array(ring.coords) for ring in shapely.get_rings(shapely.get_parts(shapely.orient_polygons(area)))]


def street_faces(town: Town, road: Any, paved: Any) -> Array:
    paint = [
        *(_lane_line(lane, town.inwards) for lanes in town.edges.values() for lane in lanes if lane.length > 1),
        *(_zebra(lane) for lane in town.lanes.values() if lane.kind == "crossing"),
        *map(_stop_line, town.stop_lines),
    ]
    parts = [
        classed(ground(_triangles(paved), Material.PAVEMENT, PAVEMENT_DEPTH), NO_CLASS),
        classed(ground(_triangles(road), Material.ASPHALT, ROAD_DEPTH), Class.ROAD),
        *(classed(_kerb(ring), NO_CLASS) for ring in outlines(road)),
        *(classed(rows, Class.LINE) for rows in paint),
    ]
    return np.concatenate(parts)


def _triangles(area: Any) -> Array:
    return np.reshape(shapely.get_coordinates(shapely.constrained_delaunay_triangles(area)), (-1, 4, 2))


def _bands(starts: Array, ends: Array, right_m: float, left_m: float) -> Array:
    """[N, 4, 2] corners of what lies between two distances to the left of segments."""
    steps = ends - starts
    left = rotate(steps, np.pi / 2) / np.maximum(np.hypot(*steps.T), 1e-9)[:, None]
    return np.stack([starts + right_m * left, ends + right_m * left, ends + left_m * left, starts + left_m * left], 1)


def _kerb(ring: Array) -> Array:
    corners = _bands(ring[:-1], ring[1:], -0.25, 0)
    heights = np.broadcast_to(np.array([[0.12], [0.12], [0], [0]]), (len(corners), 4, 1))
    return faces(np.concatenate([corners, heights], -1), Material.KERB, 0.4, PAINT_DEPTH * GROUND_BIAS)


def _dashes(lane: TownLane, length_m: float, period_m: float) -> tuple[Array, Array]:
    starts, arcs = np.arange(0.3, lane.length - length_m, period_m), arc_lengths(lane.centre)
    return interpolate(starts, arcs, lane.centre), interpolate(starts + length_m, arcs, lane.centre)


def _lane_line(lane: TownLane, inwards: int) -> Array:
    """On the lane's inner side: white dashes before another lane, unbroken yellow before oncoming traffic."""
    edge = inwards * lane.width / 2
    if lane.has_left if inwards > 0 else lane.has_right:
        return ground(_bands(*_dashes(lane, 3, 7), edge - 0.07, edge + 0.07), Material.WHITE_LINE, PAINT_DEPTH, 0.45)
    line = shapely.get_coordinates(shapely.LineString(lane.centre).simplify(TOLERANCE_M))
    middle = edge - 0.12 * inwards
    return ground(_bands(line[:-1], line[1:], middle - 0.06, middle + 0.06), Material.YELLOW_LINE, PAINT_DEPTH, 0.6)


def _zebra(lane: TownLane) -> Array:
    stripes = _bands(*_dashes(lane, 0.55, 1.3), -0.4 * lane.width, 0.4 * lane.width)
    return ground(stripes, Material.WHITE_LINE, PAINT_DEPTH, 0.4)


def _stop_line(line: StopLine) -> Array:
    """A white bar before a light; long yellow teeth where one gives way."""
    left, right = line.ends
    if line.signal:
        return ground(_bands(left[None], right[None], -0.7, 0), Material.WHITE_LINE, PAINT_DEPTH, 0.6)
    bases = np.linspace(left, right, 4)
    teeth = _bands(bases[:-1], bases[1:], -3.0, 0)
    teeth[:, :2] = teeth[:, :2].mean(1, keepdims=True)
    return ground(teeth, Material.YELLOW_LINE, PAINT_DEPTH, 0.6)
