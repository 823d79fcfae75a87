"""Times, headers, poses, transforms and images."""

import math
from collections.abc import Iterable

import numpy as np

from emplan_ros.core.geometry import Array
from emplan_ros.messages.factory import Factory, Message


def to_time(new: Factory, stamp_ns: int) -> Message:
    sec, nanosec = divmod(int(stamp_ns), 10**9)
    return new("builtin_interfaces/Time", sec=sec, nanosec=nanosec)


def to_duration(new: Factory, seconds: float) -> Message:
    sec, nanosec = divmod(round(seconds * 1e9), 10**9)
    return new("builtin_interfaces/Duration", sec=sec, nanosec=nanosec)


def to_header(new: Factory, stamp_ns: int, frame_id: str) -> Message:
    return new("std_msgs/Header", stamp=to_time(new, stamp_ns), frame_id=frame_id)


def to_point(new: Factory, x: float, y: float, z: float = 0.0) -> Message:
    return new("geometry_msgs/Point", x=float(x), y=float(y), z=float(z))


def to_pose(new: Factory, pose: Array, z: float = 0.0) -> Message:
    """A planar pose (x, y, heading), at height `z`."""
    x, y, heading = map(float, pose.tolist())
    # Filled in place: rclpy builds a default for each part, even where it is given one.
    message = new("geometry_msgs/Pose")
    position, orientation = message.position, message.orientation
    position.x, position.y, position.z = x, y, float(z)
    orientation.z, orientation.w = math.sin(heading / 2), math.cos(heading / 2)
    return message


def to_transform(
    new: Factory, stamp_ns: int, parent: str, child: str, xyz: Iterable[float], wxyz: Iterable[float]
) -> Message:
    translation = new("geometry_msgs/Vector3", **dict(zip("xyz", map(float, xyz), strict=True)))
    rotation = new("geometry_msgs/Quaternion", **dict(zip("wxyz", map(float, wxyz), strict=True)))
    transform = new("geometry_msgs/Transform", translation=translation, rotation=rotation)
    header = to_header(new, stamp_ns, parent)
    return new("geometry_msgs/TransformStamped", header=header, child_frame_id=child, transform=transform)


def to_tf(new: Factory, stamp_ns: int, parent: str, child: str, pose: Message) -> Message:
    """A TFMessage that puts `child` at a geometry_msgs/Pose."""
    place, turn = pose.position, pose.orientation
    xyz, wxyz = (place.x, place.y, place.z), (turn.w, turn.x, turn.y, turn.z)
    return new("tf2_msgs/TFMessage", transforms=[to_transform(new, stamp_ns, parent, child, xyz, wxyz)])


def to_path(new: Factory, stamp_ns: int, frame_id: str, poses: Array, z: float = 0.0) -> Message:
    """[N, 3] planar poses, untimed: a route."""
    header = to_header(new, stamp_ns, frame_id)
    stamped = [new("geometry_msgs/PoseStamped", header=header, pose=to_pose(new, pose, z)) for pose in poses]
    return new("nav_msgs/Path", header=header, poses=stamped)


def to_image(new: Factory, stamp_ns: int, frame_id: str, rgb: Array) -> Message:
    """A uint8 [height, width, 3] picture."""
    height, width, _ = rgb.shape
    header = to_header(new, stamp_ns, frame_id)
    data = np.ravel(rgb)
    return new(
        "sensor_msgs/Image", header=header, height=height, width=width, encoding="rgb8", step=3 * width, data=data
    )
