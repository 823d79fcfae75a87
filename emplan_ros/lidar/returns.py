"""The returns of a PointCloud2 or a LaserScan, in the ego frame."""

from typing import Any

import numpy as np

from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import Array
from emplan_ros.lidar.ground import polar
from emplan_ros.scoring.scene import SECTORS
from emplan_ros.sensors.cloud import MAX_POINTS, read_cloud
from emplan_ros.sensors.message_type import message_type

LIDAR_TYPES = ("sensor_msgs/msg/PointCloud2", "sensor_msgs/msg/LaserScan")
DENSE, FULL_DENSITY_M, LEAST_KEPT = 50_000, 25.0, 0.1
FLAT_M = 0.005
_LOTS = np.random.default_rng(0).random(MAX_POINTS, np.float32)
_KEPT_BEYOND = (_LOTS > LEAST_KEPT) * _LOTS * FULL_DENSITY_M**2  # squared range, for each return by its number


def read_returns(message: Any, mount: Array) -> tuple[Array, Array | None]:
    """Float32 [3, N] points, given the LiDAR's 4x4 mount; and, if it scans one plane, how far each sector reaches."""
    beams: Array | None
    if message_type(message) == "LaserScan":
        points, beams = _read_scan(message)
    else:
        points = read_cloud(message)
        beams = points if len(points) and abs(points[:: len(points) // 500 + 1, 2]).max() < FLAT_M else None
    if beams is None:
        return _mounted(_thinned(points), mount), None
    reach_m = np.zeros(SECTORS, np.float32)
    radius, sector = polar(*(mount[:2, :3] @ beams.T))
    np.maximum.at(reach_m, sector, radius)
    return _mounted(points, mount), reach_m


def _read_scan(message: Any) -> tuple[Array, Array]:
    """[N, 3] returns, and the ends of all beams that tell something. By REP 117, infinity is too far or too near."""
    ranges = np.asarray(message.ranges, np.float32)
    angles = message.angle_min + message.angle_increment * np.arange(len(ranges))
    if not (np.isfinite(angles).all() and 0 <= message.range_min < message.range_max and message.angle_increment):
        raise InputError("the scan needs angle_increment, range_min and range_max")
    ranges = np.where(ranges == -np.inf, max(message.range_min, 1e-3), ranges)
    valid = (ranges >= message.range_min) & (ranges > 0)
    ends = np.minimum(ranges, min(message.range_max, 1e3))[:, None] * np.c_[np.cos(angles), np.sin(angles), 0 * angles]
    return ends[valid & (ranges < message.range_max)], ends[valid]


def _thinned(points: Array) -> Array:
    """Near a dense LiDAR, a surface keeps as many returns as it would get at FULL_DENSITY_M."""
    if len(points) <= DENSE:
        return points
    x, y, _ = points.T
    return points.T.take(np.flatnonzero(x * x + y * y > _KEPT_BEYOND[: len(points)]), axis=1).T


def _mounted(points: Array, mount: Array) -> Array:
    mount = mount.astype(np.float32)
    return np.asarray(mount[:3, :3] @ points.astype(np.float32, copy=False).T + mount[:3, 3:])
