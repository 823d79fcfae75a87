"""The follower's output, in whichever message the vehicle takes."""

from typing import Literal

from geometry_msgs.msg import Twist, TwistStamped
from rclpy.node import Node

from emplan_ros.control.follower import Control
from emplan_ros.control.velocity import VelocityRamp
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.messages.ackermann import to_ackermann
from emplan_ros.messages.basic import to_header
from emplan_ros.messages.factory import rclpy_message as new

Interface = Literal["ackermann", "twist"]


class CommandPublisher:
    def __init__(self, node: Node, vehicle: Vehicle, interface: Interface, stamped: bool, signed: bool) -> None:
        self._stamped, self._signed = stamped, signed
        self._ramp = VelocityRamp(vehicle) if interface == "twist" else None
        if self._ramp:
            self._publisher = node.create_publisher(TwistStamped if stamped else Twist, "~/output/cmd_vel", 1)
        else:
            kind = type(new("ackermann_msgs/AckermannDriveStamped" if stamped else "ackermann_msgs/AckermannDrive"))
            self._publisher = node.create_publisher(kind, "~/output/ackermann_cmd", 1)

    def publish(self, stamp_ns: int, control: Control, speed: float | None) -> None:
        """Without the vehicle's `speed`, the command is to stop, and a Twist is zero at once."""
        if self._ramp:
            forward, turn = self._ramp.halt() if speed is None else self._ramp.step(stamp_ns, control, speed)
            twist = Twist(linear=new("geometry_msgs/Vector3", x=forward), angular=new("geometry_msgs/Vector3", z=turn))
            stamped = TwistStamped(header=to_header(new, stamp_ns, "base_link"), twist=twist)
            self._publisher.publish(stamped if self._stamped else twist)
            return
        message = to_ackermann(new, stamp_ns, control)
        if self._signed:
            message.drive.acceleration = float(control.acceleration)
        self._publisher.publish(message if self._stamped else message.drive)
