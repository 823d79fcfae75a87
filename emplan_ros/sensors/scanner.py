"""A LiDAR's newest sweep, as seen from where the car was when a set of frames was taken."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from emplan_ros.core.errors import InputError
from emplan_ros.core.faults import Code, Fault, FaultError
from emplan_ros.core.geometry import Array, to_local, to_world
from emplan_ros.core.stamps import SECOND, stamp_ns
from emplan_ros.sensors.cloud import read_cloud
from emplan_ros.sensors.observer import FrameSet, Observer

MAX_SKEW_NS = SECOND // 2


@dataclass(frozen=True)
class Scan:
    """A PointCloud2 that is read only if it is needed."""

    topic: str
    message: Any
    mount: Array  # 4x4, to the ego frame with z = 0 on the road
    origin: Array  # the car's pose at the sweep, in the ego frame of the images

    def points(self, road_z: float) -> Array:
        """Float32 [N, 3] in the images' ego frame, with the road at `road_z`."""
        try:
            points = read_cloud(self.message) @ self.mount[:3, :3].T + self.mount[:3, 3]
        except InputError as error:
            raise FaultError(Fault(Code.UNDECODABLE, self.topic, str(error))) from None
        if not len(points):
            text = "the cloud has no points; check the LiDAR and its driver"
            raise FaultError(Fault(Code.UNDECODABLE, self.topic, text))
        return np.column_stack([to_world(self.origin, points[:, :2]), points[:, 2] + road_z]).astype(np.float32)


class Scanner:
    def __init__(self, observer: Observer) -> None:
        self.topic = "the LiDAR"
        self._observer = observer
        self._message: Any = None

    def add(self, topic: str, message: Any) -> None:
        self.topic, self._message = topic, message

    def scan(self, frames: FrameSet) -> Scan | Fault:
        """Ask as soon as the observer has given the set."""
        if self._message is None:
            return Fault(Code.WAITING, self.topic, "waiting for a first PointCloud2, which these weights need")
        stamp, frame = stamp_ns(self._message), self._message.header.frame_id
        if abs(stamp - frames.stamp_ns) > MAX_SKEW_NS:
            skew = f"its newest cloud is {(stamp - frames.stamp_ns) / SECOND:+.2f} s from the images"
            return Fault(Code.STALE, self.topic, f"{skew}; check its driver and its clock")
        mounting, motion = self._observer.mounting, self._observer.odometry.motion
        if (mount := mounting.road_from(frame)) is None:
            missing = f"waiting for a transform between {mounting.base_frame} and {frame}"
            return Fault(Code.WAITING, self.topic, f"{missing}; publish it on /tf_static")
        pose = motion.state(max(stamp, motion.samples[0].stamp_ns)).pose
        return Scan(self.topic, self._message, mount, to_local(frames.ego.pose, pose))
