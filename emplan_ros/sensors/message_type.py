"""Telling ROS messages apart."""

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
