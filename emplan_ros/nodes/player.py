"""The `player` node: a bag's planner inputs and /clock, for launch/replay.launch.py.

Unlike `ros2 bag play`, it takes every bag that `emplan replay` does, and waits until the planner listens.
"""

import json
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile

from emplan_ros.core.errors import InputError
from emplan_ros.core.stamps import stamp_ns
from emplan_ros.logs.bags.inputs import Choices, Inputs, find_inputs, find_lidar
from emplan_ros.logs.bags.reader import Bag
from emplan_ros.logs.bags.types import typestore
from emplan_ros.messages.basic import to_header, to_tf, to_time
from emplan_ros.messages.factory import rclpy_message as new
from emplan_ros.nodes.process import declare_settings, run, wall_timer
from emplan_ros.sensors.message_type import COMPRESSED_VIDEO, FFMPEG_PACKET, ODOMETRY_TYPES
from emplan_ros.sensors.video import video_format

SETTLE_S = 1.0  # between the planner's subscribing and the first message
_IMAGE = "sensor_msgs/CompressedImage"
_KEPT = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)


@dataclass(frozen=True)
class PlayerSettings:
    """Topics that are not named are found by type."""

    bag: str = ""
    cameras: tuple[str, ...] = ()
    odometry: str = ""
    route: str = ""
    points: str = ""  # played only if it is named
    rate: Annotated[float, msgspec.Meta(gt=0)] = 1.0
    loop: bool = False

    def open(self) -> tuple[Bag, Inputs]:
        if not self.bag:
            raise InputError("`bag` is not set. Name a bag's folder or file.")
        bag = Bag.open(Path(self.bag).expanduser())
        if self.points:
            find_lidar(bag, self.points, scans=True)
        return bag, find_inputs(bag, Choices(self.cameras, self.odometry or None, self.route or None))


class PlayerNode(Node):  # type: ignore[misc]
    def __init__(self, **options: Any) -> None:
        super().__init__("player", **options)
        self._settings = declare_settings(self, PlayerSettings)
        self._bag, inputs = self._settings.open()
        self._inputs, self._played = inputs, {*inputs.topics, *self._bag.topics.keys() & {"/tf", self._settings.points}}
        # Video goes out as CompressedImage, so that a desk needs no more packages for it.
        types = {topic: self._bag.topics[topic].type for topic in self._played}
        kinds = {
            topic: _IMAGE if kind in (FFMPEG_PACKET, COMPRESSED_VIDEO) else kind.replace("/msg/", "/")
            for topic, kind in types.items()
        }
        kinds |= {"/clock": "rosgraph_msgs/Clock", "/tf": "tf2_msgs/TFMessage"}
        kept = {*inputs.static_transforms, *inputs.camera_infos, *inputs.guidance}
        self._topics = {
            topic: self.create_publisher(type(new(kind)), topic, _KEPT if topic in kept else 10)
            for topic, kind in kinds.items()
        }
        self._started = False
        self._rewind()
        self._timer = wall_timer(self, 0.01, self._play)
        self.get_logger().info(f"{self._bag.path}: waiting for the planner")

    def _rewind(self) -> None:
        self._records, self._begins = self._bag.records(self._played), time.monotonic() + SETTLE_S
        self._next = next(self._records, None)

    def _play(self) -> None:
        self._started = self._started or any(
            self._topics[each].get_subscription_count() for each in self._inputs.cameras
        )
        if not self._started:
            self._begins = time.monotonic() + SETTLE_S
        now_ns = self._bag.span_ns[0] + round((time.monotonic() - self._begins) * self._settings.rate * 1e9)
        # A machine that cannot keep up plays late: the clock never runs ahead of the messages.
        if self._next and self._next[1] <= now_ns:
            clock_ns = min(now_ns, self._next[1] + 10**8)
            self._topics["/clock"].publish(new("rosgraph_msgs/Clock", clock=to_time(new, clock_ns)))
            while self._next and self._next[1] <= clock_ns:
                self._send(self._next[0], bytes(self._next[2]))
                self._next = next(self._records, None)
        if self._next is None and self._settings.loop:
            self._rewind()
        elif self._next is None:
            self._timer.cancel()
            self.get_logger().info("the bag has ended")

    def _send(self, topic: str, data: bytes) -> None:
        kind = self._bag.topics[topic].type
        if kind in (FFMPEG_PACKET, COMPRESSED_VIDEO):
            packet: Any = typestore().deserialize_cdr(data, kind)
            header = to_header(new, stamp_ns(packet), getattr(packet, "header", packet).frame_id)
            self._topics[topic].publish(new(_IMAGE, header=header, format=video_format(packet), data=packet.data))
            return
        self._topics[topic].publish(data)
        if topic == self._inputs.odometry and kind in ODOMETRY_TYPES and "/tf" not in self._played:
            moved: Any = typestore().deserialize_cdr(data, kind)  # without which RViz could place nothing
            frames = moved.header.frame_id, getattr(moved, "child_frame_id", "base_link")
            self._topics["/tf"].publish(to_tf(new, stamp_ns(moved), *frames, getattr(moved.pose, "pose", moved.pose)))


def _print_topics(settings: str) -> None:
    """For the launch file, whose Python may lack our libraries."""
    try:
        _, inputs = msgspec.json.decode(settings, type=PlayerSettings).open()
    except (InputError, OSError) as error:
        sys.exit(str(error))
    print(json.dumps({"cameras": ",".join(inputs.cameras), "odometry": inputs.odometry, "route": inputs.route or ""}))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--topics"]:
        _print_topics(sys.argv[2])
    else:
        run(PlayerNode)
