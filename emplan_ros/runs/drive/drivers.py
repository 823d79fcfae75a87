"""Who plans: a policy that gets only messages, or the expert that sees the truth."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from emplan_ros.control.follower import Follower
from emplan_ros.core.camera import Camera
from emplan_ros.core.decision import Decision
from emplan_ros.core.explanation import Explanation
from emplan_ros.core.geometry import to_world
from emplan_ros.core.observation import EgoState
from emplan_ros.core.pace import speeds_along
from emplan_ros.core.plan import NO_CANDIDATES, Plan
from emplan_ros.core.rig import Rig
from emplan_ros.logs.bags.types import typestore
from emplan_ros.messages.car import POINTS, CarMessages
from emplan_ros.messages.decisions import to_decision
from emplan_ros.messages.factory import bag_factory
from emplan_ros.planning.backends import backends
from emplan_ros.planning.pilot import Pilot
from emplan_ros.planning.planner import Planner
from emplan_ros.planning.route import Route
from emplan_ros.reports.caption import caption
from emplan_ros.runs.drive.decision_sources import DecisionSource
from emplan_ros.runs.drive.episode import Episode
from emplan_ros.sensors.calibration import Calibration
from emplan_ros.sim.behavior_expert import BehaviorExpert
from emplan_ros.sim.expert import Expert
from emplan_ros.sim.instructions import Intent
from emplan_ros.sim.lidar import mount_on
from emplan_ros.sim.rig import rear_camera

DELAY_NS = 300_000_000  # from the images of a decision to its arrival, as with the behavior node on a CPU
Driver: TypeAlias = Callable[[], Plan | None]  # the plan for the episode's present moment, if there is a new one


def follow(episode: Episode, driver: Driver, record: Callable[[], None] | None = None) -> None:
    """Drive to the end of the episode, calling `record` at each moment."""
    follower, plan = Follower(episode.vehicle), None
    while not episode.referee.ending:
        if record:
            record()
        if fresh := driver():
            plan = fresh
            follower.accept(plan.stamp_ns, plan.poses, stop=bool(plan.faults))
        pose, speed, _ = episode.world.odometry
        episode.step(follower.command(episode.stamp_ns, pose, speed), plan)


def mounted(rig: Rig) -> tuple[Camera, ...]:
    """A rig's cameras on the simulated car, each as high above the road as in training."""
    names = ("left", "front", "right") if len(rig.cameras) == 3 else [f"camera_{n}" for n in range(len(rig.cameras))]
    return tuple(
        replace(camera, name=name, position=(*camera.position[:2], camera.position[2] - rig.road_z))
        for name, camera in zip(names, rig.cameras, strict=True)
    )


def policy_driver(
    episode: Episode,
    planner: Planner,
    source: DecisionSource | None = None,
    lidar: bool = False,
    speed_limit: float = math.inf,
    max_rate_hz: float | None = None,
) -> Driver:
    """The planner node's `Pilot`, fed the simulator node's messages, and a source's decisions after a delay.

    With `lidar` the planner checks its candidates for obstacles.
    """
    new = bag_factory(typestore())
    messages = CarMessages(
        new, episode.cameras, mount_on(episode.vehicle) if lidar or (source and source.needs_lidar) else None
    )
    fronts = [camera for camera in episode.cameras if camera.name != rear_camera().name]
    pilot = Pilot(
        planner,
        CarMessages(new, fronts).image_topics,
        Calibration(vehicle=episode.vehicle),
        max_rate_hz=max_rate_hz,
        raise_errors=True,
    )
    pilot.navigator.speed_limit = speed_limit
    if lidar:
        pilot.require_lidar(POINTS)
    waiting = messages.constants(episode.stamp_ns, episode.course.line)
    under_way = deque[Decision]()
    explanation: Explanation | None = None

    def driver() -> Plan | None:
        nonlocal waiting, explanation
        readings, waiting = [*waiting, *episode.readings(messages)], []
        if source and (decision := source.decide(readings)):
            under_way.append(decision)
            explained = explanation and (explanation.decision.path, explanation.decision.speed)
            if episode.video and explained != (decision.path, decision.speed):
                explanation = source.explain()
        while under_way and episode.stamp_ns - under_way[0].stamp_ns >= DELAY_NS:
            readings.insert(0, ("decision", to_decision(new, under_way.popleft())))
        plans = [
            pilot.step(topic, message, episode.stamp_ns) for topic, message in readings if lidar or topic != POINTS
        ]
        plan = next(filter(None, reversed(plans)), None)
        episode.backends = episode.backends or backends(pilot)
        if source and plan:
            source.on_plan(plan)
            heard = plan.verdict.decision if plan.verdict else None
            episode.caption = caption(source.instruction, heard, plan.verdict, explanation)
        return plan

    return driver


def expert_driver(episode: Episode, intent: Intent | None = None) -> Driver:
    """Given an intent, even NONE, the expert takes the lane and the pace that the behaviour expert chooses."""
    expert, route = Expert(episode.course, episode.vehicle), Route(episode.course.line)
    teacher = BehaviorExpert(episode.course, episode.vehicle)

    def driver() -> Plan:
        state = episode.world.state
        planned = expert.plan(state) if intent is None else teacher.advise(state, intent).plan
        poses = to_world(episode.world.odometry.pose, np.vstack([np.zeros(3), planned]))
        ego = EgoState(state.pose, np.array([state.ego.speed, 0]), np.array([state.ego.acceleration, 0]))
        speeds = speeds_along(poses, state.ego.speed)
        return Plan(episode.stamp_ns, ego, route.command(state.pose), poses, speeds, NO_CANDIDATES, 0)

    return driver
