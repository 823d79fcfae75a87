"""Odometry messages, checked and moved to the rear axle."""

import math
import re
from typing import Any

import numpy as np

from emplan_ros.core.faults import Code, Fault
from emplan_ros.core.geometry import Array
from emplan_ros.core.stamps import SECOND, stamp_ns
from emplan_ros.sensors.motion import SPEED_NOISE, Motion, MotionSample
from emplan_ros.sensors.topic_monitor import TopicMonitor
from emplan_ros.sensors.transforms import to_matrix

_AT_REST = 0.1  # m/s; less is noise, which would add up to metres at a red light
# No road vehicle goes beyond these.
_MAX_SPEED, _MAX_TURN_RATE, _MAX_COORDINATE_M, _MAX_TILT = 100.0, 10.0, 1e8, math.radians(40)
_SLIP_MPS, _SLIP_SHARE = 2.0, 0.5
# Many drivers leave a constant in the covariance, so only its growth says that a filter has lost its inputs.
_LOST_VARIANCE, _LOST_GROWTH = 2.0**2, 100
_Z_DOWN = re.compile(r"(^|[/_])ned$", re.IGNORECASE)  # REP 103's suffix


class Odometry:
    """`motion` holds only what a vehicle could have done, since a stop is planned from it."""

    def __init__(self) -> None:
        self.monitor = TopicMonitor("odometry")
        self.motion = Motion()
        self.fault: Fault | None = None  # of the newest message
        self.usable_ns = 0  # when the newest sample came
        self.distance_m = 0.0  # driven so far, jumps aside
        self._leap: tuple[MotionSample, Motion] | None = None  # the sample that the speed leapt from, and all since
        self._least_variance = math.inf

    def add(self, topic: str, message: Any, received_ns: int, child_from_ego: Array | Fault) -> str | None:
        """Returns the reason where this message does not continue the motion so far, which is then forgotten."""
        self.monitor.topic, stamp = topic, stamp_ns(message)
        if self.monitor.is_repeat(stamp):
            return None
        sample = child_from_ego if isinstance(child_from_ego, Fault) else self._read(message, child_from_ego)
        longest_gap = max(SECOND, self.monitor.timeout_ns)
        self.monitor.add(stamp, received_ns)
        if isinstance(sample, Fault):
            self.fault = sample
            return None
        reason, frame = None, message.header.frame_id
        if self.motion.samples:
            gap_ns = stamp - (self._leap[1] if self._leap else self.motion).samples[-1].stamp_ns
            if not 0 < gap_ns <= longest_gap:
                reason = "the odometry's stamps jumped " + ("ahead" if gap_ns > 0 else "back")
            elif leap := self._speed_leap(sample):
                self.fault = leap
                return None
            elif self._leap and len(self._leap[1].samples) > 2:
                reason = "the odometry's speed jumped"
            elif frame != self.motion.frame_id or self.motion.jumps_to(sample):
                reason = "the odometry's pose jumped"
            elif abs((last := self.motion.samples[-1]).velocity) > _AT_REST:
                self.distance_m += abs(last.velocity) * (stamp - last.stamp_ns) / SECOND
        if reason or not self.motion.samples:
            self.motion = Motion(frame)
        self.motion.add(sample)
        self._leap, self.usable_ns = None, received_ns
        self.fault = self._disagreement(self.motion) or self._slip(sample)
        return reason

    def covers(self, stamp: int) -> bool:
        """Whether the state at a stamp is known: between samples, or a short dead reckoning after the last."""
        samples, horizon = self.motion.samples, max(SECOND // 10, int(1.5 * (self.monitor.period_ns or 0)))
        return bool(samples) and not self.fault and samples[0].stamp_ns <= stamp <= samples[-1].stamp_ns + horizon

    def _speed_leap(self, sample: MotionSample) -> Fault | None:
        """A localisation that has frozen agrees with itself. So it must return to the speed, or be seen to move."""
        if not self._leap:
            if not (before := self.motion.leaps_to(sample)):
                return None
            self._leap = before, Motion()
        before, since = self._leap
        since.add(sample)
        if disagreement := self._disagreement(since):
            return disagreement
        if abs(sample.velocity - before.velocity) <= SPEED_NOISE or since.shows_driving:
            return None
        speeds = f"from {abs(before.velocity):.1f} to {abs(sample.velocity):.1f} m/s"
        return self._implausible(f"its speed leapt {speeds}, as no vehicle's can; restart the localisation")

    def _disagreement(self, motion: Motion) -> Fault | None:
        if not (how := motion.disagreement()):
            return None
        return Fault(Code.TWIST, self.monitor.topic, f"{how}; publish the twist in m/s and rad/s, in the child frame")

    def _slip(self, sample: MotionSample) -> Fault | None:
        if abs(sample.velocity.imag) <= _SLIP_MPS + _SLIP_SHARE * abs(sample.velocity.real):
            return None
        cause = f"the car moves sideways at {abs(sample.velocity.imag):.1f} m/s"
        return self._implausible(f"{cause}; the base frame's x must point forward, and yaw count from the world's x")

    def _implausible(self, text: str) -> Fault:
        return Fault(Code.IMPLAUSIBLE, self.monitor.topic, text)

    def _read(self, message: Any, child_from_ego: Array) -> MotionSample | Fault:
        pose, twist, frame = message.pose.pose, message.twist.twist, message.header.frame_id
        world_from_child = to_matrix(pose.position, pose.orientation)
        linear, angular = ((part.x, part.y, part.z) for part in (twist.linear, twist.angular))
        (vx, vy, vz), (wx, wy, wz), variance = linear, angular, float(message.twist.covariance[0])
        if world_from_child is None or not all(map(math.isfinite, (*linear, *angular))) or math.isnan(variance):
            cause = "its pose or twist is not finite, or its orientation is no unit quaternion"
            return Fault(Code.NON_FINITE, self.monitor.topic, f"{cause}; check the localisation")
        speed, turn_rate = math.hypot(*linear), math.hypot(*angular)
        distance_m = math.hypot(pose.position.x, pose.position.y, pose.position.z)
        if speed > _MAX_SPEED or turn_rate > _MAX_TURN_RATE or distance_m > _MAX_COORDINATE_M:
            cause = f"it gives {speed:.3g} m/s and {turn_rate:.3g} rad/s, {distance_m:.3g} m from the origin"
            return self._implausible(f"{cause}; check the localisation and its units")
        if frame and frame == message.child_frame_id:
            return self._implausible(f"its frame and its child frame are both {frame}; name the world in the header")
        (cos, *_, east), (sin, *_, north), (_, _, upright, height), _ = (world_from_child @ child_from_ego).tolist()
        if upright < math.cos(_MAX_TILT) or _Z_DOWN.search(frame):
            cause = f"the z axis of {frame} is not the car's up, as in a north-east-down or earth-centred world"
            return self._implausible(f"{cause}; publish it in an east-north-up frame (REP 103)")
        if variance > max(_LOST_VARIANCE, _LOST_GROWTH * self._least_variance):
            cause = f"by its covariance, its speed has become uncertain by {math.sqrt(variance):.3g} m/s"
            return self._implausible(f"{cause}; check the localisation's inputs")
        if variance > 0:
            self._least_variance = min(self._least_variance, variance)
        x, y, z = child_from_ego[:3, 3].tolist()
        at_axle = (vx + wy * z - wz * y, vy + wz * x - wx * z, vz + wx * y - wy * x)
        (forward, left, _), (_, _, yaw_rate) = (np.array([at_axle, angular]) @ child_from_ego[:3, :3]).tolist()
        heading = math.atan2(sin, cos)
        return MotionSample(stamp_ns(message), complex(east, north), heading, complex(forward, left), yaw_rate, height)
