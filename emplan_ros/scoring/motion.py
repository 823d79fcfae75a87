"""The simulated cars, as the rules read them."""

from typing import NamedTuple

import torch
from torch import Tensor

from emplan_ros.core.vehicle import Vehicle


class Motion(NamedTuple):
    """The rear axle's pose, and the unsigned speed. Each is float32 [41, scenes, cars], or any selection of that."""

    x: Tensor
    y: Tensor
    cos: Tensor
    sin: Tensor
    speed: Tensor

    def ahead(self, metres: float) -> tuple[Tensor, Tensor]:
        """The point on the car's axis that far in front of the rear axle."""
        return self.x.add(self.cos, alpha=metres), self.y.add(self.sin, alpha=metres)

    def corners_and(self, vehicle: Vehicle, point: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        """x and y, each [5, ...], of the four corners and one more point."""
        ends, sides = (self.ahead(vehicle.front), self.ahead(-vehicle.rear)), (vehicle.width / 2, -vehicle.width / 2)
        return (
            torch.stack([x.sub(self.sin, alpha=side) for x, _ in ends for side in sides] + [point[0]]),
            torch.stack([y.add(self.cos, alpha=side) for _, y in ends for side in sides] + [point[1]]),
        )
