"""Whether weights see the road: turn the view each way, and measure how much of that the plan undoes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from emplan_ros.core.geometry import to_local, wrap
from emplan_ros.core.observation import Observation
from emplan_ros.core.plan import PLAN_TIMES, Plan
from emplan_ros.logs.bags.turning import turned_both_ways
from emplan_ros.planning.planner import Planner
from emplan_ros.sensors.observer import FrameSet

_FROM, _TO = np.searchsorted(PLAN_TIMES, [2, 4])
_SHORTEST_M = 1.0  # a plan that moves less from 2 to 4 s has no direction


class TurnCheck:
    """Each side has a planner of its own, whose memory holds only that side's views and plans."""

    def __init__(self, planners: Sequence[Planner], degrees: float) -> None:
        self._planners, self._degrees = planners, degrees
        self._shares: list[float] = []
        self._standing = 0
        self._resets: int | None = None

    def add(self, seen: Observation, frames: FrameSet, moving: bool) -> None:
        if frames.resets != self._resets:
            self._resets = frames.resets
            for planner in self._planners:
                planner.reset()
        angle = math.radians(self._degrees)
        views = turned_both_ways(seen, frames, self._planners[0].checkpoint.rig, angle)
        left, right = (_direction(each.plan(view)) for each, view in zip(self._planners, views, strict=True))
        if moving and math.isnan(left + right):
            self._standing += 1
        elif moving:
            self._shares.append(wrap(right - left) / (2 * angle))

    def summary(self) -> dict[str, Any]:
        """A share of 1 is a plan that keeps to the same road, and 0 one that goes wherever the car points."""
        shares = self._shares
        return {
            "degrees": self._degrees,
            "moments": len(shares),
            "plan_stands": self._standing,
            "undone": round(float(np.mean(shares)), 3) if shares else None,
            "undone_quartiles": np.percentile(shares, [25, 50, 75]).round(3).tolist() if shares else None,
        }


def _direction(plan: Plan) -> float:
    """In the frame of the turned car."""
    poses = to_local(plan.ego.pose, plan.poses)
    x, y = (poses[_TO] - poses[_FROM])[:2]
    return math.atan2(y, x) if math.hypot(x, y) >= _SHORTEST_M else math.nan
