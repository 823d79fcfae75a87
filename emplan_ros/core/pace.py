"""The timing of a path: its speeds, and slowing it down without leaving it."""

import math
from itertools import pairwise

import numpy as np

from emplan_ros.core.geometry import Array, arc_lengths, interpolate, rotate, unwrap
from emplan_ros.core.plan import PLAN_TIMES

COMFORTABLE_BRAKING = 1.5  # m/s²
HARD_BRAKING = 4.0
_STEPS = 10  # between two waypoints
TOWN_SPEED, MAX_CRUISE_SPEED = 40 / 3.6, 25.0  # m/s: the default for weights that are told a speed, and their most


def steps_along(poses: Array) -> Array:
    """[N - 1, 2] moves between [N, 3] poses: forward and to the left of each move's mean heading."""
    headings = unwrap(poses[:, 2])
    return rotate(poses[1:, :2] - poses[:-1, :2], -(headings[1:] + headings[:-1]) / 2)


def speeds_along(poses: Array, start_speed: float) -> Array:
    """[9] speeds of [9, 3] poses at PLAN_TIMES, along their headings."""
    means = (steps_along(poses)[:, 0] / PLAN_TIMES[1]).tolist()
    return np.array([start_speed, *((before + after) / 2 for before, after in pairwise(means)), means[-1]])


def slow_down(
    poses: Array,
    start_speed: float,
    speed_limit: float = math.inf,
    stop_after: float = math.inf,
    braking: float = COMFORTABLE_BRAKING,
) -> Array:
    """The same path, never faster than it was, braking to keep a limit and to stand still after `stop_after` metres."""
    arcs = arc_lengths(poses)
    speeds = (arcs[1:] - arcs[:-1]) / PLAN_TIMES[1]
    if (fastest := speeds.max()) <= speed_limit and fastest**2 <= 2 * COMFORTABLE_BRAKING * (stop_after - arcs[-1]):
        return poses
    dt, covered = PLAN_TIMES[1] / _STEPS, [0.0]
    for step, planned in enumerate(np.repeat(speeds, _STEPS)):
        time, left = (step + 0.5) * dt, max(stop_after - covered[-1], 0)
        for_limit = max(speed_limit, start_speed - braking * time)
        for_goal = max(min(math.sqrt(2 * COMFORTABLE_BRAKING * left), left / dt), start_speed - HARD_BRAKING * time)
        covered.append(covered[-1] + min(planned, for_limit, for_goal) * dt)
    return interpolate(np.array(covered[::_STEPS]), arcs, poses)
