"""NAVSIM's rules, v1's and v2's, for one car. Their quirks are kept, as published scores include them."""

import math
from typing import Any, NamedTuple

import numpy as np

from emplan_ros.core.geometry import Array
from emplan_ros.scoring.areas import DRIVABLE, INTERSECTION, ON_ROUTE, RED, SEEN, find, members, touches
from emplan_ros.scoring.batch import HISTORY, OBJECTS, RED_LANES, SIGHTS, STOP_LINES, SceneBatch, share
from emplan_ros.scoring.bicycle import CarState
from emplan_ros.scoring.boxes import corner
from emplan_ros.scoring.comfort import SERIES_ROWS, comfortable
from emplan_ros.scoring.compiled import compiled, inlined
from emplan_ros.scoring.contacts import REACH, SPANS, Faults, car_box, find_faults
from emplan_ros.scoring.lines import arc_position, red_crossing, run_within
from emplan_ros.scoring.scene import SIGHT_STRIDE, STEPS
from emplan_ros.scoring.sight import hidden_step
from emplan_ros.scoring.tracker import MOTION_ROWS, PROFILE_ROWS, SPEED, drive

OFF_ROUTE_WINDOW = 11  # steps
OFF_CENTRE_M, OFF_CENTRE_STEPS = 0.5, 20

# The fields of `Scores` that `judge` fills in, in its order.
NUMBERS = ("nc", "comfort", "progress", "off_route_m")
INDICES = (
    *Faults._fields[1:],
    "off_road_step",
    "red_light_step",
    "red_lane_step",
    "off_centre_step",
    "hidden_step",
    "unseen_road_step",
)


class Verdicts(NamedTuple):
    """Arrays or tensors."""

    numbers: Any  # [NUMBERS + 1, scenes, cars]. The last is the reference's NC, in traffic that reacts to this car
    indices: Any  # [INDICES, scenes, cars]
    comfort_range: Any  # [scenes, cars, 6, 2]
    states: Any  # [scenes, cars, 41, 4]


def work_shape(batch: SceneBatch) -> tuple[int, int]:
    """Of a car's working memory: its motion, and then rows that each rule uses for its own ends."""
    return MOTION_ROWS + max(PROFILE_ROWS, SERIES_ROWS, SPANS + 1), STEPS + int(np.diff(batch.firsts[:, HISTORY]).max())


@compiled
def judge_cars(batch: SceneBatch, plans: Array, out: Verdicts, work: Array, first: int, end: int, stride: int) -> None:
    """For a range of the [scenes, cars, 41, 3] plans, numbered scene after scene."""
    for number in range(first, end, stride):
        scene, car = number // plans.shape[1], number % plans.shape[1]
        simulate(batch, scene, plans[scene, car], work, out.states[scene, car])
        judge(batch, scene, car, work, out)


@compiled
def simulate(batch: SceneBatch, scene: int, plan: Array, work: Array, states: Array) -> None:
    """Drive a plan. The motion in `work` is left with the unsigned speed, which is what the rules read."""
    start = batch.starts[scene]
    state = CarState(0.0, 0.0, 0.0, start[0], start[2], start[4])
    drive(plan, state, batch.body, work[MOTION_ROWS:], work)
    for step in range(STEPS):
        for row in range(SPEED + 1):
            states[step, row] = work[row, step]
        work[SPEED, step] = abs(work[SPEED, step])
    work[SPEED, 0] = math.hypot(start[0], start[1])


