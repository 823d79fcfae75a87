"""The obstacle check on recorded sweeps. For the documented figures, run `python -m test.lidar.real BAG...`."""

import sys
import time
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from emplan_ros.core.geometry import arc_lengths, interpolate, project, to_local
from emplan_ros.core.pace import HARD_BRAKING
from emplan_ros.core.plan import PLAN_TIMES
from emplan_ros.core.stamps import stamp_ns
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.lidar.input import LidarInput
from emplan_ros.logs.bags.reader import Bag
from emplan_ros.planning.safety.obstacle_check import REACTION_S, ObstacleCheck
from emplan_ros.policy.anchors import arcs
from emplan_ros.sensors.calibration import Calibration
from emplan_ros.sensors.cloud import read_cloud
from emplan_ros.sensors.mounting import Mounting
from emplan_ros.sensors.odometry import Odometry
from test.lidar.scenes import CHILD, START, Thing, cloud, distances

PASSAT = Vehicle(1.82, 3.7, 1.1, 2.71)  # KITTI's car


class Recorded:
    def __init__(self, folder):
        self.mounting, self.moves, self.sweeps, poses = Mounting((), Calibration(base_frame="base_link")), [], [], []
        for topic, _, message in Bag.open(folder).messages(["/tf_static", "/odom", "/lidar/points"]):
            if topic == "/tf_static":
                self.mounting.transforms.add(message)
            elif topic == "/odom":
                place, turn = message.pose.pose.position, message.pose.pose.orientation
                poses.append((place.x, place.y, 2 * np.arctan2(turn.z, turn.w)))
                self.moves.append(message)
            else:
                self.sweeps.append(message)
        self.poses, self.seconds = np.array(poses), np.array([stamp_ns(each) for each in self.moves]) / 1e9

    def pose(self, sweep, ahead_s=0.0):
        return interpolate(stamp_ns(sweep) / 1e9 + ahead_s, self.seconds, self.poses)

    def checks(self, sweeps, vehicle):
        """For each sweep with four seconds of driving after it: the check, the driven path, and the CPU time."""
        odometry = Odometry()
        lidar = LidarInput("/lidar/points", self.mounting, odometry, vehicle)
        moves = (each for each in self.moves if stamp_ns(each) > stamp_ns(sweeps[0]) - 10**9)
        for sweep in (each for each in sweeps if stamp_ns(each) / 1e9 + 4 <= self.seconds[-1]):
            stamp = stamp_ns(sweep)
            while (odometry.monitor.stamp_ns or 0) < stamp:
                odometry.add("/odom", next(moves), stamp, np.eye(4))
            start = time.thread_time()
            lidar.add(sweep, stamp)
            assert not lidar.fault(stamp)
            ego = odometry.motion.state(max(stamp, odometry.motion.samples[0].stamp_ns))
            check = ObstacleCheck(lidar.obstacles, stamp, ego, vehicle)
            yield check, to_local(ego.pose, self.pose(sweep, PLAN_TIMES)), time.thread_time() - start

    def vetoed(self, vehicle):
        return np.array(
            [check.room(driven[None])[0] < np.inf for check, driven, _ in self.checks(self.sweeps, vehicle)]
        )

    def child_vetoed_at(self, first, vehicle):
        """The metres that the car has driven on when a child vetoes its path; infinity if that is later, and too late.

        The child stands on the driven path, 15 m from the rear axle at sweep `first`, and takes the rays that reach it.
        None where it would be hidden, or stand in the van or the cyclist.
        """
        ahead = self.pose(self.sweeps[first], np.arange(0, 8, 0.1))
        place, arcs = interpolate(15, arc_lengths(ahead), ahead), arc_lengths(ahead)
        sweeps, seen = zip(*(self._with_child(each, place) for each in self.sweeps[first - 3 : first + 8]), strict=True)
        if not all(seen[:4]):
            return None
        for sweep, (check, driven, _) in islice(zip(sweeps, self.checks(sweeps, vehicle), strict=False), 3, None):
            driven_m, speed = float(project(ahead, self.pose(sweep))[0]), 2 * driven[1, 0]
            left_m = 15 - driven_m - vehicle.front
            if sweep is not sweeps[3] and left_m < speed * REACTION_S + speed**2 / (2 * HARD_BRAKING):
                break
            path = interpolate(driven_m + np.linspace(0, 20, 9), arcs, to_local(self.pose(sweep), ahead))
            if check.room(path[None])[0] < left_m:
                return driven_m
        return np.inf

    def _with_child(self, sweep, place):
        mount, points = self.mounting.road_from(sweep.header.frame_id), read_cloud(sweep)
        x, y, _ = to_local(self.pose(sweep), place)
        in_ego = points @ mount[:3, :3].T + mount[:3, 3]
        ground = np.percentile(in_ego[np.hypot(*(in_ego[:, :2] - [x, y]).T) < 3, 2], 10)
        share = distances(points @ mount[:3, :3].T, mount[:3, 3] - [0, 0, ground], [Thing(x, y, CHILD)])
        taken = (np.hypot(*(in_ego[:, :2] - [x, y]).T) < 1) & (in_ego[:, 2] > ground + 0.4)
        return like(sweep, points * np.minimum(share, 1)[:, None]), not taken.any() and (share < 1).sum() >= 3

    def milliseconds(self):
        """With each sweep filled up to 130,000 returns, and 256 candidates."""
        random, paths, times = np.random.default_rng(0), np.pad(arcs(256).numpy(), ((0, 0), (1, 0), (0, 0))), []
        dense = [
            random.choice(read_cloud(each), 130_000) + random.normal(0, 0.02, (130_000, 3)) for each in self.sweeps
        ]
        for check, _, seconds in self.checks(list(map(like, self.sweeps, dense)), PASSAT):
            start = time.thread_time()
            check.room(paths)
            times.append((seconds, time.thread_time() - start))
        return 1e3 * np.array(times)


def like(sweep, points):
    message = cloud(points, -START)
    message.header = sweep.header
    return message


if __name__ == "__main__":
    cv2.setNumThreads(1)
    for name in sys.argv[1:]:
        drive = Recorded(Path(name))
        for label, car in (("its own size", PASSAT), ("the default size", Vehicle())):
            found = drive.vetoed(car)
            print(f"{name}, {label}: the driven path is vetoed at {found.sum()} of {len(found)} moments")
        stops = [drive.child_vetoed_at(first, PASSAT) for first in range(3, len(found))]
        stops = np.array([each for each in stops if each is not None])
        times = drive.milliseconds()
        print(f"  stops for a child at {np.isfinite(stops).sum()} of {len(stops)}, at most {stops.max():.1f} m late")
        print("  ms for the sweep and for the candidates:", end=" ")
        print(np.median(times, 0).round(1), f"together {np.median(times.sum(1)):.1f}, at most {times.sum(1).max():.1f}")
