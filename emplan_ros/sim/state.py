"""The truth about the world at one moment, in the map frame."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from emplan_ros.core.geometry import Array
from emplan_ros.scoring.bicycle import CarState


class Kind(IntEnum):
    CAR = 0
    VAN = 1
    TRUCK = 2
    BUS = 3
    PEDESTRIAN = 4


class Light(IntEnum):
    NONE = 0  # a give-way line
    GREEN = 1
    YELLOW = 2
    RED = 3


@dataclass(frozen=True, eq=False)
class Actors:
    """The N vehicles and pedestrians around the ego."""

    ids: Array  # [N] integers, never used again in one drive
    kinds: Array  # [N] Kind
    poses: Array  # [N, 3] of the centres
    sizes: Array  # [N, 3] length, width, height
    speeds: Array  # [N]
    braking: Array  # [N] whether the brake lights are on


@dataclass(frozen=True, eq=False)
class State:
    time: float
    ego: CarState  # of the rear axle
    place: float  # metres along the route
    actors: Actors
    lights: Array  # [S] Light, of each of the town's stop lines
    busy_links: frozenset[str]  # the first lanes of the links through junctions that traffic is on or about to take

    @property
    def pose(self) -> Array:
        return np.array([self.ego.x, self.ego.y, self.ego.heading])
