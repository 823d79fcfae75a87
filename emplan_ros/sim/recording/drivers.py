"""The drives that samples are drawn from: the expert's, or a policy's with the expert at hand to take over."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from emplan_ros.core.geometry import Array, to_local
from emplan_ros.core.observation import EgoState, Observation
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.planning.planner import Planner
from emplan_ros.planning.route import LOOKAHEAD_M, Route
from emplan_ros.scoring.scene import DT, OBJECT_STEPS
from emplan_ros.sensors.motion import Motion, MotionSample
from emplan_ros.sim.course import Course
from emplan_ros.sim.expert import Expert
from emplan_ros.sim.rollout import roll_out
from emplan_ros.sim.state import State
from emplan_ros.sim.world import World

EXPERT_PLANS_EVERY, POLICY_PLANS_EVERY = 5, 3  # steps
LONGEST_S = 240.0
_ASTRAY_M, _STUCK_S, _TAKEOVER_S = 4.5, 4.0, 3.0


@dataclass(frozen=True)
class Drive:
    states: Sequence[State]
    usable: int  # the states after these are near the goal, or are only the future of earlier ones
    errors: dict[int, float] = field(default_factory=dict)  # by step: metres between the policy's plan and the expert's
    classes: dict[int, Array] = field(default_factory=dict)  # by step: what the policy's segmenter saw


def measured_motion(states: Sequence[State], vehicle: Vehicle) -> EgoState:
    """In the last of the states, as the planner works it out from odometry."""
    motion = Motion()
    for state in states[-5:]:
        x, y, heading, speed, _, steering = state.ego
        yaw_rate = speed * math.tan(steering) / vehicle.wheelbase
        motion.add(MotionSample(round(state.time * 1e9), complex(x, y), heading, complex(speed), yaw_rate))
    return motion.state(round(states[-1].time * 1e9))


def expert_drive(course: Course, vehicle: Vehicle, plan: Callable[[State], Array] | None = None) -> Drive:
    states: list[State] = []
    return Drive(states, _drive(course, vehicle, plan or Expert(course, vehicle).plan, EXPERT_PLANS_EVERY, states))


def policy_drive(
    course: Course, vehicle: Vehicle, planner: Planner, see: Callable[[State], Array], teach: Callable[[State], Array]
) -> Drive:
    """`see` gives the policy's strip. `teach` takes over for a moment when the policy is lost or will not move."""
    route = Route(course.line)
    states: list[State] = []
    errors: dict[int, float] = {}
    classes: dict[int, Array] = {}
    moved_at = taken_over_until = 0.0
    planner.reset()

    def plan(state: State) -> Array:
        nonlocal moved_at, taken_over_until
        label = teach(state)
        if state.ego.speed > 0.5 or label[-1, 0] < 5:
            moved_at = state.time
        if abs(course.leg(state.place).locate(state)[1]) > _ASTRAY_M or state.time - moved_at > _STUCK_S:
            taken_over_until = state.time + _TAKEOVER_S
        if state.time < taken_over_until:
            return label
        motion = measured_motion(states, vehicle)
        guidance = route.command(state.pose), route.target_point(state.pose)
        observation = Observation(round(state.time * 1e9), see(state), motion, *guidance)
        planned = planner.plan(observation)
        if planned.candidates.classes is not None:
            classes[len(states) - 1] = planned.candidates.classes
        own = to_local(state.pose, planned.poses[1:])
        errors[len(states) - 1] = float(np.hypot(*((own - label)[:4, :2] * [1, 3]).T).mean())
        return own

    return Drive(states, _drive(course, vehicle, plan, POLICY_PLANS_EVERY, states), errors, classes)


def _drive(course: Course, vehicle: Vehicle, plan: Callable[[State], Array], every: int, states: list[State]) -> int:
    """Fill `states`, and return how many are usable."""
    usable = round(LONGEST_S / DT)
    with World(course, vehicle) as world:
        for state in roll_out(world, plan, every):
            states.append(state)
            if state.place > course.length - LOOKAHEAD_M - 10:
                usable = min(usable, len(states))
            if len(states) >= usable + OBJECT_STEPS:
                break
    return usable
