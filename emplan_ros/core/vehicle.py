"""The size of the car."""

import math
from dataclasses import astuple, dataclass

from emplan_ros.core.errors import InputError


@dataclass(frozen=True)
class Vehicle:
    """Metres, with `front` and `rear` measured from the rear axle to the bumpers. The default is nuPlan's car."""

    width: float = 2.297
    front: float = 4.049
    rear: float = 1.127
    wheelbase: float = 3.089

    def __post_init__(self) -> None:
        if not all(0 < size < math.inf for size in astuple(self)):
            raise InputError(f"{self}: every dimension must be a positive number of metres.")

    @property
    def length(self) -> float:
        return self.front + self.rear

    @property
    def axle_to_centre(self) -> float:
        return (self.front - self.rear) / 2
