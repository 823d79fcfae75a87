"""From messages, in their order of arrival, to observations."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from emplan_ros.core.camera import Camera
from emplan_ros.core.errors import InputError
from emplan_ros.core.faults import Code, Fault, FaultCounts, FaultError
from emplan_ros.core.observation import Command, EgoState, Observation
from emplan_ros.core.rig import Rig
from emplan_ros.core.stamps import SECOND, stamp_ns
from emplan_ros.sensors.calibration import Calibration
from emplan_ros.sensors.coverage import Coverage
from emplan_ros.sensors.feed import Feed
from emplan_ros.sensors.lens import CameraInfo, camera_info_topic
from emplan_ros.sensors.message_type import message_type, sensor_handlers
from emplan_ros.sensors.motion import Motion
from emplan_ros.sensors.mounting import Mounting, alike
from emplan_ros.sensors.odometry import Odometry
from emplan_ros.sensors.picture import Picture
from emplan_ros.sensors.pose import PoseOdometry
from emplan_ros.sensors.strip import FrameError, StripBuilder, StripPart
from emplan_ros.sensors.synchroniser import OnSkip, Synchroniser
from emplan_ros.sensors.table import strip_rays
from emplan_ros.sensors.topic_monitor import TopicMonitor
from emplan_ros.sensors.video import VideoStream, is_video, video_format
from emplan_ros.sensors.view_check import ViewCheck


@dataclass(frozen=True)
class FrameSet:
    """One frame of each camera that the strip needs, and the car's state when the front one was taken."""

    stamp_ns: int
    ego: EgoState
    resets: int  # the observer's count; where it differs from the last set's, forget the last plan and place on a route
    parts: dict[str, StripPart]  # by topic, each with its `camera` and `picture`
    stamps_ns: dict[str, int]  # by topic
    builder: StripBuilder
    check: ViewCheck

    @property
    def front(self) -> StripPart:
        return self.parts[self.builder.coverage.front]


