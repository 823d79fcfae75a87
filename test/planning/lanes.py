"""A car on a straight road of three lanes, driven by the real arbiter and follower from a fan of candidates."""

from dataclasses import replace

import numpy as np

from emplan_ros.control.follower import Follower
from emplan_ros.core.decision import Decision, PathState, SpeedState
from emplan_ros.core.geometry import rejoin
from emplan_ros.core.observation import EgoState, Observation
from emplan_ros.core.plan import WAYPOINT_TIMES
from emplan_ros.inference import cpu
from emplan_ros.logs.bags.types import typestore
from emplan_ros.messages.basic import to_path
from emplan_ros.messages.decisions import to_decision
from emplan_ros.messages.factory import bag_factory
from emplan_ros.planning.decisions.arbiter import DecisionArbiter
from emplan_ros.planning.decisions.buffer import DecisionBuffer
from emplan_ros.planning.navigator import Navigator
from emplan_ros.planning.planner import Planner
from emplan_ros.scoring.bicycle import CarState
from test.control.test_follower import actuate
from test.planning.scripted import checkpoint

new = bag_factory(typestore())
CHECKPOINT = checkpoint()
TICK_NS = 10**8
STRAIGHT = ((0, 0), (2000, 0))


class Drive:
    """The road runs along x. The policy keeps to the nearest lane at `cruise`, and scores the `taken` lanes unsafe."""

    def __init__(self, monkeypatch, route=STRAIGHT, speed=8.0, width=3.5, heads=CHECKPOINT.heads):
        monkeypatch.setattr(cpu, "CpuInference", lambda *_: self._infer)
        self.planner = Planner(replace(CHECKPOINT, heads=heads), "cpu")
        self.arbiter, self.decisions, self.navigator = (
            DecisionArbiter(self.planner, width),
            DecisionBuffer(),
            Navigator(),
        )
        if route:
            self.navigator.set_route("route", to_path(new, 0, "map", np.pad(np.array(route, float), ((0, 0), (0, 1)))))
        self.width, self.cruise, self.taken = width, 8.0, set()
        self.car, self.now_ns, self.follower = CarState(0.0, 0.0, 0.0, speed), 100 * 10**9, Follower()
        self.track, self.plans = [], []

    def say(self, path="FOLLOW", speed="ACCELERATE", age_s=0.3):
        decision = Decision(self.now_ns - round(age_s * 1e9), PathState[path], SpeedState[speed])
        self.decisions.add("decision", to_decision(new, decision))

    def observation(self):
        ego = EgoState(np.array(self.car[:3]), np.array([self.car.speed, 0]), np.zeros(2))
        return Observation(self.now_ns, None, ego, self.navigator.guidance(ego).command)

    def plan(self):
        observation, heard = self.observation(), self.decisions.at(self.now_ns)
        ego = observation.ego
        return self.arbiter.plan(
            observation, self.navigator.guidance(ego), heard, self.navigator.road(ego), self.planner.propose
        )

    def go(self, seconds, path=None, speed="ACCELERATE"):
        """Say the states twice a second, if any, and plan five times. Returns the last verdict."""
        for tick in range(round(seconds * 10)):
            if path and tick % 5 == 0:
                self.say(path, speed)
            if tick % 5 in (0, 2):
                self.plans.append(self.plan())
                self.follower.accept(self.now_ns, self.plans[-1].poses)
            self.car = actuate(self.car, self.follower.command(self.now_ns, np.array(self.car[:3]), self.car.speed))
            self.now_ns += TICK_NS
            self.track.append(self.car)
        return self.plans[-1].verdict

    def change(self, path):
        """Say it as a behaviour layer would: until the car has crossed the line."""
        start = round(self.car.y / self.width)
        for _ in range(12):
            if round(self.car.y / self.width) == start:
                self.go(0.5, path)

    def _infer(self, *_):
        _, y, heading, speed, *_ = self.car
        poses, scores, rewards = [], [], []
        for lane in (-1, 0, 1):
            for wish in (0.0, 4.0, 8.0, 12.0):
                speeds = speed + np.clip(wish - speed, -3 * WAYPOINT_TIMES, 1.5 * WAYPOINT_TIMES)
                along = np.cumsum((speeds + np.append(speed, speeds[:-1])) / 4)
                offsets, slopes = rejoin(y - lane * self.width, np.tan(heading), 12 + 2 * speed, along)
                left = offsets + lane * self.width
                local = (along + 1j * (left - y)) * np.exp(-1j * heading)
                poses.append(np.column_stack([local.real, local.imag, np.arctan(slopes) - heading]))
                nc = 0.3 if self.taken & set(np.round(left / self.width)) else 0.9
                scores.append([0.1, nc, 0.9, 0.9, 0.9, 0.9])
                rewards.append(np.log(nc) - 0.05 * abs(wish - self.cruise) - 0.1 * abs(lane - y / self.width))
        return np.array(poses), np.array(scores), np.array(rewards)
