"""A level world of upright boxes, scanned ray by ray, and a vehicle that drives straight through it."""

from typing import NamedTuple

import numpy as np

from emplan_ros.core.vehicle import Vehicle
from emplan_ros.lidar.input import LidarInput
from emplan_ros.logs.bags.types import typestore
from emplan_ros.messages.basic import to_header
from emplan_ros.messages.car import CarMessages
from emplan_ros.messages.factory import bag_factory
from emplan_ros.sensors.calibration import Calibration
from emplan_ros.sensors.mounting import Mounting
from emplan_ros.sensors.odometry import Odometry
from test.sensors.messages import odometry, transform

EAST, START, ROOF = 5e5, 100.0, (1.3, 0.0, 1.9)
new = bag_factory(typestore())
_UP, _AROUND = (each.ravel() for each in np.radians(np.meshgrid(np.linspace(-24, 3, 28), np.arange(0.25, 360, 0.5))))
RAYS = np.stack([np.cos(_AROUND), np.sin(_AROUND), np.tan(_UP)], -1)


class Thing(NamedTuple):
    x: float  # of its centre at time 0
    y: float = 0.0
    size: tuple = (4.5, 1.8, 1.5)
    velocity: tuple = (0.0, 0.0)


CHILD = (0.3, 0.4, 1.1)


def distances(rays, eye, things, time=0.0):
    """Along each ray to the nearest thing, in lengths of the ray."""
    found = np.full(len(rays), np.inf)
    for x, y, (length, width, height), velocity in things:
        centre = np.array([x + velocity[0] * time, y + velocity[1] * time, height / 2]) - eye
        sides = (centre + np.array([[[-0.5]], [[0.5]]]) * [length, width, height]) / (rays + 1e-12)
        enter, leave = sides.min(0).max(1), sides.max(0).min(1)
        found = np.where((enter > 0) & (enter < leave), np.minimum(found, enter), found)
    return found


def returns(things, x=0.0, time=0.0, mount=ROOF):
    """[N, 3] in the LiDAR's frame, with the rear axle at `x`."""
    ground = mount[2] / np.maximum(-RAYS[:, 2], 1e-6)
    found = np.minimum(distances(RAYS, np.add(mount, [x, 0, 0]), things, time), ground)
    found += np.random.default_rng(round(1000 * (START + time))).normal(0, 0.02, len(found))
    return (RAYS * found[:, None])[found < 70]


def cloud(points, time):
    return CarMessages(new, ()).cloud(round((START + time) * 1e9), np.asarray(points))


def laser_scan(things, x, time, mount):
    angles = np.radians(np.arange(-135, 135, 0.5))
    ranges = distances(np.c_[np.cos(angles), np.sin(angles), 0 * angles], np.add(mount, [x, 0, 0]), things, time)
    ranges += np.random.default_rng(round(1000 * (START + time))).normal(0, 0.01, len(ranges))
    layout = {"angle_min": angles[0], "angle_increment": np.radians(0.5), "range_min": 0.05, "range_max": 30.0}
    header = to_header(new, round((START + time) * 1e9), "lidar")
    return new("sensor_msgs/LaserScan", header=header, ranges=np.where(ranges < 30, ranges, np.inf), **layout)


def moving(time, speed):
    return odometry(START + time, (EAST + speed * time, 0, 0), (speed, 0, 0))


def listen(sweep, speed=0.0, count=6, mount=ROOF, vehicle=Vehicle()):
    """A LidarInput after `count` messages `sweep(x, time)` at 5 Hz. The last is at time 0, with the car at x = 0."""
    mounting, moves = Mounting((), Calibration(base_frame="base_link")), Odometry()
    mounting.transforms.add(transform("base_link", "lidar", mount, np.eye(3)))
    lidar = LidarInput("/points", mounting, moves, vehicle)
    for step in range(count):
        time, now_ns = (step + 1 - count) / 5, step * 200_000_000
        moves.add("/odom", moving(time, speed), now_ns, np.eye(4))
        lidar.add(sweep(speed * time, time), now_ns)
    return lidar, lidar.fault(now_ns), moves.motion.state(moves.monitor.stamp_ns)


def among(things, mount=ROOF):
    return lambda x, time: cloud(returns(things, x, time, mount), time)
