"""Time, in whole nanoseconds."""

from typing import Any

SECOND = 10**9


def stamp_ns(message: Any) -> int:
    """Of a ROS message with a header, or with a `timestamp` as Foxglove's have."""
    stamp = message.header.stamp if hasattr(message, "header") else message.timestamp
    return int(stamp.sec) * SECOND + int(stamp.nanosec)
