"""The subscriptions that the planner, the behaviour layer and `emplan doctor` share."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from nav_msgs.msg import Odometry
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from tf2_msgs.msg import TFMessage

from emplan_ros.core.errors import InputError
from emplan_ros.core.faults import Code, Fault
from emplan_ros.nodes.subscriptions import Subscriptions
from emplan_ros.planning.inputs import Handler, PlanningInputs
from emplan_ros.sensors.lens import camera_info_topic
from emplan_ros.sensors.message_type import CAMERA_TYPES, ODOMETRY_TYPES, message_type
from emplan_ros.sensors.video import is_video


def resolve(node: Node, topic: str) -> str:
    """A topic's full name, after remapping."""
    try:
        return str(node.resolve_topic_name(topic))
    except (RuntimeError, ValueError):
        raise InputError(f"{topic!r} is not a topic name. Use letters, digits, `_` and `/`.") from None


class SensorTopics:
    """Calls `receive(handler, topic, message)` with a method of `inputs`, and the topic's full name."""

    def __init__(
        self,
        node: Node,
        inputs: PlanningInputs[Any],
        receive: Callable[[Handler[Any], str, Any], None],
        odometry: str = "~/input/odometry",
    ) -> None:
        self._node, self._inputs, self._receive = node, inputs, receive
        self.subscriptions = Subscriptions(node)
        # In this order, since the executor serves subscriptions in theirs: images need the rest to have come.
        self.add(TFMessage, "/tf_static", inputs.on_tf_static, depth=100, latched=True)
        self.odometry = inputs.observer.odometry_topic = resolve(node, odometry)
        if self.odometry.endswith("/tf"):
            self.add(TFMessage, odometry, inputs.on_tf, depth=100)
        else:
            self.add(Odometry, odometry, self._on_odometry, depth=100, other_types=ODOMETRY_TYPES)
        self.cameras = list(inputs.observer.feeds)
        for topic in self.cameras:
            self.add(CameraInfo, camera_info_topic(topic), inputs.on_camera_info, depth=1, latched=True)
        for topic in self.cameras:
            kind = CompressedImage if topic.endswith("compressed") else Image
            # Video needs every packet, and of pictures only the newest matter.
            self.add(kind, topic, inputs.on_image, depth=30, other_types=CAMERA_TYPES, skippable=_is_picture)
        if resolve(node, "/tf") != self.odometry:
            self.add(TFMessage, "/tf", inputs.on_tf, depth=100)

    def add(
        self, kind: Any, topic: str, handler: Handler[Any], depth: int, latched: bool = False, **options: Any
    ) -> str:
        name = resolve(self._node, topic)
        return self.subscriptions.add(kind, name, partial(self._receive, handler, name), depth, latched, **options)

    def silences(self) -> list[Fault]:
        """What the graph says about why a camera or the odometry is silent."""
        topics = (*self.cameras, self.odometry)
        return [Fault(Code.WAITING, topic, why) for topic in topics if (why := self.subscriptions.silence(topic))]

    def now_ns(self) -> int:
        """Simulated time where there is some. Otherwise a clock that cannot be set, and never stands still."""
        clock = self._node.get_clock()
        return (clock.ros_time_is_active and clock.now().nanoseconds) or time.monotonic_ns()

    def _on_odometry(self, topic: str, message: Any, now_ns: int) -> Any:
        return self._inputs.handlers[message_type(message)](topic, message, now_ns)


def _is_picture(message: Any) -> bool:
    return not is_video(message)
