"""The devkit's "metric cache", built from a log and its map whenever it is needed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import Array
from emplan_ros.logs.navsim.log import Log
from emplan_ros.logs.navsim.maps import load_map
from emplan_ros.scenes.pdm_closed import Situation, build_scenes
from emplan_ros.scenes.roads import RoadMap
from emplan_ros.scenes.route import lanes_to_follow, repair_route
from emplan_ros.scenes.traffic import tracks
from emplan_ros.scoring import Objects, Scene

FUTURE_FRAMES = 10
_BATCH = 32  # scenes that share a call to the scorer


@dataclass(frozen=True, eq=False)
class LoggedScene:
    frame: int
    road_map: RoadMap
    scene: Scene
    reference: Array  # PDM-Closed's [8, 3] trajectory


def logged_scenes(log: Log, frames: Sequence[int], maps: Path) -> Iterator[list[LoggedScene]]:
    """The scenes at these frames, a batch at a time."""
    for start in range(0, len(frames), _BATCH):
        batch = frames[start : start + _BATCH]
        road_map = load_map(maps, log.location(batch[0]))
        scenes, plans = build_scenes(
            [situation(log, frame, road_map) for frame in batch], [future(log, frame) for frame in batch]
        )
        yield [
            LoggedScene(frame, road_map, scene, plan[5::5])
            for frame, scene, plan in zip(batch, scenes, plans, strict=True)
        ]


def situation(log: Log, frame: int, road_map: RoadMap) -> Situation:
    pose, block_ids, status = log.poses[frame], log.route(frame), log.status(frame)
    where = f"{log.path}: scene {log.tokens[frame]}"
    if not block_ids:
        raise InputError(f"{where} has no route, so it cannot be scored. Set has_route in the filter.")
    for block_id in block_ids:
        if block_id not in road_map.block_by_id:
            raise InputError(f"{where} uses roadblock {block_id}, which the map lacks. Check NUPLAN_MAPS_ROOT.")
    route = repair_route(road_map, block_ids, pose)
    on_route = {lane.id: lane for block in route for lane in block.lanes}
    lanes = lanes_to_follow(route, pose)
    return Situation(
        pose,
        velocity=status[4:6],
        acceleration=status[6:],
        polygons=road_map.polygons(pose, on_route),
        centerline=np.concatenate([lane.poses for lane in lanes]),
        speed_limit=lanes[0].speed_limit,
        boxes=log.boxes(frame),
        red=[on_route[lane].polygon for lane in log.red_lanes(frame) if lane in on_route],
    )


def future(log: Log, frame: int) -> Objects:
    frames = range(frame, frame + FUTURE_FRAMES + 1)
    return tracks([log.boxes(each) for each in frames], [log.track_ids(each) for each in frames], log.poses[frame])
