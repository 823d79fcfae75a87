"""One LiDAR's messages in; the obstacles, or why they are not known, out."""

from typing import Any

import numpy as np

from emplan_ros.core.errors import InputError
from emplan_ros.core.faults import Code, Fault, FaultError
from emplan_ros.core.geometry import Array, to_world
from emplan_ros.core.stamps import SECOND, stamp_ns
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.lidar.body import BUMPER_M, SelfFilter
from emplan_ros.lidar.ground import Relief
from emplan_ros.lidar.returns import read_returns
from emplan_ros.lidar.sweep import OBSTACLE_M, Sweep, around, cloud_sweep, scan_sweep
from emplan_ros.lidar.tracker import Obstacles, ObstacleTracker
from emplan_ros.scoring.scene import SECTORS
from emplan_ros.sensors.mounting import Mounting
from emplan_ros.sensors.odometry import Odometry
from emplan_ros.sensors.topic_monitor import TopicMonitor

LEAST_PERIOD_NS = 70_000_000  # sweeps that come faster are not read
MAX_SKEW_NS, MAX_SILENCE_NS = SECOND // 2, SECOND * 6 // 10
AHEAD = slice(SECTORS // 2 - 15, SECTORS // 2 + 15)  # the sectors of which most must have a return
MAX_BLIND_M, FROZEN_M = 3.0, 0.5


class LidarInput:
    """`obstacles` is replaced and never changed, so another thread may keep it."""

    def __init__(self, topic: str, mounting: Mounting, odometry: Odometry, vehicle: Vehicle) -> None:
        self.monitor, self.body = TopicMonitor(topic), SelfFilter(vehicle)
        self.obstacles: Obstacles | None = None
        self.sweep: Sweep | None = None  # the newest
        self.pose = np.zeros(3)  # the rear axle's at that sweep
        self.road_z: float | None = None  # where the newest sweep shows the road, if it can
        self.range_m = 0.0  # the farthest that it has seen ahead
        self._mounting, self._odometry = mounting, odometry
        self._tracker = ObstacleTracker()
        self._newest: Any = None
        self._unread = False  # whether the newest message still waits for a transform or for odometry
        self._fault: Fault | None = None
        self._content = b"", 0.0  # a sample of the returns, and the distance driven when it last changed

    def add(self, message: Any, now_ns: int) -> None:
        stamp = stamp_ns(message)
        if self.monitor.is_repeat(stamp):
            return
        if self.obstacles and stamp < self.obstacles.stamp_ns:
            self.reset()
        self.monitor.add(stamp, now_ns)
        if not self.obstacles or stamp - self.obstacles.stamp_ns >= LEAST_PERIOD_NS:
            self._newest, self._unread = message, True
            self._read_newest()

    def reset(self) -> None:
        """After a jump in time or place, the newest sweep is placed anew."""
        self._tracker, self.obstacles, self._unread = ObstacleTracker(), None, self._newest is not None

    def fault(self, now_ns: int) -> Fault | None:
        self._read_newest()
        monitor = self.monitor
        if monitor.received_ns is not None and now_ns - monitor.received_ns > MAX_SILENCE_NS:
            silence = f"no new sweep for {(now_ns - monitor.received_ns) / SECOND:.2f} s"
            return Fault(Code.STALE, monitor.topic, f"stale, {silence}; check its driver and link")
        return monitor.fault(now_ns) or self._fault

    def _read_newest(self) -> None:
        motion, topic = self._odometry.motion, self.monitor.topic
        if not self._unread or not motion.samples:
            return
        stamp, frame = stamp_ns(self._newest), self._newest.header.frame_id
        if (mount := self._mounting.road_from(frame)) is None:
            missing = f"waiting for a transform between {self._mounting.base_frame} and {frame}"
            self._fault = Fault(Code.WAITING, topic, f"{missing}; publish it on /tf_static")
        elif abs(skew_ns := stamp - motion.samples[-1].stamp_ns) > MAX_SKEW_NS:
            skew = f"its stamps are {skew_ns / SECOND:+.2f} s from the odometry's"
            self._fault = Fault(Code.CLOCK, topic, f"{skew}; put both on one clock, and check its driver's delay")
        else:
            self._unread, self._fault = False, None
            pose = motion.state(max(stamp, motion.samples[0].stamp_ns)).pose
            try:
                self.sweep, blind_m = self._read(mount, pose)
            except FaultError as error:
                self._fault = error.fault
            except InputError as error:
                self._fault = Fault(Code.UNDECODABLE, topic, str(error))
            else:
                self.obstacles, self.pose = self._tracker.add(stamp, self.sweep, blind_m), pose
                self.range_m = max(self.range_m, float(self.sweep.clear_m[AHEAD].max()))

    def _read(self, mount: Array, pose: Array) -> tuple[Sweep, float]:
        """The newest message's sweep, and how far ahead of the bumper a low obstacle comes into sight."""
        points, reach_m = read_returns(self._newest, mount)
        vehicle, origin = self.body.vehicle, mount[:3, 3]
        self.body.learn(points, pose)
        x, y, z = around(points, origin, self.body)
        self._require(len(x) > 0, Code.BLANK, "it has no returns beyond the vehicle; check the LiDAR and its driver")
        self._require_change(points)
        pose, blind = to_world(pose, np.array([*origin[:2], 0])), "it sees nothing ahead; clean it, and check its mount"
        if reach_m is not None:
            # Beams that end on the vehicle, or on a leaf on the scanner's window, show nothing.
            beams_m = reach_m[AHEAD][reach_m[AHEAD] > 0]
            self._require(2 * (beams_m > vehicle.front + BUMPER_M - origin[0]).sum() > len(beams_m), Code.BLANK, blind)
            raised = z > min(0.1, origin[2] - 0.05)  # a tilted scanner hits the road
            return scan_sweep(x[raised], y[raised], pose, reach_m), 0.0

        relief = Relief.of(x, y, z)
        sweep, self.road_z = cloud_sweep(relief, pose, vehicle), relief.road_z
        self._require((sweep.clear_m[AHEAD] > 0).mean() > 0.5, Code.BLANK, blind)
        in_lane = np.flatnonzero((abs(y) < vehicle.width / 2) & (relief.radius < 15))
        sunken = (relief.height[in_lane] < -2 * OBSTACLE_M).sum() > len(in_lane) / 2
        self._require(not sunken, Code.CALIBRATION, "its returns lie below the road; correct its mount, or road_z")
        ahead = in_lane[x[in_lane] > 0]
        steepest = ((origin[2] - z[ahead]) / relief.radius[ahead]).max(initial=1e-3)
        blind_m = origin[0] + (origin[2] - OBSTACLE_M) / steepest - vehicle.front
        return sweep, float(np.clip(blind_m, 0, MAX_BLIND_M))

    def _require_change(self, points: Array) -> None:
        """No two real sweeps are equal, least of all from two places."""
        sample, driven_m = points[:, :: points.shape[1] // 200 + 1].tobytes(), self._odometry.distance_m
        if sample != self._content[0]:
            self._content = sample, driven_m
        frozen = "frozen, its returns stay the same while the car moves; restart its driver"
        self._require(driven_m - self._content[1] < FROZEN_M, Code.FROZEN, frozen)

    def _require(self, holds: bool | np.bool_, code: Code, text: str) -> None:
        if not holds:
            raise FaultError(Fault(code, self.monitor.topic, text))
