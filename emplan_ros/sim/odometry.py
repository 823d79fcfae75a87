"""What the simulated car's odometry reports: a localisation that wanders, and wheels that are not quite true."""

import math
from typing import NamedTuple

import numpy as np

from emplan_ros.core.geometry import Array
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.scoring.bicycle import CarState
from emplan_ros.scoring.scene import DT

_POSE_ERROR, _POSE_MEMORY_M = np.array([0.1, 0.1, 0.003]), 50.0  # m, m and rad, which renew over this distance
_SCALE_ERROR, _SPEED_NOISE, _YAW_RATE_NOISE = 0.01, 0.03, 0.003  # a share, m/s and rad/s


class Reading(NamedTuple):
    pose: Array
    speed: float
    yaw_rate: float


class NoisyOdometry:
    """Call `read` once a step. A car at rest reads as at rest, as with wheel encoders."""

    def __init__(self, vehicle: Vehicle, random: np.random.Generator) -> None:
        self._vehicle, self._random = vehicle, random
        self._error, self._scale = random.normal(0, _POSE_ERROR), random.normal(1, _SCALE_ERROR)

    def read(self, ego: CarState) -> Reading:
        kept = math.exp(-ego.speed * DT / _POSE_MEMORY_M)
        self._error = kept * self._error + math.sqrt(1 - kept**2) * self._random.normal(0, _POSE_ERROR)
        speed_noise, yaw_rate_noise = self._random.normal(0, (_SPEED_NOISE, _YAW_RATE_NOISE)) * min(ego.speed, 1)
        yaw_rate = ego.speed * math.tan(ego.steering) / self._vehicle.wheelbase
        return Reading(self._error + ego[:3], self._scale * ego.speed + speed_noise, yaw_rate + yaw_rate_noise)
