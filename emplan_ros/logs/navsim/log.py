"""One NAVSIM log: frames at 2 Hz."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from emplan_ros.core.camera import Camera
from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import Array, rotate, to_local, to_world
from emplan_ros.core.plan import WAYPOINTS
from emplan_ros.logs.navsim.pickles import load_plain
from emplan_ros.scenes.traffic import Boxes, Kind

CAMERAS = ("CAM_L0", "CAM_F0", "CAM_R0")
_IMAGE_SIZE = (1920, 1080)
_KINDS = {
    "vehicle": Kind.VEHICLE,
    "pedestrian": Kind.PEDESTRIAN,
    "bicycle": Kind.BICYCLE,
    **dict.fromkeys(("traffic_cone", "barrier", "czone_sign", "generic_object"), Kind.STATIC),
}


class Log:
    """Methods take the index of a frame. Poses and boxes are in the map's frame."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._frames = load_plain(path)
        self._boxes: dict[int, Boxes] = {}
        with self._reading():
            self.tokens = [str(frame["token"]) for frame in self._frames]
            self.poses = _finite([_pose(frame) for frame in self._frames], "an ego pose")

    def location(self, frame: int) -> str:
        with self._reading():
            return str(self._frames[frame]["map_location"])

    def route(self, frame: int) -> list[str]:
        with self._reading():
            return [str(block) for block in self._frames[frame]["roadblock_ids"]]

    def red_lanes(self, frame: int) -> list[str]:
        with self._reading():
            return [str(lane) for lane, is_red in self._frames[frame]["traffic_lights"] if is_red]

    def status(self, frame: int) -> Array:
        """float32 [8]: one-hot command, velocity, acceleration."""
        with self._reading():
            parts = [self._frames[frame][key] for key in ("driving_command", "ego_dynamic_state")]
            return _finite(np.concatenate(parts), "the ego state").reshape(8).astype(np.float32)

    def human(self, frame: int) -> Array:
        """The [8, 3] trajectory that was driven next, in the ego frame."""
        return to_local(self.poses[frame], self.poses[frame + 1 : frame + 1 + WAYPOINTS])

    def track_ids(self, frame: int) -> list[str]:
        with self._reading():
            return list(self._frames[frame]["anns"]["track_tokens"])

    def boxes(self, frame: int) -> Boxes:
        if frame not in self._boxes:
            with self._reading():
                seen, pose = self._frames[frame]["anns"], self.poses[frame]
                count = len(seen["track_tokens"])
                numbers = _finite(seen["gt_boxes"], "a box").reshape(count, 7)
                kinds = np.array([_KINDS[name].value for name in seen["gt_names"]], int).reshape(count)
                velocities = rotate(np.reshape(seen["gt_velocity_3d"], (count, 3)).astype(float), pose[2])
            self._boxes[frame] = Boxes(to_world(pose, numbers[:, [0, 1, 6]]), numbers[:, 3:5], kinds, velocities)
        return self._boxes[frame]

    def images(self, frame: int) -> list[str]:
        """Of CAMERAS, relative to the split's sensor folder."""
        with self._reading():
            return [str(self._frames[frame]["cams"][name]["data_path"]) for name in CAMERAS]

    def cameras(self, frame: int) -> list[Camera]:
        with self._reading():
            return [_camera(name, self._frames[frame]["cams"][name]) for name in CAMERAS]

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (KeyError, TypeError, ValueError, IndexError, ZeroDivisionError) as error:
            cause = f"no {error}" if isinstance(error, KeyError) else error
            raise InputError(f"{self.path} is not a whole NAVSIM log ({cause}). Download it again.") from error


def _finite(values: Any, what: str) -> Array:
    array = np.asarray(values, dtype=float)
    if not np.isfinite(array).all():
        raise ValueError(f"{what} is not finite")
    return array


def _pose(frame: dict[str, Any]) -> tuple[float, float, float]:
    norm = math.hypot(*frame["ego2global_rotation"])
    w, x, y, z = (float(part) / norm for part in frame["ego2global_rotation"])
    # The devkit's yaw: the usual formula has + x y. They differ when the car pitches and rolls.
    heading = math.atan2(2 * (w * z - x * y), 1 - 2 * (y * y + z * z))
    return frame["ego2global_translation"][0], frame["ego2global_translation"][1], heading


def _camera(name: str, logged: dict[str, Any]) -> Camera:
    (fx, _, cx), (_, fy, cy), _ = np.asarray(logged["cam_intrinsic"], float).tolist()
    keys = ("sensor2lidar_rotation", "sensor2lidar_translation", "distortion")  # the lidar's frame is the ego frame
    rotation, position, distortion = (tuple(np.ravel(logged[key]).astype(float).tolist()) for key in keys)
    return Camera(name, *_IMAGE_SIZE, fx, fy, cx, cy, rotation, position, distortion)
