"""What the behaviour model is given at one moment."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from emplan_ros.core.geometry import Array
from emplan_ros.core.observation import Command

STATUS_SIZE = len(Command) + 3


@dataclass(frozen=True)
class Percept:
    stamp_ns: int  # of the newest strip
    strips: Sequence[Array]  # uint8 [height, width, 3] RGB, oldest first; each is the views side by side
    status: Array  # from `percept_status`
    cloud: Array | None = None  # [N, 3] in the ego frame


def percept_status(speed: float, command: Command, offset_m: float, room_m: float) -> Array:
    """The one-hot command, the speed, and the route's `offset` and `room`."""
    return np.array([*np.eye(len(Command))[command], speed, offset_m, room_m], np.float32)
