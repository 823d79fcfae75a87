"""What the behaviour model is given at one moment."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from emplan_ros.core.geometry import Array
from emplan_ros.core.observation import Command

STATUS_SIZE = len(Command) + 3
ROUTE_STATIONS_M = np.arange(-48.0, 49.0, 2.0)  # along the route, from the car's place on it


@dataclass(frozen=True)
class Percept:
    stamp_ns: int  # of the newest strip
    strips: Sequence[Array]  # uint8 [height, width, 3] RGB, oldest first; each is the views side by side
    status: Array  # from `percept_status`
    cloud: Array | None = None  # [N, 3] in the ego frame
    earlier_cloud: Array | None = None  # in the same frame, so that only what has moved differs
    cloud_ages_s: tuple[float, float] = (0.0, 0.5)  # of the two sweeps, at the stamp
    route: Array | None = None  # [49, 2] at ROUTE_STATIONS_M, in the ego frame; without it, the road runs straight on
    imitation_speeds: Array | None = None  # [8] of the planner's top imitation candidate, in each half second
    planner_goes: bool = False  # whether the planner alone would drive on

    @property
    def speed(self) -> float:
        return float(self.status[len(Command)])

    @property
    def offset_m(self) -> float:
        return float(self.status[len(Command) + 1])

    @property
    def room_m(self) -> float:
        return float(self.status[len(Command) + 2])


def percept_status(speed: float, command: Command, offset_m: float, room_m: float) -> Array:
    """The one-hot command, the speed, and the route's `offset` and `room`."""
    return np.array([*np.eye(len(Command))[command], speed, offset_m, room_m], np.float32)
