"""Collisions and time to collision: when the car first touches each object, and whether that is its fault."""

import math
from typing import NamedTuple

import numpy as np

from emplan_ros.core.geometry import Array
from emplan_ros.scoring.areas import DRIVABLE, INTERSECTION, LANE, AreaIndex, find, holds, members
from emplan_ros.scoring.bicycle import Body
from emplan_ros.scoring.boxes import Box, bounds, corner, separation
from emplan_ros.scoring.compiled import compiled, inlined
from emplan_ros.scoring.scene import DT, OBJECT_STEPS, STEPS
from emplan_ros.scoring.tracker import COS, SIN, SPEED, X, Y

STANDING_SPEED = 0.05
REACH, PROJECTION_STEPS = 9, 3  # the car is projected 0, 3, 6 and 9 steps ahead
MIN_PROJECTED_SPEED = 0.005
COS_AHEAD = math.cos(math.radians(30))
SPAN = 6  # steps that share a bounding box
SPANS = -(-STEPS // SPAN)


class Tracks(NamedTuple):
    """The objects of all scenes."""

    poses: Array  # [objects, 51, 4] x, y, cos, sin; x is NaN where absent
    facts: Array  # [objects, 4] half length, half width, dynamic, stopped
    bounds: Array  # [objects, SPANS + 1, 4] of all that a span's projections can meet; last, of all spans


class Faults(NamedTuple):
    """Steps, and objects of the scene, are -1 for none."""

    nc: float
    collision_step: int  # of the first at-fault collision of the worst kind
    collision_object: int
    ttc_step: int
    ttc_object: int


def index_tracks(poses: Array, facts: Array) -> Tracks:
    """From [51, objects, 3] poses."""
    count = len(facts)
    tracks = Tracks(np.empty((count, OBJECT_STEPS, 4), np.float32), facts, np.empty((count, SPANS + 1, 4)))
    for thing in range(count):
        heading, cos, sin = 0.0, 1.0, 0.0
        for step in range(OBJECT_STEPS):
            pose, out = poses[step, thing], tracks.poses[thing, step]
            if pose[2] != heading:
                heading = pose[2] + 0.0
                cos, sin = math.cos(heading), math.sin(heading)
            out[0], out[1], out[2], out[3] = math.nan if math.isnan(pose[1] + cos) else pose[0], pose[1], cos, sin
        bound_track(tracks, thing)
    return tracks


@compiled
def bound_track(tracks: Tracks, thing: int) -> None:
    extents = tracks.bounds[thing]
    _clear(extents)
    for step in range(STEPS + REACH):
        box = object_box(tracks, thing, step)
        if not math.isnan(box.x):
            extent = bounds(box)
            for span in range(max(step - REACH, 0) // SPAN, min(step // SPAN + 1, SPANS)):
                _include(extents[span], extent)
            _include(extents[SPANS], extent)


@inlined
def object_box(tracks: Tracks, thing: int, step: int) -> Box:
    pose, facts = tracks.poses[thing, step], tracks.facts[thing]
    return Box(pose[0] + 0.0, pose[1] + 0.0, pose[2] + 0.0, pose[3] + 0.0, facts[0], facts[1])  # all float64


@inlined
def car_box(motion: Array, step: int, body: Body, ahead_m: float) -> Box:
    cos, sin, forward = motion[COS, step], motion[SIN, step], body.centre + ahead_m
    return Box(
        motion[X, step] + forward * cos, motion[Y, step] + forward * sin, cos, sin, body.half_length, body.half_width
    )


@compiled
def find_faults(
    tracks: Tracks,
    things: tuple[int, int],
    areas: AreaIndex,
    scene: int,
    motion: Array,
    body: Body,
    ttc_steps: int,
    exempt_at_start: bool,
    extents: Array,
) -> Faults:
    """Only the first touch of an object counts: one that is excused then is excused for good."""
    _clear(extents)
    for step in range(STEPS):
        _include(extents[step // SPAN], bounds(car_box(motion, step, body, 0.0)))
        _include(extents[step // SPAN], bounds(car_box(motion, step, body, motion[SPEED, step] * REACH * DT)))
    for span in range(SPANS):
        _include(extents[SPANS], (extents[span, 0], extents[span, 1], extents[span, 2], extents[span, 3]))

    nc, collision_step, collision_object, ttc_step, ttc_object = 1.0, -1, -1, -1, -1
    for thing in range(things[0], things[1]):
        if not _overlap(extents[SPANS], tracks.bounds[thing, SPANS]):
            continue
        if exempt_at_start and _touch(car_box(motion, 0, body, 0.0), object_box(tracks, thing, 0)):
            continue
        step = _first_touch(tracks, thing, motion, body, extents, STEPS, 0)[0]
        left = 0.0 if tracks.facts[thing, 2] else 0.5
        graver = step >= 0 and (left < nc or (left == nc and step < collision_step))
        if graver and motion[SPEED, step] > STANDING_SPEED:
            box = object_box(tracks, thing, step)
            if tracks.facts[thing, 3] or _at_fault(areas, scene, motion, step, body, box, False):
                nc, collision_step, collision_object = left, step, thing - things[0]
        step, ahead = _first_touch(tracks, thing, motion, body, extents, ttc_steps if ttc_step < 0 else ttc_step, REACH)
        if step >= 0 and _at_fault(areas, scene, motion, step, body, object_box(tracks, thing, step + ahead), True):
            ttc_step, ttc_object = step, thing - things[0]
    return Faults(nc, collision_step, collision_object, ttc_step, ttc_object)


@inlined
def _first_touch(
    tracks: Tracks, thing: int, motion: Array, body: Body, extents: Array, steps: int, reach: int
) -> tuple[int, int]:
    """The step, or -1, and by how many steps the car was projected ahead."""
    for span in range(SPANS):
        if _overlap(extents[span], tracks.bounds[thing, span]):
            for step in range(span * SPAN, min(span * SPAN + SPAN, steps)):
                if reach == 0 or motion[SPEED, step] >= MIN_PROJECTED_SPEED:
                    for ahead in range(0, reach + 1, PROJECTION_STEPS):
                        car = car_box(motion, step, body, motion[SPEED, step] * ahead * DT)
                        if _touch(car, object_box(tracks, thing, step + ahead)):
                            return step, ahead
    return -1, 0


@compiled
def _at_fault(areas: AreaIndex, scene: int, motion: Array, step: int, body: Body, box: Box, projected: bool) -> bool:
    car, axle = car_box(motion, step, body, 0.0), (motion[X, step], motion[Y, step])
    dx, dy = box.x - axle[0], box.y - axle[1]
    along, cone = dx * car.cos + dy * car.sin, math.hypot(dx, dy) * COS_AHEAD
    if along < -cone:
        return False
    if projected:
        if along > cone or find(areas, scene, INTERSECTION, axle, -1) >= 0:
            return True
    else:
        front = car_box(motion, step, body, body.half_length)
        if _touch(Box(front.x, front.y, car.cos, car.sin, 0.0, car.half_width), box):
            return True

    # The object is beside the car, whose fault that is only off the road, or in several lanes and wholly in none.
    for number in range(4):
        if find(areas, scene, DRIVABLE, corner(car, number), -1) < 0:
            return True
    first, end = members(areas, scene, LANE)
    lanes = 0
    for lane in range(first, end):
        corners = 0
        for number in range(4):
            x, y = corner(car, number)
            corners += holds(areas, lane, x, y)
        if corners == 4:
            return False
        lanes += corners > 0
    return lanes > 1


@inlined
def _touch(car: Box, box: Box) -> bool:
    """The first test is quick, and fails for an absent object."""
    beside = abs((box.y - car.y) * car.cos - (box.x - car.x) * car.sin)
    return beside <= car.half_width + box.half_length + box.half_width and separation(car, box) <= 0


@inlined
def _clear(extents: Array) -> None:
    for span in range(SPANS + 1):
        extents[span, 0], extents[span, 1], extents[span, 2], extents[span, 3] = (
            math.inf,
            math.inf,
            -math.inf,
            -math.inf,
        )


@inlined
def _include(extent: Array, other: tuple[float, float, float, float]) -> None:
    extent[0], extent[1] = min(extent[0], other[0]), min(extent[1], other[1])
    extent[2], extent[3] = max(extent[2], other[2]), max(extent[3], other[3])


@inlined
def _overlap(one: Array, other: Array) -> bool:
    return bool((one[0] <= other[2]) & (other[0] <= one[2]) & (one[1] <= other[3]) & (other[1] <= one[3]))
