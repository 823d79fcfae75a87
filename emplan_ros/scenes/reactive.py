"""Which vehicles NAVSIM v2's reactive traffic drives, and on which lanes."""

import numpy as np
import shapely

from emplan_ros.core.geometry import Array, arc_lengths, box_corners, to_local
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.scenes.roads import Lane, RoadMap
from emplan_ros.scenes.traffic import Boxes, ObjectKind, footprints
from emplan_ros.scoring import Traffic

MAX_OFFSET_M = 3.0  # from the middle of its lane; further out, a vehicle counts as parked
PARKED_SPEED = 0.1
DEFAULT_TARGET_SPEED = 10.0
_HEADING_BASE_M = 0.5


def reactive_traffic(
    road_map: RoadMap, first_seen: Boxes, present: int, ego_pose: Array, vehicle: Vehicle = Vehicle()
) -> Traffic:
    """For a scene's objects as they were first seen. The first `present` of them are those of the current frame."""
    vehicles, seen_now = first_seen.kinds == ObjectKind.VEHICLE, np.arange(len(first_seen.kinds)) < present
    numbers = np.flatnonzero(vehicles & seen_now)
    boxes = first_seen[numbers]
    on_map, lanes, snapped = _snap(road_map, boxes.poses)
    offsets = np.hypot(*(snapped[:, :2] - boxes.poses[:, :2]).T)  # NaN without a lane
    parked = ((boxes.speeds < PARKED_SPEED) & ~on_map) | (offsets > MAX_OFFSET_M)

    near = np.flatnonzero(offsets <= MAX_OFFSET_M)
    shapes = shapely.polygons(box_corners(snapped[near, :3], boxes.sizes[near]))
    blocked = shapely.intersects(shapes, footprints(ego_pose, vehicle))
    one, other = shapely.STRtree(shapes).query(shapes, "intersects")
    driven, starts, rails, target = [], [], [np.zeros((0, 2))], DEFAULT_TARGET_SPEED
    for place, index in enumerate(near.tolist()):
        if not blocked[place]:
            blocked[other[one == place]] = True
            target = lanes[index].speed_limit or target  # NAVSIM carries the last limit over to a lane without one
            rail, arc = _rail(lanes[index].baseline, snapped[index, 3], boxes.sizes[index, 0] / 2)
            driven.append(index)
            starts.append([arc, boxes.speeds[index], target])
            rails.append(rail)
    return Traffic(
        vehicles=vehicles,
        present=seen_now,
        parked=numbers[parked],
        driven=numbers[driven],
        starts=np.hstack([to_local(ego_pose, snapped[driven, :3]), np.reshape(starts, (-1, 3))]),
        lanes=to_local(ego_pose, np.concatenate(rails)),
        lane_sizes=np.array([len(rail) for rail in rails[1:]]),
    )


def _snap(road_map: RoadMap, poses: Array) -> tuple[Array, dict[int, Lane], Array]:
    """Whether each is in a lane or a junction; its lane, if any; and x, y, heading and arc length on that lane."""
    points = shapely.points(poses[:, :2])
    in_lanes = road_map.lane_layer.tree.query(points, "within").T.tolist()
    on_map = np.zeros(len(poses), bool)
    on_map[road_map.intersections.tree.query(points, "within")[0]] = True
    only_in_junction = on_map.copy()
    only_in_junction[[index for index, _ in in_lanes]] = False
    on_map[[index for index, _ in in_lanes]] = True
    choices = [(index, road_map.lanes[lane]) for index, lane in in_lanes] + [
        (index, road_map.connectors[lane])
        for index, lane in road_map.connector_areas.tree.query(points, "within").T.tolist()
        if only_in_junction[index]
    ]
    choices.sort(key=lambda choice: (len(choice[1].id), choice[1].id))  # a tie goes to the first row of the map
    owners = np.array([index for index, _ in choices], int)
    lines = np.array([lane.line for _, lane in choices], dtype=object)

    arcs = shapely.line_locate_point(lines, points[owners])
    here, ahead, behind = (
        shapely.get_coordinates(shapely.line_interpolate_point(lines, np.maximum(arcs + shift, 0)))
        for shift in (0, _HEADING_BASE_M, -_HEADING_BASE_M)
    )
    dx, dy = np.where((ahead == here).all(1, keepdims=True), here - behind, ahead - here).T
    options = np.column_stack([here, np.arctan2(dy, dx), arcs])
    lanes, snapped = dict[int, Lane](), np.full((len(poses), 4), np.nan)
    # NAVSIM does not wrap the difference of the headings.
    for choice in np.argsort(np.abs(options[:, 2] - poses[owners, 2]), kind="stable")[::-1].tolist():
        index, lane = choices[choice]
        lanes[index], snapped[index] = lane, options[choice]
    return on_map, lanes, snapped


def _rail(baseline: Array, arc: float, half_length: float) -> tuple[Array, float]:
    """The baseline from behind a vehicle on, and the vehicle's arc length along that."""
    line = baseline[np.append(np.abs(np.diff(baseline, axis=0)).max(1) > 1e-8, True)]
    if len(line) == 2:  # the last vertex will be dropped, which would leave the devkit with no lane at all
        line = np.vstack([line, 2 * line[1] - line[0]])
    arcs = arc_lengths(line)
    first = min(max(int(np.searchsorted(arcs, arc - half_length)) - 1, 0), len(line) - 3)
    return line[first:], arc - arcs[first]
