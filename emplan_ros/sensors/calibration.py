"""The calibration file: what a vehicle's messages do not say, or say wrongly."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from emplan_ros.core.errors import InputError
from emplan_ros.core.settings import flatten, require_known, typed, unreadable
from emplan_ros.core.vehicle import MAX_SIZE_M, Vehicle
from emplan_ros.sensors.picture import MAX_SIDE

Finite = Annotated[float, msgspec.Meta(gt=-1e12, lt=1e12)]
Metres = Annotated[float, msgspec.Meta(ge=-MAX_SIZE_M, le=MAX_SIZE_M)]
Side = Annotated[int, msgspec.Meta(le=MAX_SIDE)]
Place = tuple[Metres, Metres, Metres]
LENS_FIELDS = ("width", "height", "fx", "fy", "cx", "cy")
_SIZE_FIELDS = ("width", "front", "rear", "wheelbase")
_MANUAL = "docs/sensors.md describes the calibration file."


class CameraSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Each field that is set overrides CameraInfo or TF. The lens is that of the image as it is published."""

    width: Side | None = None
    height: Side | None = None
    fx: Finite | None = None
    fy: Finite | None = None
    cx: Finite | None = None
    cy: Finite | None = None
    distortion: tuple[Finite, ...] | None = None
    model: Literal["pinhole", "fisheye"] | None = None
    rectified: bool | None = None  # by default, whether the topic's name says so
    position: Place | None = None  # in the base frame
    roll_pitch_yaw_degrees: tuple[Finite, Finite, Finite] | None = (
        None  # of the camera's body: all zero looks forward, upright
    )
    time_offset_s: Finite = 0.0  # added to each stamp

    def __post_init__(self) -> None:
        if (self.width, self.height) != (None, None) and not self.has_lens:
            raise ValueError("another size needs a whole lens: width, height, fx, fy, cx and cy")
        if self.distortion and any(self.distortion) and all(value % 1 == 0 for value in self.distortion):
            raise ValueError("distortion has only whole numbers, as when [-0.3] is written [-0,3]")

    @property
    def has_lens(self) -> bool:
        return all(getattr(self, name) is not None for name in LENS_FIELDS)


class Calibration(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    cameras: dict[str, CameraSettings] = {}  # by image topic
    base_frame: str | None = None  # x forward, z up; by default base_link, or else the odometry's child frame
    rear_axle: Place = (0.0, 0.0, 0.0)  # its centre, in the base frame
    road_z: Metres = 0.0  # in the base frame
    vehicle: Vehicle = Vehicle()

    @staticmethod
    def load(path: Path | str | None, to_drive: bool = False) -> "Calibration":
        """The defaults where no file is named. `to_drive` a vehicle, its size must be given.

        The default car's outline would hide all within 4 m of a cart's LiDAR, and its wheelbase would oversteer it.
        """
        if not path and to_drive:
            raise InputError("Driving needs the vehicle's size. Give a `calibration` file, such as config/cart.yaml.")
        if not path:
            return Calibration()
        try:
            # Unlike PyYAML, this reads 1e-3 as a number and refuses a key that comes twice.
            fields = YAML(typ="safe", pure=True).load(Path(path).expanduser())  # no shell expands `calibration:=~/...`
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}. Name a calibration file.") from None
        except (YAMLError, ValueError) as error:
            raise unreadable(str(path), error) from None
        if isinstance(fields, dict) and "camera_matrix" in fields:
            raise InputError(f"{path}: this is a camera driver's file, which it publishes as CameraInfo. {_MANUAL}")
        if isinstance(fields, dict) and isinstance(cameras := fields.get("cameras") or {}, dict):
            every = Calibration({str(name): CameraSettings() for name in cameras or ["TOPIC"]})
            require_known(fields, msgspec.to_builtins(every), str(path))
            # A fisheye whose `model` was left open would pass for a pinhole.
            if empty := next((key for key, value in flatten(cameras) if value is None), None):
                raise InputError(f"{path}: {empty} has no value. Give one, or remove the line.")
        calibration = typed(fields, Calibration, str(path), _MANUAL)
        if to_drive and (missing := [name for name in _SIZE_FIELDS if name not in fields.get("vehicle", {})]):
            raise InputError(f"{path}: to drive, give `{missing[0]}` under `vehicle`, as config/cart.yaml does.")
        return calibration
