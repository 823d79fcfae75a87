"""Telling ROS messages apart."""

from collections.abc import Callable
from typing import Any

FFMPEG_PACKET, COMPRESSED_VIDEO = "ffmpeg_image_transport_msgs/msg/FFMPEGPacket", "foxglove_msgs/msg/CompressedVideo"
CAMERA_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage", FFMPEG_PACKET, COMPRESSED_VIDEO)
ODOMETRY_TYPES = (
    "nav_msgs/msg/Odometry",
    "geometry_msgs/msg/PoseStamped",
    "geometry_msgs/msg/PoseWithCovarianceStamped",
)


def message_type(message: Any) -> str:
    """Such as "Image", for rclpy's classes and for rosbags', which are named like sensor_msgs__msg__Image."""
    return type(message).__name__.rpartition("__")[2]


def sensor_handlers(listener: Any) -> dict[str, Callable[[str, Any, int], Any]]:
    """By `message_type`, its `on_image`, `on_camera_info`, `on_odometry` or `on_pose`."""
    handlers = dict.fromkeys(CAMERA_TYPES, listener.on_image) | dict.fromkeys(ODOMETRY_TYPES, listener.on_pose)
    handlers |= {"nav_msgs/msg/Odometry": listener.on_odometry, "sensor_msgs/msg/CameraInfo": listener.on_camera_info}
    return {name.rpartition("/")[2]: handler for name, handler in handlers.items()}
