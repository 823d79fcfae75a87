"""Telling ROS messages apart."""

from typing import Any


def message_type(message: Any) -> str:
    """Such as "Image", for rclpy's classes and for rosbags', which are named like sensor_msgs__msg__Image."""
    return type(message).__name__.rpartition("__")[2]
