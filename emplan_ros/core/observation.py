"""What the policy is given at one moment."""

from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING

import numpy as np

from emplan_ros.core.geometry import Array

if TYPE_CHECKING:
    from torch import Tensor


class Command(IntEnum):
    """Where the route lies 20 m ahead, in NAVSIM's order."""

    LEFT = 0
    FORWARD = 1
    RIGHT = 2
    UNKNOWN = 3


_ONE_HOT = np.eye(len(Command))


@dataclass(frozen=True)
class EgoState:
    """The centre of the rear axle. The ego frame has its origin there, x forward and y left."""

    pose: Array  # x, y, heading in the odometry's frame, float64
    velocity: Array  # x, y in the ego frame
    acceleration: Array  # x, y in the ego frame
    frame_id: str = "map"  # the odometry's frame
    z: float = 0.0


@dataclass(frozen=True)
class Observation:
    stamp_ns: int
    strip: "Array | Tensor"  # uint8 [height, width, 3] RGB; a tensor where it was decoded on the GPU
    ego: EgoState
    command: Command
    target_point: Array | None = None  # x, y of the route 20 m on, in the ego frame, if the command comes from there

    @property
    def pixels(self) -> Array:
        """The strip as an array on the host."""
        return self.strip if isinstance(self.strip, np.ndarray) else self.strip.numpy(force=True)

    @property
    def status(self) -> Array:
        return status_vector(self.command, self.ego.velocity, self.ego.acceleration)


def status_vector(command: Command, velocity: Array, acceleration: Array) -> Array:
    """The policy's float32 [8] input: one-hot command, velocity, acceleration."""
    return np.concatenate([_ONE_HOT[command], velocity, acceleration], dtype=np.float32)
