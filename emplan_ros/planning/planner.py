"""An observation in, a plan out: what the node, `emplan replay` and `emplan drive` all call."""

import cmath
import math
from dataclasses import replace

import numpy as np
import torch

from emplan_ros.core.device import choose_device
from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import Array, as_complex, to_world
from emplan_ros.core.observation import Observation
from emplan_ros.core.pace import MAX_CRUISE_SPEED, TOWN_SPEED, slow_down, speeds_along
from emplan_ros.core.plan import PLAN_TIMES, WAYPOINT_TIMES, Candidates, Plan
from emplan_ros.inference.cpu import cpu_network, cpu_segmenter
from emplan_ros.inference.interface import CheckpointInference, Inference, Network, Segment, Strip
from emplan_ros.inference.onnx_model import OnnxInference
from emplan_ros.planning.history import History
from emplan_ros.policy.model import Policy
from emplan_ros.policy.onnx_policy import OnnxPolicy, PlanningWeights

NEAR_EQUAL_REWARD = 0.015
MEMORY_S = 1.0


def tuned_inference(weights: PlanningWeights, device: str | torch.device, threads: int | None) -> Inference:
    if isinstance(weights, OnnxPolicy):
        return OnnxInference(weights, str(device), threads)
    network: Network
    if (device := choose_device(device)).type == "cuda":
        from emplan_ros.inference.cuda import CudaInference

        network = CudaInference(weights, device)
    else:
        network = cpu_network(weights, threads)
    segment = tuned_segmenter(weights.policy, device, threads)
    return CheckpointInference(device, weights.heads, network, segment, weights.policy.config)


def tuned_segmenter(policy: Policy, device: torch.device, threads: int | None = None) -> Segment | None:
    """From a strip to its class picture, for a policy that reads those."""
    if not policy.config.segmenter:
        return None
    if device.type == "cuda":
        from emplan_ros.inference.cuda import CudaSegmenter

        return CudaSegmenter(policy, device)
    return cpu_segmenter(policy, threads)


class Planner:
    """Runs the policy on the device's tuned path. It logs what start-up is waiting for.

    Weights that take a set speed aim for `cruise_speed` (m/s), by default TOWN_SPEED. To others it is a speed limit.
    """

    def __init__(
        self,
        checkpoint: PlanningWeights,
        device: str | torch.device = "auto",
        threads: int | None = None,
        cruise_speed: float | None = None,
    ) -> None:
        if cruise_speed is not None and not 0 < cruise_speed <= MAX_CRUISE_SPEED:
            raise InputError(
                f"The cruising speed must be over 0 and at most {MAX_CRUISE_SPEED:.0f} m/s, not {cruise_speed}."
            )
        self.checkpoint, self.cruise_speed = checkpoint, cruise_speed
        self.inference = tuned_inference(checkpoint, device, threads)
        self.device = self.inference.device
        self._history = History[Strip]()
        self._previous: Plan | None = None

    def reset(self) -> None:
        """Forget the previous plan and pictures, as after a jump in time or place."""
        self._history.clear()
        self._previous = None

    def plan(self, observation: Observation, speed_limit: float = math.inf, goal_distance: float = math.inf) -> Plan:
        """The best candidate, slowed to keep `speed_limit` (m/s) and to stop after `goal_distance` (m)."""
        candidates = self.propose(observation)
        chosen = self.select(observation, candidates)
        return self.adopt(observation, candidates, chosen, candidates.path(chosen), speed_limit, goal_distance)

    def propose(self, observation: Observation) -> Candidates:
        picture = self.inference.read(observation.strip)
        earlier = self._history.earlier(observation.stamp_ns, picture)
        set_speed = self.cruise_speed or TOWN_SPEED
        candidates = self.inference(picture, observation.status, earlier, set_speed, observation.target_point)
        if not (np.isfinite(candidates.poses).all() and np.isfinite(candidates.rewards).all()):
            raise FloatingPointError("the policy's output is not finite")
        return candidates

    def select(
        self, observation: Observation, candidates: Candidates, among: Array | None = None, wanted: Array | None = None
    ) -> int:
        """The best of the candidates that the mask `among` leaves. Those `wanted` win where rewards are near equal."""
        rewards = candidates.rewards if among is None else np.where(among, candidates.rewards, -np.inf)
        if wanted is not None and (wanted := wanted & _near_best(rewards)).any():
            rewards = np.where(wanted, rewards, -np.inf)
        allowed = candidates if rewards is candidates.rewards else replace(candidates, rewards=rewards)
        return select(allowed, observation, self._previous)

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
        if self.cruise_speed and not self.inference.takes_set_speed:
            speed_limit = min(speed_limit, self.cruise_speed)
        path = slow_down(path, speed, speed_limit, goal_distance)
        world, speeds = to_world(ego.pose, path), speeds_along(path, speed)
        self._previous = Plan(observation.stamp_ns, ego, observation.command, world, speeds, candidates, chosen)
        return self._previous


def select(candidates: Candidates, observation: Observation, previous: Plan | None) -> int:
    """The highest reward. Of near-equal ones, that which is closest to the previous plan, so plans do not flicker."""
    (near,) = _near_best(candidates.rewards).nonzero()
    age = (observation.stamp_ns - previous.stamp_ns) * 1e-9 if previous else math.inf
    if previous is None or len(near) == 1 or not 0 < age <= MEMORY_S:
        return int(candidates.rewards.argmax())
    times, (x, y, heading) = WAYPOINT_TIMES + age, observation.ego.pose.tolist()
    before = np.interp(times[times <= PLAN_TIMES[-1]], PLAN_TIMES, as_complex(previous.poses) - complex(x, y))
    jumps = np.abs(as_complex(candidates.poses[near, : len(before)]) - before * cmath.rect(1, -heading)).sum(-1)
    return int(near[jumps.argmin()])


def _near_best(rewards: Array) -> Array:
    return np.asarray(rewards >= rewards.max() - NEAR_EQUAL_REWARD)
