"""The `follower` node: plans and odometry in, a vehicle's commands out. docs/follower.md describes it."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any

import msgspec
import numpy as np
from nav_msgs.msg import Odometry
from rclpy.node import Node
from std_msgs.msg import Bool
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage

from emplan_ros import msg
from emplan_ros.control.follower import Limits
from emplan_ros.control.interlock import Mode
from emplan_ros.control.supervisor import Supervisor
from emplan_ros.core.plan import PLAN_TIMES, Plan
from emplan_ros.core.stamps import stamp_ns
from emplan_ros.messages.plans import from_plan
from emplan_ros.nodes.process import declare_settings, is_remapped, run, wall_timer
from emplan_ros.nodes.reporter import Reporter
from emplan_ros.nodes.subscriptions import LATCHED, Subscriptions
from emplan_ros.nodes.vehicle_commands import CommandPublisher, Interface
from emplan_ros.sensors.calibration import Calibration
from emplan_ros.sensors.message_type import ODOMETRY_TYPES

WATCH_PERIOD_S = 0.05


@dataclass(frozen=True)
class FollowerSettings:
    calibration: str = ""
    interface: Interface = "ackermann"
    stamped: bool = True
    # CARLA's controller takes an acceleration of 1 m/s² or more as it stands, so without a sign braking speeds it up.
    signed_acceleration: bool = False
    auto_engage: bool = False
    simulator: bool = False  # ours, which takes only the `vehicle` of a calibration file
    # For a simulator in lockstep: the wall seconds to hold each command back until the plan of that moment has come.
    wait_for_plan: Annotated[float, msgspec.Meta(ge=0)] = 0.0
    limits: Limits = field(default_factory=Limits)


class FollowerNode(Node):  # type: ignore[misc]
    """One command for each odometry message, with its stamp, and one at once when it is told to stop."""

    def __init__(self, **options: Any) -> None:
        super().__init__("follower", **options)
        self._settings = settings = declare_settings(self, FollowerSettings)
        calibration = Calibration.load(settings.calibration, to_drive=not settings.auto_engage)
        calibration = Calibration(vehicle=calibration.vehicle) if settings.simulator else calibration
        self._supervisor = supervisor = Supervisor(calibration, settings.limits, settings.auto_engage)
        self._monitor, interlock = supervisor.odometry.monitor, supervisor.interlock
        self._planned_ns, self._planner_lives = -1, True  # as far as is known
        self._starting = True  # A live planner may have no plan for the first moment, as before a LiDAR's first sweep.
        self._due_at = math.inf  # the wall time at which the held command goes out regardless
        self._mode = interlock.mode  # at the last command
        form = settings.interface, settings.stamped, settings.signed_acceleration
        self._commands = CommandPublisher(self, calibration.vehicle, *form)
        self._engaged = self.create_publisher(Bool, "~/output/engaged", LATCHED)
        self._engaged.publish(Bool(data=self._mode != Mode.DISENGAGED))

        # In this order, since the executor serves subscriptions in theirs.
        subscriptions = Subscriptions(self)
        self._named_switches = []
        for name, switch in (("~/input/emergency_stop", interlock.button), ("~/input/override", interlock.override)):
            topic = subscriptions.add(Bool, name, self._on_switch(switch), latched=True)
            if is_remapped(self, name):
                self._named_switches.append(topic)
        subscriptions.add(TFMessage, "/tf_static", supervisor.mounting.transforms.add, depth=100, latched=True)
        supervisor.plan_topic = subscriptions.add(msg.Plan, "~/input/plan", self._on_plan)
        odometry = "~/input/odometry"
        if self.resolve_topic_name(odometry).endswith("/tf"):
            self._monitor.topic = subscriptions.add(TFMessage, odometry, self._on_odometry, depth=100)
        else:
            self._monitor.topic = subscriptions.add(Odometry, odometry, self._on_odometry, 1, False, ODOMETRY_TYPES)
        self._serve("engage", self._engage)
        self._serve("disengage", interlock.disengage)
        self._serve("emergency_stop", interlock.emergency_stop)
        self._serve("release_emergency_stop", lambda: interlock.release(supervisor.at_rest(self._now_ns())))
        Reporter(self, lambda: supervisor.status(self._now_ns()), lambda: {"mode": interlock.mode.value})
        wall_timer(self, WATCH_PERIOD_S, self._watch)

    def destroy_node(self) -> None:
        if self._monitor.stamp_ns is not None:
            self._supervisor.interlock.override(True)
            self._command()
        super().destroy_node()

    def _serve(self, name: str, action: Callable[[], str | None]) -> None:
        def answer(_: Any, response: Any) -> Any:
            refusal = action()
            self._command_if_changed()
            response.success, response.message = not refusal, refusal or str(self._supervisor.status(self._now_ns()))
            return response

        self.create_service(Trigger, f"~/{name}", answer)

    def _on_switch(self, switch: Callable[[bool], None]) -> Callable[[Any], None]:
        def receive(message: Any) -> None:
            switch(message.data)
            self._command_if_changed()

        return receive

    def _look_for_switches(self) -> None:
        self._supervisor.dead_switches = [topic for topic in self._named_switches if not self.count_publishers(topic)]

    def _engage(self) -> str | None:
        self._look_for_switches()
        return self._supervisor.interlock.engage(self._supervisor.fault(self._now_ns()))

    def _on_plan(self, message: Any) -> None:
        self._planned_ns, self._planner_lives = stamp_ns(message), True
        self._starting = False
        self._supervisor.planners = self.count_publishers(self._supervisor.plan_topic)
        self._supervisor.on_plan(_read(message))
        if self._due_at < math.inf and self._planned_ns >= (self._monitor.stamp_ns or 0):
            self._command()

    def _on_odometry(self, message: Any) -> None:
        if not self._supervisor.on_odometry(message, self._now_ns()):
            return  # A stuck localisation repeats its last message, and `_watch` will brake.
        if self._settings.wait_for_plan and self._planner_lives and self._planned_ns < (self._monitor.stamp_ns or 0):
            self._due_at = min(self._due_at, time.monotonic() + self._settings.wait_for_plan)
        else:
            self._command()

    def _watch(self) -> None:
        self._look_for_switches()
        if time.monotonic() > self._due_at:
            self._planner_lives, self._starting = self._starting, False
            self._command()
        elif self._monitor.fault(self._now_ns()) and (self._monitor.stamp_ns or self._mode == Mode.EMERGENCY):
            self._command(self._now_ns())

    def _command_if_changed(self) -> None:
        if self._supervisor.interlock.mode != self._mode:
            self._command()

    def _command(self, stamp: int | None = None) -> None:
        """Disengaging sends one last stop, for a base that keeps its last command. Lockstep needs every answer."""
        self._due_at, order = math.inf, self._supervisor.order(self._now_ns())
        before, self._mode = self._mode, self._supervisor.interlock.mode
        if before != Mode.DISENGAGED or self._mode != Mode.DISENGAGED or self._settings.wait_for_plan:
            self._commands.publish(stamp or self._monitor.stamp_ns or self._now_ns(), *order)
        if (before == Mode.DISENGAGED) != (self._mode == Mode.DISENGAGED):
            self._engaged.publish(Bool(data=self._mode != Mode.DISENGAGED))

    def _now_ns(self) -> int:
        """In lockstep, time is the odometry's stamp: /clock may be served later."""
        now_ns: int = self.get_clock().now().nanoseconds
        return max(now_ns, self._monitor.stamp_ns or 0) if self._settings.wait_for_plan else now_ns


def _read(message: Any) -> Plan | None:
    times = [each.time_from_start.sec + 1e-9 * each.time_from_start.nanosec for each in message.waypoints]
    if len(times) != len(PLAN_TIMES) or not np.allclose(times, PLAN_TIMES, atol=0.01):
        return None
    message.candidates = []  # which are only for show
    return from_plan(message)


if __name__ == "__main__":
    run(FollowerNode)
