"""What the policy proposes, and what the planner publishes."""

from dataclasses import dataclass, field, replace

import numpy as np

from emplan_ros.core.faults import Fault, join_faults
from emplan_ros.core.geometry import Array
from emplan_ros.core.observation import Command, EgoState
from emplan_ros.core.verdict import Verdict

WAYPOINTS = 8
WAYPOINT_TIMES = 0.5 * np.arange(1, WAYPOINTS + 1)
PLAN_TIMES = np.concatenate([[0.0], WAYPOINT_TIMES])
HEADS = ("imitation", "nc", "dac", "ep", "ttc", "comfort")
LEAST_SAFETY = 0.7  # of the safest candidate's score, since scores rank and are not probabilities


@dataclass(frozen=True)
class Candidates:
    """The policy's proposals for one observation."""

    poses: Array  # [N, 8, 3] in the ego frame, at WAYPOINT_TIMES
    scores: Array  # [N, 6] in [0, 1], in the order of HEADS; NaN for a head that was not trained
    rewards: Array  # [N]; minus infinity for one that is vetoed
    classes: Array | None = None  # the class picture that they were proposed from, if the weights have a segmenter

    def path(self, index: int) -> Array:
        """[9, 3] poses of one, at PLAN_TIMES."""
        return np.concatenate([np.zeros((1, 3)), self.poses[index]])

    def without(self, vetoed: Array) -> "Candidates":
        """The same, but that those of an [N] mask are never chosen."""
        return replace(self, rewards=np.where(vetoed, -np.inf, self.rewards))

    @property
    def safety(self) -> Array:
        """[N] NC x DAC, of those that were trained; -1 for a vetoed candidate."""
        nc, dac = (np.fmin(self.scores[:, HEADS.index(head)], 1) for head in ("nc", "dac"))  # NaN counts as 1
        return np.where(self.rewards == -np.inf, -1, nc * dac)

    def safe(self, threshold: float | None) -> Array:
        """[N] whether each may stand in for the best. `threshold` is the weights' own, for the safe stop."""
        safety = self.safety
        return np.asarray(safety >= max(LEAST_SAFETY * safety.max(), threshold or 0))


NO_CANDIDATES = Candidates(np.empty((0, WAYPOINTS, 3)), np.empty((0, len(HEADS))), np.empty(0))


@dataclass(frozen=True)
class Plan:
    """The path to drive, from where the car was when the image was taken."""

    stamp_ns: int  # of the image
    ego: EgoState
    command: Command
    poses: Array  # float64 [9, 3] in the odometry's frame, at PLAN_TIMES
    speeds: Array  # [9] m/s
    candidates: Candidates
    chosen: int  # index into the candidates
    faults: tuple[Fault, ...] = ()  # why the poses are a stop along the last good path; there are then no candidates
    verdict: Verdict | None = None  # once any decision has come
    vetoed: Array = field(default_factory=lambda: NO_CANDIDATES.poses)  # by the obstacle check, the best first

    @property
    def stop(self) -> str:
        """The faults in words; empty in normal driving."""
        return join_faults(self.faults)
