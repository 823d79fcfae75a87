"""An observation in, a plan out: what the node, `emplan replay` and `emplan drive` all call."""

import math
import sys
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from emplan_ros.core.device import choose_device
from emplan_ros.core.geometry import Array, interpolate, to_local, to_world
from emplan_ros.core.observation import Observation
from emplan_ros.core.pace import slow_down, speeds_along
from emplan_ros.core.plan import HEADS, PLAN_TIMES, WAYPOINT_TIMES, Candidates, Plan
from emplan_ros.policy.checkpoint import Checkpoint

Inference = Callable[[Array | torch.Tensor, Array], tuple[Array, Array, Array]]

NEAR_EQUAL_REWARD = 0.015
MEMORY_S = 1.0


def announce(message: str) -> None:
    print(message, file=sys.stderr)


class Planner:
    """Runs the policy on the device's tuned path. `say` is told what start-up is waiting for."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        device: str | torch.device = "auto",
        threads: int | None = None,
        say: Callable[[str], None] = announce,
    ) -> None:
        self.checkpoint = checkpoint
        self.device = choose_device(device)
        self.infer: Inference
        if self.device.type == "cuda":
            from emplan_ros.inference.cuda import CudaInference

            self.infer = CudaInference(checkpoint, self.device, say)
        else:
            from emplan_ros.inference.cpu import CpuInference

            self.infer = CpuInference(checkpoint, threads)
        self._trained = np.isin(HEADS, checkpoint.heads)
        self._previous: Plan | None = None

    def reset(self) -> None:
        """Forget the previous plan, as after a jump in time or place."""
        self._previous = None

    def plan(self, observation: Observation, speed_limit: float = math.inf, goal_distance: float = math.inf) -> Plan:
        """The best candidate, slowed to keep `speed_limit` (m/s) and to stop after `goal_distance` (m)."""
        candidates = self.propose(observation)
        chosen = self.select(observation, candidates)
        return self.adopt(observation, candidates, chosen, candidates.path(chosen), speed_limit, goal_distance)

    def propose(self, observation: Observation) -> Candidates:
        poses, scores, rewards = self.infer(observation.strip, observation.status)
        if not (np.isfinite(poses).all() and np.isfinite(rewards).all()):
            raise FloatingPointError("the policy's output is not finite")
        return Candidates(poses, np.where(self._trained, scores, np.nan), rewards)

    def select(
        self, observation: Observation, candidates: Candidates, among: Array | None = None, wanted: Array | None = None
    ) -> int:
        """The best of the candidates that the mask `among` leaves. Those `wanted` win where rewards are near equal."""
        rewards = candidates.rewards if among is None else np.where(among, candidates.rewards, -np.inf)
        if wanted is not None and (wanted := wanted & _near_best(rewards)).any():
            rewards = np.where(wanted, rewards, -np.inf)
        return select(replace(candidates, rewards=rewards), observation, self._previous)

    def adopt(
        self,
        observation: Observation,
        candidates: Candidates,
        chosen: int,
        path: Array,
        speed_limit: float,
        goal_distance: float,
    ) -> Plan:
        """The plan that drives a [9, 3] path in the ego frame."""
        ego, speed = observation.ego, float(observation.ego.velocity[0])
        path = slow_down(path, speed, speed_limit, goal_distance)
        world, speeds = to_world(ego.pose, path), speeds_along(path, speed)
        self._previous = Plan(observation.stamp_ns, ego, observation.command, world, speeds, candidates, chosen)
        return self._previous


def select(candidates: Candidates, observation: Observation, previous: Plan | None) -> int:
    """The highest reward. Of near-equal ones, that which is closest to the previous plan, so plans do not flicker."""
    near = np.flatnonzero(_near_best(candidates.rewards))
    age = (observation.stamp_ns - previous.stamp_ns) * 1e-9 if previous else math.inf
    if previous is None or len(near) == 1 or not 0 < age <= MEMORY_S:
        return int(candidates.rewards.argmax())
    shared = WAYPOINT_TIMES + age <= PLAN_TIMES[-1]
    before = to_local(observation.ego.pose, interpolate(WAYPOINT_TIMES[shared] + age, PLAN_TIMES, previous.poses))
    jumps = np.linalg.norm(candidates.poses[near][:, shared, :2] - before[:, :2], axis=-1).mean(-1)
    return int(near[jumps.argmin()])


def _near_best(rewards: Array) -> Array:
    return np.asarray(rewards >= rewards.max() - NEAR_EQUAL_REWARD)
