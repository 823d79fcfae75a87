"""One NAVSIM log: frames at 2 Hz."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from emplan_ros.core.camera import Camera
from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import Array, rotate, to_local, to_world
from emplan_ros.core.plan import WAYPOINTS
from emplan_ros.logs.navsim.pickles import load_plain
from emplan_ros.scenes.traffic import Boxes, ObjectKind

CAMERAS = ("CAM_L0", "CAM_F0", "CAM_R0")
_IMAGE_SIZE = (1920, 1080)
KIND_NAMES = ("vehicle", "pedestrian", "bicycle", "traffic_cone", "barrier", "czone_sign", "generic_object")
_KINDS = dict.fromkeys(KIND_NAMES, ObjectKind.STATIC) | {kind.name.lower(): kind for kind in ObjectKind}


class Log:
    """Methods take the index of a frame. Poses and boxes are in the map's frame.

    The frames, the name and the [frames, 3] poses may be given, where the file has another form.
    """

    def __init__(self, path: Path, frames: Any = None, name: str | None = None, poses: Array | None = None) -> None:
        self.path, self.name = path, name or path.stem
        self._frames = load_plain(path) if frames is None else frames
        self._boxes: dict[int, Boxes] = {}
        with reading(self.path):
            self.tokens = [str(frame["token"]) for frame in self._frames]
            self.poses = finite([_pose(frame) for frame in self._frames], "an ego pose") if poses is None else poses

    def time_us(self, frame: int) -> int:
        with reading(self.path):
            return int(self._frames[frame]["timestamp"])

    def location(self, frame: int) -> str:
        with reading(self.path):
            return str(self._frames[frame]["map_location"])

    def route(self, frame: int) -> list[str]:
        """OpenScene writes "None" where it knew no route."""
        with reading(self.path):
            return [str(block) for block in self._frames[frame]["roadblock_ids"] if str(block) not in ("None", "")]

    def red_lanes(self, frame: int) -> list[str]:
        with reading(self.path):
            return [str(lane) for lane, is_red in self._frames[frame]["traffic_lights"] if is_red]

    def status(self, frame: int) -> Array:
        """float32 [8]: one-hot command, velocity, acceleration."""
        with reading(self.path):
            parts = [self._frames[frame][key] for key in ("driving_command", "ego_dynamic_state")]
            return finite(np.concatenate(parts), "the ego state").reshape(8).astype(np.float32)

    def human(self, frame: int) -> Array:
        """The [8, 3] trajectory that was driven next, in the ego frame."""
        return to_local(self.poses[frame], self.poses[frame + 1 : frame + 1 + WAYPOINTS])

    def track_ids(self, frame: int) -> list[str]:
        with reading(self.path):
            return list(self._frames[frame]["anns"]["track_tokens"])

    def boxes(self, frame: int) -> Boxes:
        if frame not in self._boxes:
            with reading(self.path):
                seen, pose = self._frames[frame]["anns"], self.poses[frame]
                count = len(seen["track_tokens"])
                numbers = finite(seen["gt_boxes"], "a box").reshape(count, 7)
                kinds = np.array([_KINDS[name].value for name in seen["gt_names"]], int).reshape(count)
                velocities = rotate(np.reshape(seen["gt_velocity_3d"], (count, 3)).astype(float), pose[2])
            self._boxes[frame] = Boxes(to_world(pose, numbers[:, [0, 1, 6]]), numbers[:, 3:5], kinds, velocities)
        return self._boxes[frame]

    def images(self, frame: int) -> list[str]:
        """Of CAMERAS, relative to the split's sensor folder."""
        with reading(self.path):
            return [str(self._frames[frame]["cams"][name]["data_path"]) for name in CAMERAS]

    def cameras(self, frame: int) -> list[Camera]:
        with reading(self.path):
            return [_camera(name, self._frames[frame]["cams"][name]) for name in CAMERAS]


class CurrentFrame(NamedTuple):
    """The current frame of a scene."""

    log: Log
    frame: int
    history: int = 4  # frames, this one included
    is_follow_up: bool = False

    @property
    def token(self) -> str:
        return self.log.tokens[self.frame]

    @property
    def has_route(self) -> bool:
        return bool(self.log.route(self.frame))

    @property
    def origin(self) -> Array:
        """The car's x, y and heading in the map, and the time in seconds."""
        return np.append(self.log.poses[self.frame], self.log.time_us(self.frame) / 1e6)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError, IndexError, AttributeError, ZeroDivisionError) as error:
        cause = f"no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is not a whole NAVSIM log ({cause}). Download it again.") from error


def finite(values: Any, what: str) -> Array:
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
