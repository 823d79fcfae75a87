"""ROS messages as plain objects, and a made-up world whose colour depends only on direction."""

from dataclasses import replace
from types import SimpleNamespace as Message

import cv2
import numpy as np
from transforms3d.euler import euler2quat
from transforms3d.quaternions import mat2quat

from emplan_ros.core.camera import Camera, level_rotation
from emplan_ros.core.rig import Panel, Rig

SIZE = (96, 24)
Image, CompressedImage, CameraInfo, TFMessage, Odometry = (
    type(name, (Message,), {}) for name in ("Image", "CompressedImage", "CameraInfo", "TFMessage", "Odometry")
)


def pinhole(name, yaw_degrees=0, width=64, height=48, focal=50.0, **changes):
    rotation = level_rotation(np.radians(yaw_degrees))
    camera = Camera(name, width, height, focal, focal, (width - 1) / 2, (height - 1) / 2, rotation, (1.5, 0.0, 1.6))
    return replace(camera, **changes)


CAMERAS = (pinhole("/left/image", 55), pinhole("/front/image"), pinhole("/right/image", -55))
RIG = Rig(tuple(Panel(camera, 4, 3, 56, 42) for camera in CAMERAS), road_z=0.0)
TOPICS = [camera.name for camera in CAMERAS]


def colour_of(rays):
    return 127.5 + 120 * np.sin(3 * rays + [0, 1, 2])


def photograph(camera):
    pixels = np.stack(np.meshgrid(np.arange(camera.width), np.arange(camera.height)), -1).astype(float)
    return colour_of(camera.rays(pixels)).round().astype(np.uint8)


def tiles(height, width, seed):
    """A picture that shows something, and something else for each seed."""
    colours = np.random.default_rng(seed).integers(0, 256, (8, 12, 3), np.uint8)
    return cv2.resize(colours, (width, height), interpolation=cv2.INTER_NEAREST)


def header(seconds=0.0, frame=""):
    sec, nanosec = divmod(round(seconds * 1e9), 10**9)
    return Message(stamp=Message(sec=sec, nanosec=nanosec), frame_id=frame)


def fields(values, names="xyz"):
    return Message(**dict(zip(names, map(float, values), strict=True)))


def image(samples, encoding="rgb8", seconds=0.0, frame="", padding=0, big_endian=False):
    height, width = samples.shape[:2]
    rows = samples.astype(samples.dtype.newbyteorder(">" if big_endian else "<"), "C").reshape(height, -1)
    rows = np.pad(rows.view(np.uint8), [(0, 0), (0, padding)], constant_values=255)
    layout = {"height": height, "width": width, "step": rows.shape[1], "is_bigendian": big_endian}
    return Image(header=header(seconds, frame), encoding=encoding, data=rows.tobytes(), **layout)


def compressed(bgr, suffix=".jpg", format="jpeg", seconds=0.0):
    options = [cv2.IMWRITE_JPEG_QUALITY, 98] if suffix == ".jpg" else []
    return CompressedImage(header=header(seconds), format=format, data=cv2.imencode(suffix, bgr, options)[1].tobytes())


def camera_info(camera, **changes):
    message = {
        "header": header(frame=f"{camera.name}/optical"),
        "width": camera.width,
        "height": camera.height,
        "distortion_model": "equidistant" if camera.model == "fisheye" else "plumb_bob",
        "d": camera.distortion,
        "k": camera.matrix.ravel(),
        "r": np.eye(3).ravel(),
        "p": np.pad(camera.matrix, [(0, 0), (0, 1)]).ravel(),
        "binning_x": 0,
        "binning_y": 0,
        "roi": Message(x_offset=0, y_offset=0, width=0, height=0),
    }
    return CameraInfo(**message | changes)


def transform(parent, child, position, rotation):
    pose = Message(translation=fields(position), rotation=fields(mat2quat(rotation), "wxyz"))
    return TFMessage(transforms=[Message(header=header(frame=parent), child_frame_id=child, transform=pose)])


def mount(camera, parent="base_link"):
    return transform(parent, f"{camera.name}/optical", camera.position, camera.ego_from_optical)


def odometry(seconds, position, linear, angles=(0, 0, 0), angular=(0, 0, 0), child="base_link"):
    pose = Message(position=fields(position), orientation=fields(euler2quat(*angles), "wxyz"))
    twist = Message(linear=fields(linear), angular=fields(angular))
    return Odometry(
        header=header(seconds, "map"),
        child_frame_id=child,
        pose=Message(pose=pose),
        twist=Message(twist=twist, covariance=np.zeros(36)),
    )
