"""A follower's command as ackermann_msgs/AckermannDriveStamped, and back."""

import math

from emplan_ros.control.follower import Control
from emplan_ros.messages.basic import to_header
from emplan_ros.messages.factory import Factory, Message


def to_ackermann(new: Factory, stamp_ns: int, control: Control) -> Message:
    """The message's acceleration has no sign: it is the rate at which to approach its speed."""
    steering_angle, speed, acceleration = map(float, control)
    drive = new(
        "ackermann_msgs/AckermannDrive", steering_angle=steering_angle, speed=speed, acceleration=abs(acceleration)
    )
    return new("ackermann_msgs/AckermannDriveStamped", header=to_header(new, stamp_ns, "base_link"), drive=drive)


def from_ackermann(message: Message, speed: float) -> Control:
    """For a car now at `speed`. An acceleration of zero leaves the rate open, and the gap is closed in a second."""
    drive = message.drive
    gap = drive.speed - speed
    return Control(
        drive.steering_angle, drive.speed, math.copysign(drive.acceleration or gap, gap if drive.speed else -1)
    )