class Observer:
    """Which sets come out depends only on the messages, their order and their times of receipt.

    `add` decodes only video on the caller's thread, and bad messages raise nothing: they show in `faults`.
    `observe` may run on a second thread; everything else belongs to one.
    """

    def __init__(
        self,
        rig: Rig,
        strip_size: tuple[int, int],
        cameras: Sequence[str],
        calibration: Calibration | None = None,
        device: str = "cpu",
        max_rate_hz: float | None = None,
    ) -> None:
        """`cameras` are image topics. Frames beyond `max_rate_hz` are never decoded."""
        if not cameras or len(set(cameras)) < len(cameras):
            raise InputError(f"The cameras are {list(cameras)}. Name one image topic or more, each once.")
        calibration = calibration or Calibration()
        self.skipped: Counter[str] = Counter()  # frames that gave no observation, by reason
        self.refusals = FaultCounts()  # the faults among those reasons, with their sources
        self.on_skip: OnSkip | None = None  # hears of each such frame
        self.resets = 0
        self.reset_reason = ""  # the last one's
        self.feeds = {topic: Feed(topic) for topic in cameras}
        self.odometry = Odometry()
        self._rig, self._size, self._device = rig, strip_size, device
        self._road_z = calibration.road_z - calibration.rear_axle[2]
        self._min_period_ns = round(SECOND / max_rate_hz) if max_rate_hz else 0
        self.mounting = Mounting(cameras, calibration)
        self._info_topics = {topic: camera_info_topic(topic) for topic in cameras}
        self._child_from_ego = self.mounting.odometry_from_ego()
        self._cameras: list[Camera | Fault] = []
        self._rig_faults: list[Fault] = []
        self._calibrated: tuple[StripBuilder, Synchroniser, ViewCheck] | None = None
        self._early: dict[str, tuple[int, Picture]] = {}  # the newest frames, while the calibration is incomplete
        self._unmatched_since_ns: int | None = None
        self._poses = PoseOdometry(self.mounting)
        self._videos: dict[str, VideoStream] = {}
        self._handlers = sensor_handlers(self) | {"TFMessage": self._on_any_tf}
        strip_rays(rig, strip_size)  # now, and not while messages queue up
        self._calibrate()

    @property
    def coverage(self) -> Coverage | None:
        """Known once every camera is calibrated."""
        return self._calibrated[0].coverage if self._calibrated else None

    @property
    def odometry_topic(self) -> str:
        """Set it to take the pose from /tf or from a PoseStamped. An Odometry is taken from any topic."""
        return self.odometry.monitor.topic

    @odometry_topic.setter
    def odometry_topic(self, topic: str) -> None:
        self.odometry.monitor.topic = topic

    @property
    def monitors(self) -> list[TopicMonitor]:
        return [*(feed.monitor for feed in self._needed_feeds()), self.odometry.monitor]

    @property
    def latest(self) -> tuple[int, EgoState] | None:
        """The stamp and state of the newest usable odometry."""
        motion = self.odometry.motion
        return (motion.samples[-1].stamp_ns, motion.state(motion.samples[-1].stamp_ns)) if motion.samples else None

    def add(self, topic: str, message: Any, received_ns: int) -> FrameSet | None:
        """Take a picture, a packet of video, a CameraInfo, odometry or static TF; return the set that it completes.

        A CameraInfo may come under its own topic or its image's. `received_ns` is on the clock given to `faults`.
        """
        handler = self._handlers.get(message_type(message))
        return handler(topic, message, received_ns) if handler else None

    def on_image(self, topic: str, message: Any, received_ns: int) -> FrameSet | None:
        if topic in self.feeds:
            self._add_image(self.feeds[topic], message, received_ns)
        return self._take()

    def on_camera_info(self, topic: str, message: Any, received_ns: int) -> FrameSet | None:
        info = CameraInfo.from_message(message)
        for camera, info_topic in self._info_topics.items():
            if topic in (camera, info_topic) and self.mounting.infos.get(camera) != info:
                self.mounting.infos[camera] = info
                self._calibrate()
        return self._take()

    def on_odometry(self, topic: str, message: Any, received_ns: int) -> FrameSet | None:
        self._add_odometry(topic, message, received_ns)
        return self._take()

    def on_pose(self, topic: str, message: Any, received_ns: int) -> FrameSet | None:
        """Take a pose or a TFMessage in place of odometry, if it is on `odometry_topic`."""
        if topic != self.odometry_topic:
            return None
        for odometry in self._poses.add(message):
            self._add_odometry(topic, odometry, received_ns)
        return self._take()

    def on_tf_static(self, topic: str, message: Any, received_ns: int) -> FrameSet | None:
        self.mounting.transforms.add(message)
        self._calibrate()
        return self._take()

    def observe(self, frames: FrameSet, command: Command) -> Observation:
        """Finish decoding a set, in their order. Raises `FrameError` for a fault that only the pixels show."""
        try:
            seen = Observation(frames.stamp_ns, frames.builder.join(list(frames.parts.values())), frames.ego, command)
            if fault := frames.check.fault(seen, frames.resets, self.odometry_topic):
                raise FrameError(fault)
        except FrameError as error:
            faulty = error.fault.source if error.fault.source in self.feeds else frames.builder.coverage.front
            for topic, stamp in frames.stamps_ns.items():
                self._skip(topic, stamp, error.fault.code if topic == faulty else "no partner")
            self.refusals.add([error.fault])
            if self.feeds[faulty].monitor.stamp_ns == frames.stamps_ns[faulty]:  # or a newer frame speaks for it
                self.feeds[faulty].fault = error.fault
            raise
        return seen

    def faults(self, now_ns: int) -> list[Fault]:
        """All that is wrong now; nothing while sets are coming. Asking changes nothing."""
        inputs: list[Feed | Odometry] = [*self._needed_feeds(), self.odometry]
        faults = self._rig_faults + [fault for each in inputs if (fault := each.monitor.fault(now_ns) or each.fault)]
        if not faults and self._unmatched_since_ns is not None:
            timeout = max(each.monitor.timeout_ns for each in inputs) + self._min_period_ns
            if now_ns - self._unmatched_since_ns > timeout:
                cause = "frames arrive, but their stamps match neither each other nor the odometry's"
                cure = "check for lost frames, or set time_offset_s in a calibration file"
                return [Fault(Code.UNSYNCHRONISED, ", ".join(self.feeds), f"{cause}; {cure}")]
        return faults

    def drop_waiting(self, reason: str) -> None:
        """Skip the frames that are still waiting for a set, as at the end of a bag."""
        if self._calibrated:
            self._calibrated[1].clear(reason)
        while self._early:
            topic, (stamp, _) = self._early.popitem()
            self._skip(topic, stamp, "calibration")

    def _needed_feeds(self) -> list[Feed]:
        coverage = self.coverage
        return [feed for topic, feed in self.feeds.items() if not coverage or coverage.shares[topic]]

    def _on_any_tf(self, topic: str, message: Any, received_ns: int) -> FrameSet | None:
        return (self.on_pose if topic == self.odometry_topic else self.on_tf_static)(topic, message, received_ns)

    def _add_odometry(self, topic: str, message: Any, received_ns: int) -> None:
        if message.child_frame_id != self.mounting.odometry_frame:
            self.mounting.odometry_frame = message.child_frame_id
            self._calibrate()
        if reason := self.odometry.add(topic, message, received_ns, self._child_from_ego):
            self._reset(reason)
        if self.odometry.fault and self.odometry.fault.code != Code.WAITING:
            self.refusals.add([self.odometry.fault])

    def _add_image(self, feed: Feed, message: Any, received_ns: int) -> None:
        frame = getattr(message, "header", message).frame_id
        if self.mounting.image_frames.get(feed.topic) != frame:
            self.mounting.image_frames[feed.topic] = frame
            self._calibrate()
        if is_video(message):
            self._add_video(feed, message, received_ns)
        else:
            self._add_frame(feed, stamp_ns(message), message, received_ns)

    def _add_video(self, feed: Feed, message: Any, received_ns: int) -> None:
        topic, description = feed.topic, video_format(message)
        if feed not in self._needed_feeds():
            self._skip(topic, stamp_ns(message), "outside the view")
            return
        try:
            if topic not in self._videos or self._videos[topic].description != description:
                self._videos[topic] = VideoStream(description)
            pictures = self._videos[topic].decode(stamp_ns(message), bytes(message.data))
        except InputError as error:
            feed.monitor.received_ns = received_ns  # it is not silent
            self._refuse(feed, stamp_ns(message), Fault(Code.UNDECODABLE, topic, str(error)))
            return
        if feed.monitor.received_ns is None:  # B-frames hold the first picture back
            feed.monitor.received_ns = received_ns
        for stamp, picture in pictures:
            self._add_frame(feed, stamp, picture, received_ns)

    def _add_frame(self, feed: Feed, own_stamp_ns: int, message: Any, received_ns: int) -> None:
        """Of a message, or of a Picture."""
        topic = feed.topic
        stamp = own_stamp_ns + round(self.mounting.settings[topic].time_offset_s * SECOND)
        fault = feed.timing_fault(stamp, received_ns, self.odometry, self._needed_feeds())
        unstamped = fault and not own_stamp_ns
        if feed.monitor.is_repeat(stamp) and not unstamped:
            self._skip(topic, stamp, "out of order")
            return
        feed.monitor.add(stamp, received_ns)
        feed.fault = None
        if self._unmatched_since_ns is None or received_ns < self._unmatched_since_ns:
            self._unmatched_since_ns = received_ns
        try:
            picture = message if isinstance(message, Picture) else Picture.from_message(message)
        except InputError as error:
            self._refuse(feed, stamp, Fault(Code.UNDECODABLE, topic, str(error)))
            return
        if fault:
            self._refuse(feed, stamp, fault)
            if self._calibrated:  # Its earlier frames were as far off, before that could be known.
                self._calibrated[1].drop_camera(topic, fault.code)
        elif feed.is_frozen(picture, self.odometry.distance_m):
            self.refusals.add([feed.fault] if feed.fault else [])
            self._skip(topic, stamp, Code.FROZEN)
        else:
            self._queue(feed, stamp, picture)

    def _refuse(self, feed: Feed, stamp: int, fault: Fault) -> None:
        feed.fault = fault
        self.refusals.add([fault])
        self._skip(feed.topic, stamp, fault.code)

    def _skip(self, topic: str, stamp: int, reason: str) -> None:
        self.skipped[str(reason)] += 1
        if self.on_skip:
            self.on_skip(topic, stamp, str(reason))

    def _queue(self, feed: Feed, stamp: int, picture: Picture) -> None:
        if not self._calibrated:
            if feed.topic in self._early:
                self._skip(feed.topic, self._early[feed.topic][0], "calibration")
            self._early[feed.topic] = (stamp, picture)
            return
        builder, synchroniser, _ = self._calibrated
        index = list(self.feeds).index(feed.topic)
        if index not in builder.warps:
            self._skip(feed.topic, stamp, "outside the view")
            return
        try:
            synchroniser.add(feed.topic, stamp, builder.part(index, picture))
        except FaultError as error:
            self._refuse(feed, stamp, error.fault)

    def _take(self) -> FrameSet | None:
        if not self._calibrated:
            return None
        (builder, synchroniser, check), odometry = self._calibrated, self.odometry
        front = builder.coverage.front
        monitor = self.feeds[front].monitor
        newest = max(monitor.stamp_ns or 0, odometry.monitor.stamp_ns or 0)
        reason = "no partner" if odometry.covers(monitor.stamp_ns or newest) else "no odometry"
        reason = odometry.fault.code if odometry.fault else reason
        synchroniser.drop_before(newest - self.feeds[front].oldest_ns, reason)
        frames = synchroniser.take(odometry.covers)
        if frames is None:
            return None
        self._unmatched_since_ns, stamp = None, frames[front].stamp_ns
        parts = {topic: frame.part for topic, frame in frames.items()}
        stamps = {topic: frame.stamp_ns for topic, frame in frames.items()}
        return FrameSet(stamp, odometry.motion.state(stamp), self.resets, parts, stamps, builder, check)

    def _reset(self, reason: str) -> None:
        self.resets, self.reset_reason, self._unmatched_since_ns = self.resets + 1, reason, None
        for feed in self.feeds.values():
            feed.reset()
        self.drop_waiting("reset")

    def _calibrate(self) -> None:
        before, after = self._child_from_ego, self.mounting.odometry_from_ego()
        self._child_from_ego = after
        # While there is no transform, the old samples are kept: a stop starts from them.
        moved = not isinstance(after, Fault) and (isinstance(before, Fault) or not np.array_equal(before, after))
        if moved and self.odometry.motion.samples:
            self.odometry.motion = Motion()
            self._reset("the odometry's child frame moved")
        found = self.mounting.cameras()
        if self._cameras and all(map(alike, found, self._cameras)):
            return
        if self._calibrated:
            self._calibrated[1].clear("calibration")
        self._cameras, self._calibrated = found, None
        self._rig_faults = [each for each in found if isinstance(each, Fault)]
        if self._rig_faults:
            return
        try:
            cameras = [each for each in found if isinstance(each, Camera)]
            builder = StripBuilder(self._rig, self._size, cameras, self._device, self._road_z)
        except FaultError as error:
            self._rig_faults = [error.fault]
            return
        monitors = {cameras[index].name: self.feeds[cameras[index].name].monitor for index in builder.warps}
        front, warps = builder.coverage.front, {cameras[index].name: warp for index, warp in builder.warps.items()}
        check = ViewCheck(strip_rays(self._rig, self._size)[0], warps, front)
        self._calibrated = builder, Synchroniser(monitors, front, self._min_period_ns, self._skip), check
        while self._early:
            topic, (stamp, picture) = self._early.popitem()
            self._queue(self.feeds[topic], stamp, picture)
