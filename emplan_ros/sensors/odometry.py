"""Odometry messages, checked and moved to the rear axle."""

import math
from typing import Any

import numpy as np

from emplan_ros.core.faults import Code, Fault
from emplan_ros.core.geometry import Array
from emplan_ros.core.stamps import SECOND, stamp_ns
from emplan_ros.sensors.motion import Motion, Sample
from emplan_ros.sensors.topic_monitor import TopicMonitor
from emplan_ros.sensors.transforms import to_matrix

_AT_REST = 0.1  # m/s; less is noise, which would add up to metres at a red light


class Odometry:
    def __init__(self) -> None:
        self.monitor = TopicMonitor("odometry")
        self.motion = Motion()
        self.fault: Fault | None = None  # of the newest message
        self.usable_ns = 0  # when the newest sample came
        self.distance_m = 0.0  # driven so far, jumps aside

    def add(self, topic: str, message: Any, received_ns: int, child_from_ego: Array | Fault) -> str | None:
        """Returns the reason where this message does not continue the motion so far, which is then forgotten."""
        self.monitor.topic, stamp = topic, stamp_ns(message)
        if self.monitor.is_repeat(stamp):
            return None
        sample = child_from_ego if isinstance(child_from_ego, Fault) else _read(topic, message, child_from_ego)
        longest_gap = max(SECOND, self.monitor.timeout_ns)
        self.monitor.add(stamp, received_ns)
        if isinstance(sample, Fault):
            self.fault = sample
            return None
        reason = None
        if self.motion.samples:
            last = self.motion.samples[-1]
            if not 0 < stamp - last.stamp_ns <= longest_gap:
                reason = "the odometry's stamps jumped " + ("ahead" if stamp > last.stamp_ns else "back")
            elif message.header.frame_id != self.motion.frame_id or self.motion.jumps_to(sample):
                reason = "the odometry's pose jumped"
            elif abs(last.velocity) > _AT_REST:
                self.distance_m += abs(last.velocity) * (stamp - last.stamp_ns) / SECOND
        if reason or not self.motion.samples:
            self.motion = Motion(message.header.frame_id)
        self.motion.add(sample)
        self.fault, self.usable_ns = None, received_ns
        if how := self.motion.disagreement():
            self.fault = Fault(Code.TWIST, topic, f"{how}; publish the twist in m/s and rad/s, in the child frame")
        return reason

    def covers(self, stamp: int) -> bool:
        """Whether the state at a stamp is known: between samples, or a short dead reckoning after the last."""
        samples, horizon = self.motion.samples, max(SECOND // 10, int(1.5 * (self.monitor.period_ns or 0)))
        return bool(samples) and not self.fault and samples[0].stamp_ns <= stamp <= samples[-1].stamp_ns + horizon


def _read(topic: str, message: Any, child_from_ego: Array) -> Sample | Fault:
    pose, twist = message.pose.pose, message.twist.twist
    world_from_child = to_matrix(pose.position, pose.orientation)
    vx, vy, vz, wx, wy, wz = numbers = [getattr(part, axis) for part in (twist.linear, twist.angular) for axis in "xyz"]
    if world_from_child is None or not math.isfinite(sum(numbers)):
        cause = "its pose or twist is not finite, or its orientation is no unit quaternion"
        return Fault(Code.NON_FINITE, topic, f"{cause}; check the localisation")
    x, y, z = child_from_ego[:3, 3].tolist()
    at_axle = (vx + wy * z - wz * y, vy + wz * x - wx * z, vz + wx * y - wy * x)
    (forward, left, _), (_, _, yaw_rate) = (np.array([at_axle, (wx, wy, wz)]) @ child_from_ego[:3, :3]).tolist()
    (cos, *_, x), (sin, *_, y), (*_, z), _ = (world_from_child @ child_from_ego).tolist()
    return Sample(stamp_ns(message), complex(x, y), math.atan2(sin, cos), complex(forward, left), yaw_rate, z)
