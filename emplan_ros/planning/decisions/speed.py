"""The speed states as ceilings. Any candidate can be slowed along its own path, but none may be made faster."""

from collections.abc import Sequence

import numpy as np

from emplan_ros.core.decision import SPEED_CHANGE, Decision, SpeedState
from emplan_ros.core.geometry import Array
from emplan_ros.core.pace import COMFORTABLE_BRAKING, slow_down
from emplan_ros.core.plan import HEADS, PLAN_TIMES, Candidates

FIRM_BRAKING, STOP_BRAKING = 2.3, 3.0  # m/s²: for DECELERATE once it is said again, and for STOP
CRAWL, LEAST_KEPT = 1.0, 3.0  # m/s: DECELERATE goes no lower, and KEEP holds the car to no less


def imitation_speeds(candidates: Candidates) -> tuple[float, ...]:
    """In each half second, of the candidate that is most like what the policy's teacher would do, if that is known."""
    scores = candidates.scores[:, HEADS.index("imitation")]
    steps = np.diff(candidates.path(int(scores.argmax()))[:, :2], axis=0)
    return () if np.isnan(scores).any() else tuple((np.hypot(*steps.T) / np.diff(PLAN_TIMES)).tolist())


class SpeedLimiter:
    def __init__(self) -> None:
        self.state: SpeedState | None = None  # that is in force
        self._braking = COMFORTABLE_BRAKING
        self._kept = 0.0  # the speed when KEEP began

    def update(self, confirming: Sequence[Decision], held: bool, speed: float) -> None:
        slowing = sum(each.speed >= SpeedState.DECELERATE for each in confirming) == 2
        self._braking = FIRM_BRAKING if slowing else COMFORTABLE_BRAKING
        if self.state != SpeedState.KEEP:
            self._kept = speed
        self.state = SpeedState.STOP if held else confirming[-1].speed if confirming else None

    def overrule(self, state: SpeedState) -> None:
        """Until the next update."""
        self.state = state

    def pace(self, path: Array, speed: float) -> Array:
        """A [9, 3] path, slowed as the state demands."""
        if self.state == SpeedState.KEEP:
            return slow_down(path, speed, max(self._kept + SPEED_CHANGE / 2, LEAST_KEPT))
        if self.state == SpeedState.DECELERATE:
            return slow_down(path, speed, min(speed, CRAWL), braking=self._braking)
        return slow_down(path, speed, 0.0, braking=STOP_BRAKING) if self.state == SpeedState.STOP else path
