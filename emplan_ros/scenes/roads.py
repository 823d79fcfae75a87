"""A city's lane graph and surfaces, indexed once. Everything is in the map's frame."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import shapely

from emplan_ros.core.geometry import Array, arc_lengths, to_local, to_world
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.scoring import Area, Polygons

MAP_RADIUS = 100.0


@dataclass(frozen=True, eq=False)
class Lane:
    id: str
    polygon: shapely.Polygon
    baseline: Array  # [n >= 2, 2] along the middle, in driving order
    successors: Sequence[str] = ()
    speed_limit: float | None = None
    sketch: shapely.LineString | None = None  # nuPlan finds a connector by this line, not by its baseline

    @cached_property
    def poses(self) -> Array:
        return with_headings(self.baseline)

    @cached_property
    def line(self) -> shapely.LineString:
        return shapely.linestrings(self.baseline)

    @cached_property
    def length(self) -> float:
        return float(arc_lengths(self.baseline)[-1])

    @cached_property
    def rings(self) -> list[Array]:
        return open_rings(self.polygon)


@dataclass(frozen=True, eq=False)
class Block:
    """Lanes side by side in one direction. A connector crosses a junction, and is not itself drivable area."""

    id: str
    polygon: shapely.Polygon
    lanes: Sequence[Lane]
    is_connector: bool = False
    successors: Sequence[str] = ()
    predecessors: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class ShapeIndex:
    """Shapes of one kind, found by position."""

    tree: shapely.STRtree
    _rings: dict[int, list[Array]] = field(default_factory=dict)

    @classmethod
    def of(cls, shapes: Iterable[shapely.Geometry]) -> "ShapeIndex":
        return cls(shapely.STRtree(list(shapes)))

    def touching(self, shape: shapely.Geometry) -> list[int]:
        """Indices, in rising order."""
        return sorted(self.tree.query(shape, "intersects").tolist())

    def rings(self, index: int) -> list[Array]:
        if index not in self._rings:
            self._rings[index] = open_rings(self.tree.geometries[index])
        return self._rings[index]


class RoadMap:
    """The drivable area is the blocks that are not connectors, the intersections and the car parks."""

    def __init__(
        self,
        blocks: Iterable[Block],
        intersections: Iterable[shapely.Polygon] = (),
        walkways: Iterable[shapely.Polygon] = (),
        car_parks: Iterable[shapely.Polygon] = (),
    ) -> None:
        self.blocks = sorted(blocks, key=lambda block: block.is_connector)
        # A road wins an id that it shares with a connector, as in the devkit.
        self.block_by_id = {block.id: block for block in reversed(self.blocks)}
        self.lanes = [lane for block in self.blocks if not block.is_connector for lane in block.lanes]
        self.connectors = [lane for block in self.blocks if block.is_connector for lane in block.lanes]
        self.block_layer = ShapeIndex.of(block.polygon for block in self.blocks)
        self.lane_layer = ShapeIndex.of(lane.polygon for lane in self.lanes)
        self.connector_layer = ShapeIndex.of(lane.sketch or lane.line for lane in self.connectors)
        self.intersections = ShapeIndex.of(intersections)
        self.walkways = ShapeIndex.of(walkways)
        self.car_parks = ShapeIndex.of(car_parks)

    @cached_property
    def connector_areas(self) -> ShapeIndex:
        return ShapeIndex.of(lane.polygon for lane in self.connectors)

    def polygons(
        self, pose: Array, route_lanes: Collection[str], vehicle: Vehicle = Vehicle(), radius: float = MAP_RADIUS
    ) -> Polygons:
        """The scorer's polygons around a car with its rear axle at `pose`, in its ego frame."""
        window = square(to_world(pose, np.array([vehicle.axle_to_centre, 0])), radius)
        found = []
        for index in self.block_layer.touching(window):
            block = self.blocks[index]
            if not block.is_connector:
                found.append((Area.DRIVABLE.value, self.block_layer.rings(index)))
            found += [(_ROUTE_LANE if lane.id in route_lanes else _LANE, lane.rings) for lane in block.lanes]
        for area, layer in ((Area.DRIVABLE | Area.INTERSECTION, self.intersections), (Area.DRIVABLE, self.car_parks)):
            found += [(area.value, layer.rings(index)) for index in layer.touching(window)]
        return local_polygons(pose, found)


def local_polygons(pose: Array, found: Sequence[tuple[int, list[Array]]]) -> Polygons:
    """For the scorer, from (Area, open rings) pairs in the map's frame."""
    rings = [ring for _, rings in found for ring in rings]
    return Polygons(
        to_local(pose, np.concatenate([np.zeros((0, 2)), *rings])),
        np.array([len(ring) for ring in rings]),
        np.array([len(rings) for _, rings in found]),
        np.array([area for area, _ in found]),
    )


_LANE, _ROUTE_LANE = Area.LANE.value, (Area.LANE | Area.ON_ROUTE).value


def square(centre: Array, radius: float) -> shapely.Polygon:
    """What "within a radius" means in nuPlan: a square along the map's axes."""
    return shapely.box(centre[0] - radius, centre[1] - radius, centre[0] + radius, centre[1] + radius)


def open_rings(polygon: shapely.Polygon) -> list[Array]:
    """The outline and then the holes, each without its closing vertex."""
    return [shapely.get_coordinates(ring)[:-1] for ring in shapely.get_rings(polygon)]


def with_headings(line: Array) -> Array:
    """[n, 3] poses from [n, 2] vertices: each faces the next, and the last as the one before."""
    steps = np.diff(line, axis=0)
    headings = np.arctan2(steps[:, 1], steps[:, 0])
    return np.column_stack([line, np.append(headings, headings[-1])])
