"""The `follower` node: plans and odometry in, Ackermann commands out. docs/driving.md describes it."""

import math
import time
from dataclasses import dataclass, field
from typing import Annotated, Any

import msgspec
import numpy as np
import torch
from ackermann_msgs.msg import AckermannDrive, AckermannDriveStamped
from nav_msgs.msg import Odometry as OdometryMessage
from rclpy.node import Node
from tf2_msgs.msg import TFMessage

from emplan_ros import msg
from emplan_ros.control.follower import Control, Follower, Limits
from emplan_ros.core.stamps import stamp_ns
from emplan_ros.messages.ackermann import to_ackermann
from emplan_ros.messages.factory import rclpy_message as new
from emplan_ros.messages.plans import from_plan
from emplan_ros.nodes.process import declare_settings, run, wall_timer
from emplan_ros.nodes.subscriptions import Subscriptions
from emplan_ros.sensors.calibration import Calibration
from emplan_ros.sensors.mounting import Mounting
from emplan_ros.sensors.odometry import Odometry


@dataclass(frozen=True)
class Settings:
    calibration: str = ""
    stamped: bool = True
    # CARLA's controller takes an acceleration of 1 m/s² or more as it stands, so without a sign braking speeds it up.
    signed_acceleration: bool = False
    # For a simulator in lockstep: the wall seconds to hold each command back until the plan of that moment has come.
    wait_for_plan: Annotated[float, msgspec.Meta(ge=0)] = 0.0
    limits: Limits = field(default_factory=Limits)


class FollowerNode(Node):  # type: ignore[misc]
    """One command for each odometry message, with its stamp."""

    def __init__(self, **options: Any) -> None:
        super().__init__("follower", **options)
        torch.set_num_threads(1)
        settings = declare_settings(self, Settings)
        calibration = Calibration.load(settings.calibration)
        self._follower, self._wait_s = Follower(calibration.vehicle, settings.limits), settings.wait_for_plan
        self._mounting, self._odometry = Mounting((), msgspec.structs.replace(calibration, cameras={})), Odometry()
        self._plan_frame, self._planned_ns = "", -1
        self._planner_lives = True  # as far as is known
        self._due_at = math.inf  # the wall time at which the held command goes out regardless
        self._cause = ""
        self._stamped, self._signed = settings.stamped, settings.signed_acceleration
        kind = AckermannDriveStamped if settings.stamped else AckermannDrive
        self._commands = self.create_publisher(kind, "~/output/ackermann_cmd", 1)
        subscriptions = Subscriptions(self)
        subscriptions.add(TFMessage, "/tf_static", self._mounting.transforms.add, depth=100, latched=True)
        subscriptions.add(msg.Plan, "~/input/plan", self._on_plan, depth=1)
        self._odometry.monitor.topic = subscriptions.add(
            OdometryMessage, "~/input/odometry", self._on_odometry, depth=1
        )
        wall_timer(self, 0.05, self._watch)

    def destroy_node(self) -> None:
        if self._odometry.monitor.stamp_ns is not None:
            self._publish(self._follower.brake(), self._odometry.monitor.stamp_ns, self._cause)
        super().destroy_node()

    def _on_plan(self, message: Any) -> None:
        self._planned_ns, self._planner_lives = stamp_ns(message), True
        if message.waypoints:
            self._plan_frame = message.header.frame_id
            self._follower.accept(self._planned_ns, from_plan(message).poses)
        if self._due_at < math.inf and self._planned_ns >= (self._odometry.monitor.stamp_ns or 0):
            self._command()

    def _on_odometry(self, message: Any) -> None:
        self._mounting.odometry_frame = message.child_frame_id
        topic, now_ns = self._odometry.monitor.topic, self.get_clock().now().nanoseconds
        if self._odometry.monitor.is_repeat(stamp_ns(message)) and self._odometry.monitor.fault(now_ns):
            return  # A stuck localisation repeats its last message, and `_watch` is braking.
        if self._odometry.add(topic, message, now_ns, self._mounting.odometry_from_ego()):
            self._follower.forget()
        if self._wait_s and self._planner_lives and self._planned_ns < stamp_ns(message):
            self._due_at = min(self._due_at, time.monotonic() + self._wait_s)
        else:
            self._command()

    def _watch(self) -> None:
        now_ns = self.get_clock().now().nanoseconds
        if time.monotonic() > self._due_at:
            self._planner_lives = False
            self._command()
        elif self._odometry.monitor.stamp_ns is not None and (fault := self._odometry.monitor.fault(now_ns)):
            self._publish(self._follower.brake(), now_ns, str(fault))

    def _command(self) -> None:
        odometry, follower = self._odometry, self._follower
        self._due_at, stamp, frame = math.inf, odometry.monitor.stamp_ns or 0, odometry.motion.frame_id
        if odometry.fault or not odometry.motion.samples:
            self._publish(follower.brake(), stamp, str(odometry.fault))
        elif self._plan_frame not in ("", frame):
            self._publish(follower.brake(), stamp, f"the plan is in {self._plan_frame} and the odometry in {frame}")
        else:
            car = odometry.motion.samples[-1]
            pose = np.array([car.position.real, car.position.imag, car.heading])
            cause = "" if follower.has_plan(stamp) else f"no recent plan on {self.resolve_topic_name('~/input/plan')}"
            self._publish(follower.command(stamp, pose, car.velocity.real), stamp, cause)

    def _publish(self, control: Control, stamp: int, cause: str) -> None:
        message = to_ackermann(new, stamp, control)
        if self._signed:
            message.drive.acceleration = float(control.acceleration)
        self._commands.publish(message if self._stamped else message.drive)
        if cause and not self._cause:
            self.get_logger().warning(f"braking: {cause}")
        elif self._cause and not cause:
            self.get_logger().info("following the plan")
        self._cause = cause


if __name__ == "__main__":
    run(FollowerNode)
