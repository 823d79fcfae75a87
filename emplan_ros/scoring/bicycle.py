"""NAVSIM's kinematic bicycle. The same lines step one car in floats, or many in arrays or tensors."""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch

from emplan_ros.core.geometry import wrap
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.scoring.scene import DT

Number: TypeAlias = Any  # a float, an array or a tensor

ACCELERATION_LAG_S = 0.2
STEERING_RESPONSE = 2 / 3  # what a lag of 0.05 s leaves of each step's commanded rate
MAX_STEERING = math.pi / 3


class CarState(NamedTuple):
    """The rear axle's pose, the signed speed and acceleration along the heading, and the front wheel angle."""

    x: float = 0.0
    y: float = 0.0
    heading: float = 0.0
    speed: float = 0.0
    acceleration: float = 0.0
    steering: float = 0.0


def advance(
    state: CarState, acceleration: float, steering_rate: float, vehicle: Vehicle = Vehicle(), dt: float = DT
) -> CarState:
    """One car, `dt` seconds into a command. Nothing limits acceleration or speed: braking ends in reversing."""
    x, y, heading, steering = turn(*state[:3], state.steering, state.speed * dt, steering_rate, vehicle, dt)
    speed, acceleration = accelerate(state.speed, state.acceleration, acceleration, dt)
    return CarState(*map(float, (x, y, wrap(heading), speed, acceleration, steering)))


def accelerate(speed: Number, acceleration: Number, command: Number, dt: float = DT) -> tuple[Number, Number]:
    """The next speed and acceleration. They do not depend on the steering."""
    acceleration = acceleration + (command - acceleration) * (dt / (dt + ACCELERATION_LAG_S))
    return speed + acceleration * dt, acceleration


def turn(
    x: Number, y: Number, heading: Number, steering: Number, travel: Number, rate: Number, vehicle: Vehicle, dt: float
) -> tuple[Number, Number, Number, Number]:
    """The next x, y, unwrapped heading and steering angle, after `travel` metres at a commanded steering `rate`."""
    xp, lock = library(heading), vehicle.max_steering_angle or MAX_STEERING
    steered = steering + rate * (STEERING_RESPONSE * dt)
    return (
        x + travel * xp.cos(heading),
        y + travel * xp.sin(heading),
        heading + travel * xp.tan(steering) / vehicle.wheelbase,
        xp.clip(steered, -lock, lock),
    )


def library(value: Number) -> Any:
    """The module whose functions suit `value`."""
    return torch if isinstance(value, torch.Tensor) else np