@compiled
def judge(batch: SceneBatch, scene: int, car: int, work: Array, out: Verdicts) -> None:
    """Apply every rule to the motion in `work`."""
    body, spare = batch.body, work[MOTION_ROWS:]
    faults = collisions(batch, scene, work)
    first, end = share(batch, scene, HISTORY)
    history, ranges = batch.history[first:end], out.comfort_range[scene, car]
    smooth = comfortable(work, batch.starts[scene, 3], history, body.centre, batch.v2, spare, ranges)
    start, finish = car_box(work, 0, body, 0.0), car_box(work, STEPS - 1, body, 0.0)
    progress = arc_position(batch.lines, scene, finish.x, finish.y) - arc_position(batch.lines, scene, start.x, start.y)
    numbers = (faults.nc, 1.0 if smooth else 0.0, max(progress, 0.0), _off_route_m(batch, scene, work, spare[0]))

    first, end = share(batch, scene, STOP_LINES)
    front_m = body.centre + body.half_length
    red_light = red_crossing(batch.stop_lines[first:end], batch.red_lines[first:end], work, front_m)
    red_lane = off_centre = hidden = unseen = -1
    if batch.v2:
        red_lane, off_centre = _red_lane_step(batch, scene, work), _off_centre_step(batch, scene, work)
    first, end = share(batch, scene, SIGHTS)
    if first < end:
        hidden = hidden_step(batch.sight_poses[first], batch.sight_ranges[first], work, body)
        unseen = _step_outside(batch, scene, SEEN, work, SIGHT_STRIDE)
    off_road = _step_outside(batch, scene, DRIVABLE, work, 1)
    indices = (faults[1], faults[2], faults[3], faults[4], off_road, red_light, red_lane, off_centre, hidden, unseen)

    for row in range(len(numbers)):
        out.numbers[row, scene, car] = numbers[row]
    for row in range(len(indices)):
        out.indices[row, scene, car] = indices[row]


@inlined
def collisions(batch: SceneBatch, scene: int, work: Array) -> Faults:
    """In v2, objects end with the car's last step, and log replay removes those that touch the car at the start."""
    things, steps = share(batch, scene, OBJECTS), STEPS - REACH if batch.v2 else STEPS
    exempt = batch.v2 and not batch.reactive
    return find_faults(batch.tracks, things, batch.areas, scene, work, batch.body, steps, exempt, work[MOTION_ROWS:])


@compiled
def _step_outside(batch: SceneBatch, scene: int, layer: int, motion: Array, stride: int) -> int:
    """The first step, of those `stride` apart, at which a corner is in none of the layer's polygons, or -1."""
    first = STEPS
    for number in range(4):
        polygon = -1
        for step in range(0, first, stride):
            polygon = find(batch.areas, scene, layer, corner(car_box(motion, step, batch.body, 0.0), number), polygon)
            if polygon < 0:
                first = step
                break
    return first if first < STEPS else -1


@compiled
def _off_route_m(batch: SceneBatch, scene: int, motion: Array, totals: Array) -> float:
    """The most that the centre moves off the route's lanes in a window. In v2 a junction is not off the route."""
    before, lane, junction, most = car_box(motion, 0, batch.body, 0.0), -1, -1, 0.0
    totals[0] = 0.0
    for step in range(1, STEPS):
        box = car_box(motion, step, batch.body, 0.0)
        lane = find(batch.areas, scene, ON_ROUTE, (box.x, box.y), lane)
        totals[step] = totals[step - 1]
        if lane < 0:
            if batch.v2:
                junction = find(batch.areas, scene, INTERSECTION, (box.x, box.y), junction)
            if junction < 0:
                totals[step] += math.sqrt((box.x - before.x) ** 2 + (box.y - before.y) ** 2)
        before, most = box, max(most, totals[step] - totals[max(step - OFF_ROUTE_WINDOW, 0)])
    return most


@compiled
def _off_centre_step(batch: SceneBatch, scene: int, motion: Array) -> int:
    """The step at which the centre has been off the centreline for too long, or -1. Junctions stop the count."""
    count, guess, junction = 0, -1, -1
    for step in range(STEPS):
        if count + STEPS - step < OFF_CENTRE_STEPS:
            break
        box = car_box(motion, step, batch.body, 0.0)
        junction = find(batch.areas, scene, INTERSECTION, (box.x, box.y), junction)
        if junction < 0:
            run = run_within(batch.lines, scene, box.x, box.y, OFF_CENTRE_M, guess)
            count, guess = (count + 1, guess) if run < 0 else (0, run)
            if count == OFF_CENTRE_STEPS:
                return step
    return -1


@compiled
def _red_lane_step(batch: SceneBatch, scene: int, motion: Array) -> int:
    """The first step at which the car touches a lane whose light is red then, or -1."""
    first, end = members(batch.areas, scene, RED)
    red = batch.red_lanes[share(batch, scene, RED_LANES)[0] :]
    for step in range(STEPS):
        for lane in range(end - first):
            if red[lane, step] and touches(batch.areas, first + lane, car_box(motion, step, batch.body, 0.0)):
                return step
    return -1
