"""Small bags of made-up drives."""

import cv2
import numpy as np
from transforms3d.quaternions import mat2quat

from emplan_ros.core.camera import level_rotation
from emplan_ros.logs.bags.types import typestore
from emplan_ros.logs.bags.writer import BagWriter
from emplan_ros.messages.basic import to_header, to_image, to_pose
from emplan_ros.messages.factory import bag_factory
from test.sensors.messages import tiles

new = bag_factory(typestore())
START_NS = 1_700_000_000 * 10**9
ORIGIN = np.array([600_000.0, 4_000_000.0])  # UTM-sized
YAWS = {"left": 55, "front": 0, "right": -55}
FRONT = "/front/image"


def straight(speed=5.0, acceleration=0.0):
    """A motion: from seconds to x, y, heading, speed and yaw rate."""
    return lambda t: (speed * t + acceleration * t**2 / 2, 0, 0, speed + acceleration * t, 0)


def circle(speed=5.0, radius=30.0):
    rate = speed / radius
    return lambda t: (radius * np.sin(rate * t), radius * (1 - np.cos(rate * t)), rate * t, speed, rate)


def drive(seconds=6.0, motion=None, rate_hz=2, yaws=YAWS, size=(64, 40), jpeg=False, start_ns=START_NS):
    """(topic, time, message) in order, with odometry at 20 Hz and different tiles in every frame."""
    motion, (width, height), random = motion or straight(), size, np.random.default_rng(0)
    yield "/tf_static", start_ns, new("tf2_msgs/TFMessage", transforms=[_mount(*each) for each in yaws.items()])
    for tick in range(round(seconds * 20) + 1):
        stamp_ns = start_ns + tick * 50_000_000
        yield "/odom", stamp_ns, _odometry(stamp_ns, *motion(tick / 20))
        for name in yaws if tick % (20 // rate_hz) == 0 else ():
            header, focal = to_header(new, stamp_ns, name), 0.7 * width
            k = [focal, 0, width / 2, 0, focal, height / 2, 0, 0, 1]
            info = new("sensor_msgs/CameraInfo", header=header, width=width, height=height, k=k)
            yield f"/{name}/camera_info", stamp_ns, info
            rgb = tiles(height, width, random)
            if jpeg:
                image = new("sensor_msgs/CompressedImage", header=header, data=cv2.imencode(".jpg", rgb)[1])
                yield f"/{name}/image/compressed", stamp_ns, image
            else:
                yield f"/{name}/image", stamp_ns, to_image(new, stamp_ns, name, rgb)


def write_bag(folder, messages):
    with BagWriter(folder) as bag:
        for topic, arrival_ns, message in messages:
            bag.write(topic, arrival_ns, message)
    return folder


def _mount(name, yaw_degrees):
    w, x, y, z = mat2quat(np.reshape(level_rotation(np.radians(yaw_degrees)), (3, 3)))
    place = new("geometry_msgs/Vector3", x=1.6, z=1.8)
    pose = new(
        "geometry_msgs/Transform", translation=place, rotation=new("geometry_msgs/Quaternion", x=x, y=y, z=z, w=w)
    )
    return new(
        "geometry_msgs/TransformStamped", header=to_header(new, 0, "base_link"), child_frame_id=name, transform=pose
    )


def _odometry(stamp_ns, x, y, heading, speed, yaw_rate):
    message = new("nav_msgs/Odometry", header=to_header(new, stamp_ns, "map"), child_frame_id="base_link")
    message.pose.pose = to_pose(new, np.array([ORIGIN[0] + x, ORIGIN[1] + y, heading]))
    message.twist.twist.linear.x, message.twist.twist.angular.z = speed, yaw_rate
    return message
