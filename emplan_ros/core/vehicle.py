"""The size of the car."""

from dataclasses import astuple, dataclass

from emplan_ros.core.errors import InputError

MAX_SIZE_M = 30.0  # over a road train's tractor, and under any car in centimetres


@dataclass(frozen=True)
class Vehicle:
    """Metres, with `front` and `rear` measured from the rear axle to the bumpers. The default is nuPlan's car."""

    width: float = 2.297
    front: float = 4.049
    rear: float = 1.127
    wheelbase: float = 3.089

    def __post_init__(self) -> None:
        if not all(0 < size <= MAX_SIZE_M for size in astuple(self)):
            raise InputError(f"{self}: every dimension must be a positive number of metres, up to {MAX_SIZE_M:.0f}.")

    @property
    def length(self) -> float:
        return self.front + self.rear

    @property
    def axle_to_centre(self) -> float:
        return (self.front - self.rear) / 2
