"""The speeds that Autoware allows: those of its own trajectory, place by place, and one limit for everywhere."""

import math
from typing import NamedTuple

import numpy as np

from emplan_ros.core.geometry import Array, arc_lengths, project
from emplan_ros.core.pace import COMFORTABLE_BRAKING
from emplan_ros.core.plan import Plan
from emplan_ros.scoring.scene import DT

HARDEST_BRAKING = 9.0  # m/s², within the validator's limit
RECOVERY = 1.5  # m/s², back up to the plan's speed


class Reference(NamedTuple):
    line: Array  # [N >= 2, 2]
    speeds: Array  # [N], each of which holds until the next point


class Limit(NamedTuple):
    """A vehicle that is faster comes down from `now` at `braking`."""

    speed: float = math.inf
    now: float = math.inf
    braking: float = COMFORTABLE_BRAKING


NO_LIMIT = Limit()


def capped(speeds: Array, plan: Plan, reference: Reference | None, limit: Limit) -> Array:
    """Speeds 0.1 s apart that end at zero, lowered so as to keep both. They end at their first zero."""
    starts, ends, caps = _zones(plan, reference) if reference else np.zeros((3, 0))
    ahead = np.maximum(starts, 0)
    brakings = np.clip((plan.speeds[0] ** 2 - caps**2) / (2 * ahead + 1e-9), COMFORTABLE_BRAKING, HARDEST_BRAKING)
    planned_m = np.concatenate([[0], np.cumsum(speeds[1:] + speeds[:-1]) * DT / 2])
    first = np.sqrt(caps**2 + 2 * brakings * ahead)[ends > 0].min(initial=speeds[0])
    kept, place = [min(first, max(limit.speed, limit.now))], 0.0
    for step in range(1, len(speeds)):
        if (speed := kept[-1]) < 0.01:
            break
        # The speed from which each zone's own can still be reached, after this step.
        square = (brakings * DT / 2) ** 2 + caps**2 + brakings * (2 * (starts - place) - speed * DT)
        for_zones = np.maximum(np.sqrt(np.maximum(square, 0)) - brakings * DT / 2, caps)[ends > place]
        for_limit = max(limit.speed, limit.now - limit.braking * step * DT)
        rising = speed + max(speeds[step] - speeds[step - 1], RECOVERY * DT)
        # Having fallen behind, it must not take a bend at the speed that was planned for after it.
        for_place = max(np.interp([place, place + (speed + speeds[step]) * DT / 2], planned_m, speeds))
        kept.append(min(for_zones.min(initial=speeds[step]), for_limit, rising, for_place))
        place += (speed + kept[-1]) * DT / 2
    return np.array([*kept[:-1], 0.0])


def _zones(plan: Plan, reference: Reference) -> Array:
    """[3, Z] where each stretch of one speed begins and ends, in metres along the plan, and that speed."""
    speeds = np.append(np.nan_to_num(reference.speeds[:-1], posinf=0).clip(0), 0)  # nothing is allowed past the end
    changes = np.flatnonzero(np.diff(speeds, prepend=-1))
    theirs, ours = np.maximum.accumulate(project(reference.line, plan.poses)[0]), arc_lengths(plan.poses)
    places = arc_lengths(reference.line)[changes]
    starts = places + np.interp(places, theirs, ours - theirs)
    starts[0] = min(starts[0], 0)
    return np.array([starts, np.append(starts[1:], np.inf), speeds[changes]])


class LimitRamp:
    """Keeps the time since a limit came, so that a vehicle which brakes too little is not granted its speed anew."""

    def __init__(self) -> None:
        self._ceiling, self._stamp_ns = math.inf, 0

    def limit(self, plan: Plan, speed: float, braking: float) -> Limit:
        elapsed, self._stamp_ns = min(max((plan.stamp_ns - self._stamp_ns) / 1e9, 0), 1), plan.stamp_ns
        now = max(min(self._ceiling - braking * elapsed, float(plan.speeds[0])), 0)
        self._ceiling = now if now > speed or speed == 0 else speed
        return Limit(speed, now, braking)
