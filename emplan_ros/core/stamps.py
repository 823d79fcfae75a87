"""Time, in whole nanoseconds."""

from typing import Any

SECOND = 10**9


def stamp_ns(message: Any) -> int:
    """Of a ROS message with a header."""
    stamp = message.header.stamp
    return int(stamp.sec) * SECOND + int(stamp.nanosec)
