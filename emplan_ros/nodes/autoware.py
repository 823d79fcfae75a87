"""The `autoware` node: Autoware's own trajectory to the planner's route, and the planner's plans to a Trajectory."""

from dataclasses import dataclass
from typing import Any

from autoware_planning_msgs.msg import Trajectory
from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Path
from rclpy.node import Node

from emplan_ros.core.status import ERROR, OK, Status
from emplan_ros.messages.autoware import to_route, to_trajectory
from emplan_ros.messages.diagnostics import to_diagnostics
from emplan_ros.messages.factory import rclpy_message
from emplan_ros.messages.plans import from_plan
from emplan_ros.msg import Plan
from emplan_ros.nodes.process import declare_settings, run, wall_timer
from emplan_ros.nodes.subscriptions import LATCHED, Subscriptions
from emplan_ros.sensors.calibration import Calibration

# The validator warns below 5 Hz, so a slow camera's plan is repeated. Not for long: a dead planner must show.
REPEAT_S, REPEATS = 0.15, 4


@dataclass(frozen=True)
class Settings:
    calibration: str = ""


class AutowareNode(Node):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("autoware")
        self._vehicle = Calibration.load(declare_settings(self, Settings).calibration).vehicle
        self._due: list[Any] = []
        self._line: Any = None
        self._route = self.create_publisher(Path, "~/output/route", LATCHED)
        self._trajectory = self.create_publisher(Trajectory, "~/output/trajectory", 1)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._repeat = self.create_timer(REPEAT_S, self._publish)
        wall_timer(self, 1.0, self._report)
        subscriptions = Subscriptions(self)
        subscriptions.add(Trajectory, "~/input/trajectory", self._on_trajectory, depth=1)
        subscriptions.add(Plan, "~/input/plan", self._on_plan, depth=1)

    def _on_trajectory(self, message: Any) -> None:
        if message.points:  # An empty route would mean forward, with no goal. The last one ends in a stop.
            self._line = to_route(rclpy_message, message)
            self._route.publish(self._line)

    def _on_plan(self, message: Any) -> None:
        self._due = [to_trajectory(rclpy_message, from_plan(message), self._vehicle, self._line)] * (1 + REPEATS)
        self._repeat.reset()
        self._publish()

    def _publish(self) -> None:
        if self._due:
            trajectory = self._due.pop()
            if not self._objection():
                self._trajectory.publish(trajectory)

    def _objection(self) -> str:
        topic = self._trajectory.topic_name
        if self.count_publishers(topic) > 1:
            return f"another node also publishes {topic}, so ours is withheld; remap the other's output"
        return ""

    def _report(self) -> None:
        if objection := self._objection():
            self.get_logger().error(objection, throttle_duration_sec=10.0)
        stamp_ns, level = self.get_clock().now().nanoseconds, ERROR if objection else OK
        message = objection or f"plans go to {self._trajectory.topic_name}"
        self._diagnostics.publish(to_diagnostics(stamp_ns, self.get_fully_qualified_name(), Status(level, message), {}))


if __name__ == "__main__":
    run(AutowareNode)
