"""The planner's inputs, which `emplan doctor` listens to as well."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from nav_msgs.msg import Odometry
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from tf2_msgs.msg import TFMessage

from emplan_ros.core.errors import InputError
from emplan_ros.nodes.subscriptions import Subscriptions
from emplan_ros.sensors.lens import camera_info_topic


def resolve(node: Node, topic: str) -> str:
    """A topic's full name, after remapping."""
    try:
        return str(node.resolve_topic_name(topic))
    except (RuntimeError, ValueError):
        raise InputError(f"{topic!r} is not a topic name. Use letters, digits, `_` and `/`.") from None


class Inputs:
    """Calls `receive(topic, message)` with topics' full names."""

    def __init__(self, node: Node, cameras: Sequence[str], odometry: str, receive: Callable[[str, Any], None]) -> None:
        self._node, self._receive = node, receive
        self.subscriptions = Subscriptions(node)
        # In this order, since the executor serves subscriptions in theirs: images need the rest to have come.
        self.add(TFMessage, "/tf_static", depth=100, latched=True)
        self.odometry = self.add(Odometry, odometry, depth=100)
        self.cameras = [resolve(node, topic) for topic in cameras]
        for topic in self.cameras:
            self.add(CameraInfo, camera_info_topic(topic), depth=1, latched=True)
        for topic in self.cameras:
            self.add(CompressedImage if topic.endswith("compressed") else Image, topic, depth=2)

    def add(self, kind: Any, topic: str, depth: int, latched: bool = False) -> str:
        name = resolve(self._node, topic)
        return self.subscriptions.add(kind, name, partial(self._receive, name), depth, latched)

    def silences(self) -> list[str]:
        """What the graph says about why a camera or the odometry is silent."""
        return [why for topic in (*self.cameras, self.odometry) if (why := self.subscriptions.silence(topic))]

    def now_ns(self) -> int:
        """Simulated time where there is some. Otherwise a clock that cannot be set, and never stands still."""
        clock = self._node.get_clock()
        return (clock.ros_time_is_active and clock.now().nanoseconds) or time.monotonic_ns()
