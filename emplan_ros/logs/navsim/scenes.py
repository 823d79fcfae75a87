"""The devkit's "metric cache", built from a log and its map whenever it is needed."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import Array, interpolate, to_local
from emplan_ros.logs.navsim.follow_ups import FUTURE_FRAMES_V2
from emplan_ros.logs.navsim.log import CurrentFrame, Log
from emplan_ros.logs.navsim.maps import load_map
from emplan_ros.scenes.pdm_closed import Situation, build_extended_scenes, build_scenes, propose
from emplan_ros.scenes.reactive import reactive_traffic
from emplan_ros.scenes.roads import RoadMap, local_polygons
from emplan_ros.scenes.route import lanes_to_follow, repair_route
from emplan_ros.scenes.traffic import first_sightings, tracks
from emplan_ros.scoring import Extended, Objects, Scene
from emplan_ros.scoring.metric import Metric
from emplan_ros.scoring.scene import DT, STEPS
from emplan_ros.scoring.tracker import as_plans

FUTURE_FRAMES = 10
_BATCH = 32  # scenes that share a call to the scorer
_STEPS_A_FRAME = 5


@dataclass(frozen=True, eq=False)
class LoggedScene:
    moment: CurrentFrame
    road_map: RoadMap
    scenes: dict[Metric, Scene]
    references: dict[Metric, Array]  # PDM-Closed's [8, 3] trajectory


def future_frames(metric: Metric) -> int:
    return FUTURE_FRAMES_V2 if metric.is_v2 else FUTURE_FRAMES


def logged_scenes(moments: Iterable[CurrentFrame], maps: Path, *metrics: Metric) -> Iterator[list[LoggedScene]]:
    """The scenes of these moments for each metric, a batch at a time."""
    moments = iter(moments)
    while batch := list(islice(moments, _BATCH)):
        built = [LoggedScene(each, load_map(maps, each.log.location(each.frame)), {}, {}) for each in batch]
        situations = [situation(each.moment.log, each.moment.frame, each.road_map) for each in built]
        proposed = [propose(now) for now in situations]
        for metric in metrics:
            if metric.is_v2:
                futures = [_extended_future(each.moment, each.road_map, metric.is_reactive) for each in built]
                scenes, plans = build_extended_scenes(situations, futures, proposed=proposed)
            else:
                scenes, plans = build_scenes(
                    situations, [future(each.log, each.frame) for each in batch], proposed=proposed
                )
            for each, scene, plan in zip(built, scenes, plans, strict=True):
                each.scenes[metric], each.references[metric] = scene, plan[_STEPS_A_FRAME::_STEPS_A_FRAME]
        yield built


def situation(log: Log, frame: int, road_map: RoadMap) -> Situation:
    """Of a frame that has a route."""
    pose, block_ids, status = log.poses[frame], log.route(frame), log.status(frame)
    for block_id in block_ids:
        if block_id not in road_map.block_by_id:
            where = f"{log.path}: scene {log.tokens[frame]}"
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


def _extended_future(moment: CurrentFrame, road_map: RoadMap, reactive: bool) -> tuple[Objects, Extended]:
    log, pose = moment.log, moment.log.poses[moment.frame]
    frames = range(moment.frame, moment.frame + FUTURE_FRAMES_V2 + 1)
    boxes, ids = [log.boxes(each) for each in frames], [log.track_ids(each) for each in frames]

    # A light counts only on the route as it was logged, before its repair.
    blocks = [road_map.block_by_id[block_id] for block_id in log.route(moment.frame)]
    lights = [set(log.red_lanes(each)) for each in frames]
    ever_red = set.union(*lights)
    lanes = {lane.id: lane for block in blocks if block.is_connector for lane in block.lanes if lane.id in ever_red}
    red = np.array([[lane in now for lane in lanes] for now in lights], bool)

    traffic = reactive_traffic(road_map, first_sightings(boxes, ids)[0], len(set(ids[0])), pose) if reactive else None
    return tracks(boxes, ids, pose, steps=STEPS), Extended(
        history=_history(moment),
        red_lanes=local_polygons(pose, [(0, lane.rings) for lane in lanes.values()]),
        red=red[np.arange(STEPS) // _STEPS_A_FRAME],
        human=None if moment.is_follow_up else as_plans(log.human(moment.frame)),
        traffic=traffic,
    )


def _history(moment: CurrentFrame) -> Array:
    """As the timestamps jitter, NAVSIM takes 14 or 15 states, and with 14 it ignores that the last is 0.2 s old."""
    log, frames = moment.log, range(moment.frame - moment.history + 1, moment.frame + 1)
    times_us = np.array([log.time_us(each) - log.time_us(frames[0]) for each in frames])
    if (np.diff(times_us) <= 0).any():
        raise InputError(f"{log.path}: the timestamps before {moment.token} do not rise. Download it again.")
    step_us = round(DT * 1e6)
    at = step_us * np.arange(max(math.ceil(times_us[-1] / step_us) - 1, 0))
    headings = np.unwrap(to_local(log.poses[moment.frame], log.poses[frames])[::-1, 2])[::-1]
    accelerations = np.array([log.status(each)[6:] for each in frames])
    return np.column_stack([np.interp(at, times_us, headings), interpolate(at, times_us, accelerations)])
