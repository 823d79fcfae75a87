"""A node's status, on /diagnostics and in its log."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.node import Node

from emplan_ros.core.faults import Code
from emplan_ros.core.log import logging_to
from emplan_ros.core.status import OK, WARN, Status
from emplan_ros.messages.diagnostics import to_diagnostics
from emplan_ros.nodes.process import wall_timer

START_UP_S = 15.0  # Nodes start in any order, so for this long a wait for another is logged as no more than news.


class _AsStatus(logging.Handler):
    def __init__(self, publish: Callable[[Status], None]) -> None:
        super().__init__()
        self._publish = publish

    def emit(self, record: logging.LogRecord) -> None:
        self._publish(Status(WARN, record.getMessage()))


class Reporter:
    """Publishes each second, and at once when the level changes. Logs when the state or a fault changes."""

    def __init__(self, node: Node, summary: Callable[[], Status], values: Callable[[], Mapping[str, str]]) -> None:
        self._node, self._summary, self._values = node, summary, values
        self._level, self._reported_at = WARN, time.monotonic()
        self._started_at = self._reported_at
        self._logged: object = None
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        wall_timer(node, 0.1, self._report)

    @contextmanager
    def busy(self, work: str) -> Iterator[None]:
        """For long work during which no timer runs. What the library logs meanwhile becomes the status."""
        self._node.get_logger().info(work)
        self._publish(Status(WARN, work))
        with logging_to(_AsStatus(self._publish)):
            yield

    def _report(self) -> None:
        status = self._summary()
        if status.level == self._level and time.monotonic() - self._reported_at < 1:
            return
        waiting = {fault.code for fault in status.faults} == {Code.WAITING}
        level = OK if waiting and time.monotonic() - self._started_at < START_UP_S else status.level
        if (gist := (level, status.state, [(fault.code, fault.source) for fault in status.faults])) != self._logged:
            self._log(level, str(status))
        self._logged = gist
        self._publish(status)

    def _publish(self, status: Status) -> None:
        self._level, self._reported_at = status.level, time.monotonic()
        stamp_ns, name = self._node.get_clock().now().nanoseconds, self._node.get_fully_qualified_name()
        self._publisher.publish(to_diagnostics(stamp_ns, name, status, self._values()))

    def _log(self, level: int, message: str) -> None:
        # rclpy allows a line of source only one severity.
        if level == OK:
            self._node.get_logger().info(message)
        elif level == WARN:
            self._node.get_logger().warning(message)
        else:
            self._node.get_logger().error(message)
