"""What the obstacle check does to one moment's candidates."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from emplan_ros.core.faults import Code, Fault, FaultError
from emplan_ros.core.geometry import Array, project, to_local, to_world
from emplan_ros.core.observation import Observation
from emplan_ros.core.plan import HEADS, NO_CANDIDATES, Candidates, Plan
from emplan_ros.planning.navigator import Guidance
from emplan_ros.planning.safety.obstacle_check import ObstacleCheck

SWERVE_M = 1.0  # from the path that the policy wanted
BERTH_S = 0.08  # metres more at the sides, for each m/s, on a path that leaves the one wanted


@dataclass
class ObstacleVeto:
    """One of a job's vetoes. It keeps what it found, for the stop and for RViz."""

    topic: str
    check: ObstacleCheck
    guidance: Guidance
    unsafe_threshold: float | None
    vetoed: Array = field(default_factory=lambda: NO_CANDIDATES.poses)  # the best first
    room_m: float = math.inf  # to stop in, if the way is blocked
    overruled: bool = False  # whether the policy's first choice was among the vetoed

    def __call__(self, observation: Observation, candidates: Candidates) -> Array:
        paths = np.pad(candidates.poses, ((0, 0), (1, 0), (0, 0)))
        ranked = np.argsort(-candidates.rewards)
        wanted = paths[ranked[0]]
        # A dodge that only just clears someone is worse than braking, and the more so the faster the car.
        aside_m = project(np.vstack([wanted, to_world(wanted[-1], np.array([100.0, 0, 0]))]), paths[:, -1])[1]
        berth_m = np.minimum(aside_m, BERTH_S * max(observation.ego.velocity[0], 0))
        room = self.check.room(paths, self.guidance.speed_limit, self.guidance.goal_distance, berth_m)
        vetoed = np.isfinite(room)
        self.vetoed, self.overruled = candidates.poses[ranked[vetoed[ranked]]], bool(vetoed[ranked[0]])
        if self.overruled:
            vetoed |= ~self._may_stand_in(candidates, aside_m)
            if (vetoed | (candidates.rewards == -np.inf)).all():
                self._block(room[ranked[0]])
        return vetoed

    def review(self, plan: Plan) -> Plan:
        """The plan, with what was vetoed. One that a decision has bent or slowed is checked once more."""
        if plan.verdict and np.isfinite(room := self.check.room(to_local(plan.ego.pose, plan.poses)[None])[0]):
            self._block(room)
        return replace(plan, vetoed=self.vetoed)

    def _may_stand_in(self, candidates: Candidates, aside_m: Array) -> Array:
        """The LiDAR knows neither kerbs nor lanes, so only a policy that can vouch for a swerve may make one."""
        vouched = candidates.safe(self.unsafe_threshold)
        if np.isfinite(candidates.scores[0, HEADS.index("dac")]):
            return vouched
        return np.asarray(vouched & (aside_m < SWERVE_M))

    def _block(self, room_m: float) -> None:
        self.room_m = float(room_m)
        text = f"something is in the way after {room_m:.1f} m; the car moves on when it is clear"
        raise FaultError(Fault(Code.OBSTACLE, self.topic, text))
