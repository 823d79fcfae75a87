"""The size of the car, and how it answers its commands."""

import math
from dataclasses import dataclass

from emplan_ros.core.errors import InputError

MAX_SIZE_M = 30.0  # over a road train's tractor, and under any car in centimetres
MAX_DELAY_S = 1.0
USUAL_LOCK = 0.65  # rad


@dataclass(frozen=True)
class Vehicle:
    """Metres, with `front` and `rear` measured from the rear axle to the bumpers. The default is nuPlan's car."""

    width: float = 2.297
    front: float = 4.049
    rear: float = 1.127
    wheelbase: float = 3.089
    height: float = 2.0  # what is higher than this passes over it
    max_steering_angle: float | None = None  # rad; where it is not given, the scorer keeps NAVSIM's wider limit
    actuator_delay: float = 0.0  # s from a command until the steering and the brakes begin to answer it

    def __post_init__(self) -> None:
        if not all(0 < size <= MAX_SIZE_M for size in (self.width, self.front, self.rear, self.wheelbase, self.height)):
            raise InputError(f"{self}: every dimension must be a positive number of metres, up to {MAX_SIZE_M:.0f}.")
        if not 0 < self.full_lock < math.pi / 2:
            raise InputError(f"max_steering_angle is {self.full_lock}; give radians, above 0 and below 1.57.")
        if not 0 <= self.actuator_delay <= MAX_DELAY_S:
            raise InputError(f"actuator_delay is {self.actuator_delay}; give seconds, from 0 to {MAX_DELAY_S:.0f}.")

    @property
    def length(self) -> float:
        return self.front + self.rear

    @property
    def axle_to_centre(self) -> float:
        return (self.front - self.rear) / 2

    @property
    def full_lock(self) -> float:
        """The largest angle of the front wheels."""
        return USUAL_LOCK if self.max_steering_angle is None else self.max_steering_angle
