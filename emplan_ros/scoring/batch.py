"""Scenes joined end to end, as the compiled rules read them."""

from typing import NamedTuple

from emplan_ros.core.geometry import Array
from emplan_ros.scoring.areas import AreaIndex
from emplan_ros.scoring.bicycle import Body
from emplan_ros.scoring.compiled import inlined
from emplan_ros.scoring.contacts import Tracks
from emplan_ros.scoring.lines import LineIndex

OBJECTS, HISTORY, STOP_LINES, RED_LANES, SIGHTS = range(5)


class SceneBatch(NamedTuple):
    v2: bool
    reactive: bool
    body: Body
    starts: Array  # [scenes, 5] velocity, acceleration, steering
    firsts: Array  # [scenes + 1, 5] each scene's first of the OBJECTS, of the HISTORY, and so on
    areas: AreaIndex
    lines: LineIndex
    tracks: Tracks
    history: Array  # [samples, 3]
    stop_lines: Array  # [lines, 2, 2]
    red_lines: Array  # [lines, 41]
    red_lanes: Array  # [lanes, 41]
    sight_poses: Array  # [sights, 21, 3]
    sight_ranges: Array  # [sights, 21, SECTORS]


@inlined
def share(batch: SceneBatch, scene: int, kind: int) -> tuple[int, int]:
    """The range of a scene's items of one kind."""
    return batch.firsts[scene, kind], batch.firsts[scene + 1, kind]
