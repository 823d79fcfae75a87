"""Cars parked on the shoulders near a route."""

import numpy as np
import shapely

from emplan_ros.core.geometry import Array
from emplan_ros.sim.course import Course
from emplan_ros.sim.state import Kind, Row
from emplan_ros.sim.sumo import SIZES
from emplan_ros.sim.town import TownLane

_FIRST_ID = 2_000_000
_NEAR_ROUTE_M, _SEEN_M, _OTHER_LEVEL_M = 30.0, 80.0, 3.0
_MIN_WIDTH_M, _CLEAR_OF_JUNCTIONS_M, _GAP_M = 2.0, 12.0, 5.5
_VANS = 0.15


class Parking:
    def __init__(self, course: Course, random: np.random.Generator) -> None:
        town, route = course.town, shapely.LineString(course.line[::5])
        self._rows: list[Row] = []
        heights = []
        for lane in town.lanes.values():
            if _is_for_parking(lane, town.edges.get(lane.edge, [])) and route.dwithin(lane.outline, _NEAR_ROUTE_M):
                taken, along = random.uniform(0.2, 1.0), _CLEAR_OF_JUNCTIONS_M
                while along < lane.length - _CLEAR_OF_JUNCTIONS_M:
                    kind = Kind.VAN if random.random() < _VANS else Kind.CAR
                    if random.random() < taken:
                        pose = lane.pose(along) + random.normal(0, [0.07, 0.07, 0.015])
                        self._rows.append((_FIRST_ID + len(self._rows), kind, *pose, *SIZES[kind], 0.0, False, False))
                        heights.append(lane.heights.mean())
                    along += random.uniform(5.8, 7.5)
        self._centres = np.array([complex(*row[2:4]) for row in self._rows], complex)
        self._heights = np.array(heights)

    def near(self, ego: complex, height: float) -> list[Row]:
        seen = (np.abs(self._centres - ego) < _SEEN_M) & (np.abs(self._heights - height) < _OTHER_LEVEL_M)
        return [self._rows[index] for index in np.flatnonzero(seen)]

    def leave_gaps(self, points: Array) -> None:
        """Around [N, 2] points that are not yet in sight, for people to stand in."""
        self._centres[(np.abs(self._centres[:, None] - points @ [1, 1j]) < _GAP_M).any(1)] = np.inf


def _is_for_parking(lane: TownLane, driving: list[TownLane]) -> bool:
    """Whether it is a wide shoulder on the kerb's side. SUMO numbers an edge's lanes from there."""
    if lane.kind != "shoulder" or lane.width < _MIN_WIDTH_M or not driving:
        return False
    return int(lane.id.rpartition("_")[2]) < int(driving[0].id.rpartition("_")[2])
