"""Where the cameras and the rear axle are, from whatever has been heard so far."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from transforms3d.euler import euler2mat

from emplan_ros.core.camera import Camera, level_rotation
from emplan_ros.core.errors import InputError
from emplan_ros.core.faults import Code, Fault
from emplan_ros.core.geometry import Array
from emplan_ros.core.vehicle import MAX_SIZE_M
from emplan_ros.sensors.calibration import Calibration, CameraSettings
from emplan_ros.sensors.lens import CameraInfo, base_topic, camera_info_topic, read_lens
from emplan_ros.sensors.transforms import Transforms

_SIDEWAYS = np.sin(np.radians(20))  # a stereo pair's left and right both look forward
_SAME_AXIS = np.cos(np.radians(15))
_BODY_FROM_OPTICAL = np.reshape(level_rotation(0), (3, 3))


class Mounting:
    """Joins CameraInfo, `/tf_static` and the calibration file, which may come in any order, once, or change."""

    def __init__(self, topics: Sequence[str], calibration: Calibration) -> None:
        given = {_camera_key(topic): settings for topic, settings in calibration.cameras.items()}
        if unknown := given.keys() - set(map(_camera_key, topics)):
            raise InputError(
                f"The calibration file describes /{min(unknown)}, which is none of the cameras ({', '.join(topics)}). "
                "Correct its name or remove it."
            )
        self.settings = {topic: given.get(_camera_key(topic), CameraSettings()) for topic in topics}
        self.transforms = Transforms()
        self.infos: dict[str, CameraInfo] = {}
        self.image_frames: dict[str, str] = {}  # for cameras whose CameraInfo names none
        self.odometry_frame: str | None = None  # its child frame
        self._calibration = calibration

    @property
    def base_frame(self) -> str:
        if self._calibration.base_frame:
            return self._calibration.base_frame
        if self.odometry_frame and self.transforms.lookup("base_link", self.odometry_frame) is None:
            return self.odometry_frame
        return "base_link"

    def odometry_from_ego(self) -> Array | Fault:
        """The pose of the rear axle in the odometry's child frame."""
        odometry_from_base = self._lookup("the odometry", self.odometry_frame or self.base_frame, self.base_frame)
        if isinstance(odometry_from_base, Fault):
            return odometry_from_base
        base_from_ego = np.eye(4)
        base_from_ego[:3, 3] = self._calibration.rear_axle
        return odometry_from_base @ base_from_ego

    def is_on_the_car(self, frame: str) -> bool:
        return self.transforms.root(frame) == self.transforms.root(self.base_frame)

    def road_from(self, frame: str) -> Array | None:
        """The pose of a sensor's frame in the ego frame, with z = 0 on the road. None until TF joins them."""
        mount = self.transforms.lookup(self.base_frame, frame)
        if mount is not None:
            mount[:3, 3] -= (*self._calibration.rear_axle[:2], self._calibration.road_z)
        return mount

    def cameras(self) -> list[Camera | Fault]:
        """In the order of the topics."""
        found = [self.camera(topic) for topic in self.settings]
        cameras = [each for each in found if isinstance(each, Camera)]
        for names in ([each.name for each in cameras], [self._frame(each.name) for each in cameras]):
            # One alone may be the left eye of a pair that looks right. Two on opposite sides have been swapped.
            sides = [(_named_side(name), each) for name, each in zip(names, cameras, strict=True)]
            wrong = {side: each.name for side, each in sides if side and _is_on_other_side(each, side)}
            if len(wrong) == 2:
                text = "by their names they are left and right, but they are mounted the other way round; correct "
                text += "/tf_static or the calibration file, or the topics and their frame ids"
                return [Fault(Code.CALIBRATION, f"{wrong[1]}, {wrong[-1]}", text), *found[1:]]
        return found

    def camera(self, topic: str) -> Camera | Fault:
        settings, info = self.settings[topic], self.infos.get(topic)
        if info is None and not settings.has_lens:
            cure = "publish it, or give the lens in a calibration file"
            return Fault(Code.WAITING, topic, f"waiting for its CameraInfo on {camera_info_topic(topic)}; {cure}")
        try:
            lens, frame_from_image = read_lens(topic, info, settings)
        except InputError as error:
            return Fault(Code.CALIBRATION, topic, str(error))
        frame = self._frame(topic)
        if self._is_crossed(topic):
            cause = f"its images are of {self.image_frames[topic]} and its CameraInfo of {frame}, another camera"
            return Fault(Code.CALIBRATION, topic, f"{cause}; uncross the topics")
        pose: Any = np.eye(4)
        if settings.position is None or settings.roll_pitch_yaw_degrees is None:
            if not frame:
                return Fault(Code.WAITING, topic, "waiting for an image or CameraInfo whose header has a frame_id")
            pose = self._lookup(topic, self.base_frame, frame)
            if isinstance(pose, Fault):
                return pose
        if settings.roll_pitch_yaw_degrees is not None:
            rotation = euler2mat(*np.radians(settings.roll_pitch_yaw_degrees)) @ _BODY_FROM_OPTICAL
        elif _is_optical(pose):
            rotation = pose[:3, :3]
        else:
            return Fault(
                Code.CALIBRATION,
                topic,
                f"the z axis of {frame} is vertical, so it is not an optical frame (z forward, x right, "
                "y down); name the optical frame in the header, or give roll_pitch_yaw_degrees in a calibration file",
            )
        position = np.subtract(settings.position or pose[:3, 3], self._calibration.rear_axle)
        if np.abs(position).max() > MAX_SIZE_M:
            cause = f"it is mounted {np.linalg.norm(position):.0f} m from the rear axle"
            return Fault(Code.CALIBRATION, topic, f"{cause}; give its transform in metres")
        if rotation[2, 1] > 0.5 and position[2] < self._calibration.road_z - self._calibration.rear_axle[2] - 0.5:
            cause = f"it hangs upside down under the road, so the z axis of {self.base_frame} points down"
            return Fault(Code.CALIBRATION, topic, f"{cause}; use a base frame with x forward and z up (REP 103)")
        rotation = (rotation @ frame_from_image).ravel()
        return Camera(topic, rotation=tuple(rotation.tolist()), position=tuple(position.tolist()), **lens)

    def _frame(self, topic: str) -> str:
        info = self.infos.get(topic)
        return (info and info.frame_id) or self.image_frames.get(topic, "")

    def _is_crossed(self, topic: str) -> bool:
        """Many drivers name the camera's body in the image, and its optical frame in the CameraInfo. That is fine."""
        own, claimed = self._frame(topic).lstrip("/"), self.image_frames.get(topic, "").lstrip("/")
        if claimed in ("", own):
            return False
        first, second = (self.transforms.lookup(self.base_frame, frame) for frame in (own, claimed))
        if first is None or second is None:
            return any(info.frame_id.lstrip("/") == claimed for info in self.infos.values())
        return _is_optical(first) and _is_optical(second) and bool(first[:3, 2] @ second[:3, 2] < _SAME_AXIS)

    def _lookup(self, subject: str, target: str, source: str) -> Array | Fault:
        matrix = self.transforms.lookup(target, source)
        if matrix is None:
            cure = "publish it on /tf_static, or use a calibration file"
            return Fault(Code.WAITING, subject, f"waiting for a transform between {target} and {source}; {cure}")
        return matrix


def alike(first: Camera | Fault, second: Camera | Fault) -> bool:
    """Whether a new table would be the same: a camera that calibrates itself reports tiny changes with each frame."""
    if isinstance(first, Fault) or isinstance(second, Fault):
        return first == second
    shapes = [(each.width, each.height, each.model, len(each.distortion)) for each in (first, second)]
    numbers = [
        [*(each.matrix / first.fx).flat, *each.distortion, *each.rotation, *each.position] for each in (first, second)
    ]
    return shapes[0] == shapes[1] and np.allclose(numbers[0], numbers[1], rtol=0, atol=1e-3)


def _is_optical(base_from_frame: Array) -> bool:
    return bool(-0.98 < base_from_frame[2, 2] < 0.7)


def _named_side(name: str) -> int:
    """1 for left, -1 for right, and 0 for neither or both."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return ("left" in words) - ("right" in words)


def _is_on_other_side(camera: Camera, side: int) -> bool:
    """Cameras that cross their views are each mounted on the side that they are named for."""
    return bool(side * camera.ego_from_optical[1, 2] < -_SIDEWAYS and side * camera.position[1] < 0.05)


def _camera_key(topic: str) -> str:
    return base_topic(topic).lstrip("/")
