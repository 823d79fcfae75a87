"""A camera's intrinsics, from its CameraInfo and the calibration file."""

import re
from typing import Any, NamedTuple

import numpy as np

from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import Array
from emplan_ros.sensors.calibration import LENS_FIELDS, CameraSettings
from emplan_ros.sensors.picture import require_size

_CURE = "calibrate the camera, or give its lens in the calibration file"
# Of the image's width over the focal length: from 5 degrees of view to 160, or to 290 for a fisheye.
_NARROWEST, _WIDEST = 0.09, {"pinhole": 11.0, "fisheye": 5.0}
_MOST_STRETCH = 2.5  # of one axis, as by binning
_MODELS = {
    **dict.fromkeys(["plumb_bob", "rational_polynomial"], "pinhole"),
    **dict.fromkeys(["equidistant", "fisheye", "kannala_brandt"], "fisheye"),
}


class CameraInfo(NamedTuple):
    """A sensor_msgs CameraInfo without its stamp, so that a repeat compares equal."""

    frame_id: str
    size: tuple[int, int]  # of the region of interest, before binning
    offset: tuple[int, int]
    binning: tuple[int, int]
    model: str
    d: bytes  # float64, as bytes because NaN differs from itself
    k: bytes
    r: bytes
    p: bytes

    @staticmethod
    def from_message(message: Any) -> "CameraInfo":
        roi, names = message.roi, "dkrp" if hasattr(message, "k") else "DKRP"  # ROS 1 has capitals
        return CameraInfo(
            message.header.frame_id,
            (roi.width or message.width, roi.height or message.height),
            (roi.x_offset, roi.y_offset),
            (message.binning_x or 1, message.binning_y or 1),
            message.distortion_model,
            *(np.asarray(getattr(message, name), np.float64).tobytes() for name in names),
        )


def base_topic(image_topic: str) -> str:
    """Without the name of image_transport's plugin."""
    return re.sub(r"/(compressed|ffmpeg|foxglove)$", "", image_topic)


def camera_info_topic(image_topic: str) -> str:
    """Beside the image, as in image_transport."""
    namespace, slash, _ = base_topic(image_topic).rpartition("/")
    return f"{namespace}{slash}camera_info"


def read_lens(topic: str, info: CameraInfo | None, settings: CameraSettings) -> tuple[dict[str, Any], Array]:
    """The intrinsic fields of a `Camera`, and the rotation from the image's axes to those of its TF frame."""
    lens: dict[str, Any] = {"distortion": (), "model": "pinhole"}
    rotation = np.eye(3)
    if info and not settings.has_lens:
        named_so = re.search(r"(^|[/_])rect(ified)?($|[/_])", topic)
        rectified = named_so if settings.rectified is None else settings.rectified
        matrix = np.frombuffer(info.k).reshape(3, 3)
        if rectified:
            projection, rectification = np.frombuffer(info.p).reshape(3, 4), np.frombuffer(info.r).reshape(3, 3)
            matrix = projection if projection.any() else matrix
            rotation = rectification.T if rectification.any() else rotation
        else:
            lens["distortion"] = np.frombuffer(info.d).tolist()
            lens["model"] = _MODELS.get(info.model, info.model if any(lens["distortion"]) else "pinhole")
        for axis, (size, focal, centre) in enumerate([("width", "fx", "cx"), ("height", "fy", "cy")]):
            binning = info.binning[axis]
            lens[size] = info.size[axis] // binning
            lens[focal] = float(matrix[axis, axis]) / binning
            lens[centre] = (float(matrix[axis, 2]) - info.offset[axis] + 0.5) / binning - 0.5
        uncropped = None in (settings.cx, settings.cy) and not any(info.offset) and lens["fx"] > 0
        if uncropped and not (0.1 < lens["cx"] / max(lens["width"], 1) < 0.9 and 0 < lens["cy"] < 1.2 * lens["height"]):
            raise InputError(
                f"its CameraInfo has the centre of the {lens['width']}x{lens['height']} image at ({lens['cx']:.0f}, "
                f"{lens['cy']:.0f}), as if made for another size; {_CURE}"
            )
        if not np.allclose(rotation @ rotation.T, np.eye(3), atol=0.02):
            raise InputError(f"its CameraInfo's R is no rotation; {_CURE}")
    for name in (*LENS_FIELDS, "distortion", "model"):
        if getattr(settings, name) is not None:
            lens[name] = getattr(settings, name)
    return _checked(lens), rotation


def _checked(lens: dict[str, Any]) -> dict[str, Any]:
    numbers = [*(lens[name] for name in LENS_FIELDS), *lens["distortion"]]
    if not np.isfinite(numbers).all() or min(numbers[:4]) <= 0:
        raise InputError(f"its CameraInfo has a size or focal length that is zero or not finite; {_CURE}")
    require_size(lens["width"], lens["height"], "by its calibration, ")
    count = 4 if lens["model"] == "fisheye" else 8
    if lens["model"] not in _MODELS.values() or any(lens["distortion"][count:]):
        raise InputError(
            f"a {lens['model']!r} lens with {len(lens['distortion'])} coefficients is not supported; "
            "calibrate it as plumb_bob, rational_polynomial or equidistant, or use a rectified stream"
        )
    fx, fy = lens["fx"], lens["fy"]
    if not (_NARROWEST < lens["width"] / fx < _WIDEST[lens["model"]] and max(fx / fy, fy / fx) < _MOST_STRETCH):
        size = f"{lens['width']}x{lens['height']}"
        raise InputError(f"no lens has fx = {fx:.4g} and fy = {fy:.4g} pixels at {size}; {_CURE}")
    return lens | {"distortion": tuple(lens["distortion"][:count])}
