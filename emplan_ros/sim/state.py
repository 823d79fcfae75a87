"""The truth about the world at one moment, in the map frame."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import TypeAlias

import numpy as np

from emplan_ros.core.geometry import Array
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.scenes import traffic
from emplan_ros.scoring.bicycle import CarState

Row: TypeAlias = tuple[float, ...]  # one actor: the fields of Actors, flattened


class Kind(IntEnum):
    CAR = 0
    VAN = 1
    TRUCK = 2
    BUS = 3
    PEDESTRIAN = 4
    WORKS = 5  # a truck that closes its lane
    AMBULANCE = 6
    CYCLIST = 7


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
    on_road: Array = field(default_factory=lambda: np.zeros(0, bool))  # [N] false if parked or on the pavement

    def __getitem__(self, index: Array) -> "Actors":
        return Actors(*(column[index] for column in vars(self).values()))

    @classmethod
    def from_rows(cls, rows: Sequence[Row]) -> "Actors":
        table = np.array(rows, np.float64).reshape(-1, 11)
        ids, kinds = table[:, :2].T.astype(int)
        return cls(ids, kinds, table[:, 2:5], table[:, 5:8], table[:, 8], table[:, 9] > 0, table[:, 10] > 0)

    @property
    def boxes(self) -> traffic.Boxes:
        kinds = np.where(self.kinds == Kind.PEDESTRIAN, traffic.ObjectKind.PEDESTRIAN, traffic.ObjectKind.VEHICLE)
        headings = self.poses[:, 2]
        velocities = (self.speeds * [np.cos(headings), np.sin(headings)]).T
        return traffic.Boxes(self.poses, self.sizes[:, :2], kinds, velocities)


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

    def contacts(self, vehicle: Vehicle) -> Array:
        """The indices of the actors whose outlines touch the ego's."""
        actors, pose = self.actors, self.pose
        near = np.flatnonzero(np.hypot(*(actors.poses[:, :2] - pose[:2]).T) < actors.sizes[:, 0] + vehicle.length)
        return near[traffic.touching(actors[near].boxes, pose, vehicle)] if len(near) else near
