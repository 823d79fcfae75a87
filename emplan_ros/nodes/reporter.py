"""A node's status, on /diagnostics and in its log."""

import re
import time
from collections.abc import Callable, Mapping

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.node import Node

from emplan_ros.core.status import OK, WARN
from emplan_ros.messages.diagnostics import to_diagnostics
from emplan_ros.nodes.process import wall_timer


class Reporter:
    """Publishes each second, and at once when the level changes. Logs only when more than a figure has changed."""

    def __init__(
        self, node: Node, summary: Callable[[], tuple[int, str]], values: Callable[[], Mapping[str, str]]
    ) -> None:
        self._node, self._summary, self._values = node, summary, values
        self._level, self._gist, self._reported_at = WARN, "", time.monotonic()
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        wall_timer(node, 0.1, self._report)

    def say(self, message: str) -> None:
        """For long work during which no timer runs."""
        self._node.get_logger().info(message)
        self._publish(WARN, message)

    def _report(self) -> None:
        level, message = self._summary()
        if level == self._level and time.monotonic() - self._reported_at < 1:
            return
        if (gist := re.sub(r"\d+\.\d+|\d+ m\b", "", message)) != self._gist:
            self._log(level, message)
        self._gist = gist
        self._publish(level, message)

    def _publish(self, level: int, message: str) -> None:
        self._level, self._reported_at = level, time.monotonic()
        stamp_ns, name = self._node.get_clock().now().nanoseconds, self._node.get_fully_qualified_name()
        self._publisher.publish(to_diagnostics(stamp_ns, name, level, message, self._values()))

    def _log(self, level: int, message: str) -> None:
        # rclpy allows a line of source only one severity.
        if level == OK:
            self._node.get_logger().info(message)
        elif level == WARN:
            self._node.get_logger().warning(message)
        else:
            self._node.get_logger().error(message)
