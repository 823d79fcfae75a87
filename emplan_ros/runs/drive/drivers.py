"""Who plans: a policy that gets only messages, or the expert that sees the truth."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from emplan_ros.core.camera import Camera
from emplan_ros.core.geometry import to_world
from emplan_ros.core.observation import EgoState
from emplan_ros.core.plan import Plan
from emplan_ros.core.rig import Rig
from emplan_ros.logs.bags.types import typestore
from emplan_ros.messages.car import CarMessages
from emplan_ros.messages.factory import bag_factory
from emplan_ros.planning.follower import Follower
from emplan_ros.planning.guard import NO_CANDIDATES
from emplan_ros.planning.pace import speeds_along
from emplan_ros.planning.pilot import Pilot
from emplan_ros.planning.planner import Planner
from emplan_ros.planning.route import Route
from emplan_ros.runs.drive.trial import Trial
from emplan_ros.sim.expert import Expert

Driver: TypeAlias = Callable[[], Plan | None]  # the plan for the trial's present moment, if there is a new one


def follow(trial: Trial, driver: Driver, record: Callable[[], None] | None = None) -> None:
    """Drive to the end of the trial, calling `record` at each moment."""
    follower, plan = Follower(trial.vehicle), None
    while not trial.referee.ending:
        if record:
            record()
        if fresh := driver():
            plan = fresh
            follower.accept(plan.stamp_ns, plan.poses)
        state = trial.world.state
        trial.step(follower.command(trial.stamp_ns, state.pose, state.ego.speed), plan)


def mounted(rig: Rig) -> tuple[Camera, ...]:
    """A rig's cameras on the simulated car, each as high above the road as in training."""
    names = ("left", "front", "right") if len(rig.cameras) == 3 else [f"camera_{n}" for n in range(len(rig.cameras))]
    return tuple(
        replace(camera, name=name, position=(*camera.position[:2], camera.position[2] - rig.road_z))
        for name, camera in zip(names, rig.cameras, strict=True)
    )


def policy_driver(trial: Trial, planner: Planner) -> Driver:
    """The planner node's `Pilot`, fed the simulator node's messages."""
    messages = CarMessages(bag_factory(typestore()), trial.cameras)
    pilot = Pilot(planner, messages.image_topics)
    for topic, message in messages.constants(trial.stamp_ns, trial.course.line):
        pilot.step(topic, message, trial.stamp_ns)

    def driver() -> Plan | None:
        plans = [pilot.step(topic, message, trial.stamp_ns) for topic, message in trial.readings(messages)]
        return next(filter(None, reversed(plans)), None)

    return driver


def expert_driver(trial: Trial) -> Driver:
    expert, route = Expert(trial.course, trial.vehicle), Route(trial.course.line)

    def driver() -> Plan:
        state = trial.world.state
        poses = to_world(state.pose, np.vstack([np.zeros(3), expert.plan(state)]))
        ego = EgoState(state.pose, np.array([state.ego.speed, 0]), np.array([state.ego.acceleration, 0]))
        speeds = speeds_along(poses, state.ego.speed)
        return Plan(trial.stamp_ns, ego, route.command(state.pose), poses, speeds, NO_CANDIDATES, 0)

    return driver
