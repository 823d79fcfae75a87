"""The rules on the CPU's threads."""

import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from emplan_ros.core.geometry import Array
from emplan_ros.scoring import areas, contacts, lines
from emplan_ros.scoring.batch import OBJECTS, SceneBatch
from emplan_ros.scoring.compiler import entry_point
from emplan_ros.scoring.reactive import Fleet, new_street, react
from emplan_ros.scoring.rules import Verdicts, collisions, judge, judge_cars, simulate, work_shape
from emplan_ros.scoring.scene import STEPS

_CARS_A_THREAD = 512  # fewer do not pay for starting it


def judge_all(batch: SceneBatch, plans: Array, out: Verdicts) -> None:
    """Judge [scenes, cars, 41, 3] plans, on as many threads as torch does or would use."""
    _share_out(lambda first, end: _judge_range(batch, plans, out, np.empty(work_shape(batch)), first, end, 1), plans)


def judge_reactive(batch: SceneBatch, fleet: Fleet, plans: Array, out: Verdicts) -> None:
    """The same, each in the traffic that reacts to it. A scene's first plan is its reference."""

    def run(first: int, end: int) -> None:
        tracks = batch.tracks._replace(poses=batch.tracks.poses.copy(), bounds=batch.tracks.bounds.copy())
        _react_range(batch._replace(tracks=tracks), fleet, plans, out, np.empty((2, *work_shape(batch))), first, end)

    _share_out(run, plans)


def _threads() -> int:
    if "torch" in sys.modules:
        return int(sys.modules["torch"].get_num_threads())
    asked = os.environ.get("OMP_NUM_THREADS", "")  # which joblib sets for its workers
    return int(asked) if asked.isdigit() else os.cpu_count() or 1


def _share_out(run: Callable[[int, int], None], plans: Array) -> None:
    cars = plans.shape[0] * plans.shape[1]
    threads = min(_threads(), cars // _CARS_A_THREAD)
    if threads <= 1:
        run(0, cars)
        return
    edges = np.linspace(0, cars, 4 * threads + 1).astype(int).tolist()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(run, edges[:-1], edges[1:]))


def _react_to_cars(
    batch: SceneBatch, fleet: Fleet, plans: Array, out: Verdicts, works: Array, first: int, end: int
) -> None:
    work, reference, states = works[0], works[1], np.empty((STEPS, 4), np.float32)
    cars = plans.shape[1]
    for scene in range(first // cars, (end - 1) // cars + 1):
        street = new_street(fleet, scene)
        simulate(batch, scene, plans[scene, 0], reference, states)
        for car in range(max(first - scene * cars, 0), min(end - scene * cars, cars)):
            simulate(batch, scene, plans[scene, car], work, out.states[scene, car])
            react(fleet, scene, street, work, batch.body, batch.tracks, batch.firsts[scene, OBJECTS])
            judge(batch, scene, car, work, out)
            out.numbers[-1, scene, car] = collisions(batch, scene, reference).nc


index_areas, index_lines, index_tracks = map(entry_point, (areas.index_areas, lines.index_lines, contacts.index_tracks))
_judge_range, _react_range = entry_point(judge_cars, "rules"), entry_point(_react_to_cars, "reactive traffic")
