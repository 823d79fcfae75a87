"""The `autoware` node: Autoware's own trajectory to the planner's route, and the planner's plans to a Trajectory."""

import math
from dataclasses import dataclass
from typing import Any

from autoware_planning_msgs.msg import Trajectory
from nav_msgs.msg import Path
from rclpy.node import Node

from emplan_ros.control.speed_caps import HARDEST_BRAKING, LimitRamp, Reference
from emplan_ros.core.faults import Code, Fault
from emplan_ros.core.pace import COMFORTABLE_BRAKING
from emplan_ros.core.stamps import SECOND
from emplan_ros.core.status import ERROR, OK, Status
from emplan_ros.messages.autoware import to_reference, to_route, to_trajectory
from emplan_ros.messages.factory import rclpy_message
from emplan_ros.messages.plans import from_plan
from emplan_ros.msg import Plan
from emplan_ros.nodes.process import declare_settings, run
from emplan_ros.nodes.reporter import Reporter
from emplan_ros.nodes.subscriptions import LATCHED, Subscriptions
from emplan_ros.sensors.calibration import Calibration

try:
    from autoware_internal_planning_msgs.msg import VelocityLimit
except ImportError:  # Autoware before 2025
    from tier4_planning_msgs.msg import VelocityLimit

# The validator warns below 5 Hz, so a slow camera's plan is repeated. Not for long: a dead planner must show.
REPEAT_S, REPEATS = 0.15, 4
REFERENCE_LASTS_NS = SECOND
LIMIT_TYPES = ("autoware_internal_planning_msgs/msg/VelocityLimit", "tier4_planning_msgs/msg/VelocityLimit")


@dataclass(frozen=True)
class AutowareSettings:
    calibration: str = ""


class AutowareNode(Node):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("autoware")
        self._vehicle = Calibration.load(declare_settings(self, AutowareSettings).calibration).vehicle
        self._due: list[Any] = []
        self._line: Any = None
        self._reference: Reference | None = None
        self._reference_ns, self._plan_frame = 0, ""  # when the reference came, and the frame that it must be in
        self._speed_limit, self._braking, self._ramp = math.inf, COMFORTABLE_BRAKING, LimitRamp()
        self._route = self.create_publisher(Path, "~/output/route", LATCHED)
        self._trajectory = self.create_publisher(Trajectory, "~/output/trajectory", 1)
        self._repeat = self.create_timer(REPEAT_S, self._publish)
        Reporter(self, self._status, lambda: {"speed_limit_mps": str(self._speed_limit)})
        subscriptions = Subscriptions(self)
        subscriptions.add(VelocityLimit, "~/input/velocity_limit", self._on_limit, 1, True, LIMIT_TYPES)
        self._reference_topic = subscriptions.add(Trajectory, "~/input/trajectory", self._on_trajectory, depth=1)
        subscriptions.add(Plan, "~/input/plan", self._on_plan, depth=1)

    def _on_limit(self, message: Any) -> None:
        self._speed_limit = message.max_velocity if message.max_velocity > 0 else 0.0  # NaN stops too
        asked = -message.constraints.min_acceleration if message.use_constraints else 0
        self._braking = min(asked, HARDEST_BRAKING) if asked > 0 else COMFORTABLE_BRAKING

    def _on_trajectory(self, message: Any) -> None:
        """An empty one replaces nothing, so the last one's stops hold while it goes stale."""
        if reference := to_reference(message):
            self._reference, self._reference_ns = reference, self.get_clock().now().nanoseconds
            self._line = to_route(rclpy_message, message)
            self._route.publish(self._line)

    def _on_plan(self, message: Any) -> None:
        plan = from_plan(message)
        self._plan_frame = plan.ego.frame_id
        limit = self._ramp.limit(plan, 0.0 if self._reference_fault() else self._speed_limit, self._braking)
        reference = self._reference if self._line and self._line.header.frame_id == self._plan_frame else None
        self._due = [to_trajectory(rclpy_message, plan, self._vehicle, self._line, reference, limit)] * (1 + REPEATS)
        self._repeat.reset()
        self._publish()

    def _publish(self) -> None:
        if self._due:
            trajectory = self._due.pop()
            if not self._rival():
                self._trajectory.publish(trajectory)

    def _reference_fault(self) -> Fault | None:
        topic = self._reference_topic
        if self._line is None:
            return Fault(Code.WAITING, topic, "waiting for Autoware's trajectory; set a goal")
        if abs(self.get_clock().now().nanoseconds - self._reference_ns) > REFERENCE_LASTS_NS:
            return Fault(Code.STALE, topic, "stale, so its stops are not known; check Autoware's planning")
        if self._plan_frame not in ("", frame := self._line.header.frame_id):
            return Fault(Code.BAD_GUIDANCE, topic, f"it is in {frame} and the odometry in {self._plan_frame}")
        return None

    def _rival(self) -> Fault | None:
        if self.count_publishers(topic := self._trajectory.topic_name) > 1:
            return Fault(Code.RIVAL, topic, "another node also publishes it, so ours is withheld; remap the other")
        return None

    def _status(self) -> Status:
        if fault := self._rival() or self._reference_fault():
            return Status(ERROR, "stopping" if fault.code != Code.RIVAL else "silent", (fault,))
        return Status(OK, f"plans go to {self._trajectory.topic_name}")


if __name__ == "__main__":
    run(AutowareNode)
