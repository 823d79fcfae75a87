"""NAVSIM's kinematic bicycle."""

import math
from typing import NamedTuple

from emplan_ros.core.geometry import wrap
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.scoring.compiled import compiled, inlined
from emplan_ros.scoring.scene import DT

ACCELERATION_LAG_S = 0.2
STEERING_RESPONSE = 2 / 3  # what a lag of 0.05 s leaves of each step's commanded rate
MAX_STEERING = math.pi / 3

compiled(wrap)


class CarState(NamedTuple):
    """The rear axle's pose, the signed speed and acceleration along the heading, and the front wheel angle."""

    x: float = 0.0
    y: float = 0.0
    heading: float = 0.0
    speed: float = 0.0
    acceleration: float = 0.0
    steering: float = 0.0


class Body(NamedTuple):
    """A `Vehicle`, as compiled code reads it."""

    half_length: float
    half_width: float
    centre: float  # metres ahead of the rear axle
    wheelbase: float
    max_steering: float
    delay_steps: int

    @classmethod
    def of(cls, vehicle: Vehicle) -> "Body":
        sizes = (vehicle.length / 2, vehicle.width / 2, vehicle.axle_to_centre, float(vehicle.wheelbase))
        return cls(*sizes, float(vehicle.max_steering_angle or MAX_STEERING), round(vehicle.actuator_delay / DT))


def advance(
    state: CarState, acceleration: float, steering_rate: float, vehicle: Vehicle = Vehicle(), dt: float = DT
) -> CarState:
    """One car, `dt` seconds into a command. Nothing limits acceleration or speed: braking ends in reversing."""
    x, y, heading, *rest = next_state(state, acceleration, steering_rate, Body.of(vehicle), dt)
    return CarState(*map(float, (x, y, wrap(heading), *rest)))


@inlined
def next_state(state: CarState, command: float, steering_rate: float, body: Body, dt: float) -> CarState:
    """`advance`, with the heading left unwrapped."""
    travel = state.speed * dt
    acceleration = state.acceleration + (command - state.acceleration) * (dt / (dt + ACCELERATION_LAG_S))
    return CarState(
        state.x + travel * math.cos(state.heading),
        state.y + travel * math.sin(state.heading),
        state.heading + travel * math.tan(state.steering) / body.wheelbase,
        state.speed + acceleration * dt,
        acceleration,
        min(max(state.steering + steering_rate * (STEERING_RESPONSE * dt), -body.max_steering), body.max_steering),
    )


@inlined
def wrapped(angle: float) -> float:
    """`wrap`, which is slow, only where it changes the angle."""
    return angle if abs(angle) < math.pi else wrap(angle)
