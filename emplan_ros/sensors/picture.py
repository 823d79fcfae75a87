"""A camera's picture in any encoding: checked when it arrives, decoded only when it is needed."""

import re
import struct
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import simplejpeg

from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import Array
from emplan_ros.sensors.message_type import message_type

# Channels, and the conversion to RGB. OpenCV names a Bayer pattern by its second row, ROS by its first.
_LAYOUTS = {
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    "mono": (1, cv2.COLOR_GRAY2RGB),
    "bayer_rggb": (1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr": (1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg": (1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg": (1, cv2.COLOR_BayerGB2RGB),
    "uyvy": (2, cv2.COLOR_YUV2RGB_UYVY),
    "yuyv": (2, cv2.COLOR_YUV2RGB_YUY2),
}
_ENCODINGS = {
    **{f"{layout}{8 * size}": (layout, size) for layout in _LAYOUTS if _LAYOUTS[layout][0] != 2 for size in (1, 2)},
    **dict.fromkeys(["uyvy", "yuv422"], ("uyvy", 1)),
    **dict.fromkeys(["yuyv", "yuv422_yuy2"], ("yuyv", 1)),
}
MAX_SIDE = 8192  # pixels; a small PNG or JPEG can claim gigabytes
_WHOLE = (slice(None), slice(None))


@dataclass(frozen=True, eq=False)
class Picture:
    data: Array  # [height, width, channels] samples, or the bytes of a file
    width: int
    height: int
    layout: str = "rgb"
    codec: str | None = None  # "jpeg" or "png"

    def __post_init__(self) -> None:
        require_size(self.width, self.height)

    @staticmethod
    def from_array(rgb: Array) -> "Picture":
        return Picture(rgb, rgb.shape[1], rgb.shape[0])

    @staticmethod
    def from_file_bytes(file: Any, encoding: str = "") -> "Picture":
        """A JPEG or PNG. `encoding` is what was compressed: only that tells a Bayer mosaic from a grey picture."""
        data = np.frombuffer(file, np.uint8)
        start = data[:26].tobytes()
        grey = _ENCODINGS[encoding][0] if encoding in _ENCODINGS and encoding.startswith("bayer") else "mono"
        if start.startswith(b"\x89PNG") and len(start) == 26:
            width, height, _, colour_type = struct.unpack(">IIBB", start[16:])
            return Picture(data, width, height, "bgr" if colour_type else grey, "png")
        if not start.startswith(b"\xff\xd8"):
            raise InputError("the image is neither JPEG nor PNG; publish one of those, H.264, H.265 or raw images")
        try:
            height, width, colours, _ = simplejpeg.decode_jpeg_header(data)
        except (ValueError, KeyError) as error:
            raise damaged(error) from None
        return Picture(data, width, height, grey if colours == "Gray" else "rgb", "jpeg")

    @staticmethod
    def from_message(message: Any) -> "Picture":
        """A sensor_msgs Image or CompressedImage, whose data is not copied."""
        if message_type(message) == "CompressedImage":
            # "ORIGINAL; CODEC compressed [STORED]". By default image_transport stores a mosaic as a true mono8 picture.
            original, _, how = message.format.partition(";")
            return Picture.from_file_bytes(message.data, how.partition("compressed")[2].strip() or original.strip())
        if message.encoding not in _ENCODINGS:
            raise InputError(
                f"unknown encoding {message.encoding!r}; publish rgb, bgr, rgba, bgra, mono or bayer_* in 8 or 16 "
                "bits (such as bgr8), uyvy or yuyv"
            )
        layout, size = _ENCODINGS[message.encoding]
        width, height, step, channels = message.width, message.height, message.step, _LAYOUTS[layout][0]
        if not 0 < width * channels * size <= step or not 0 < height * step == len(message.data):
            raise InputError(
                f"{len(message.data)} bytes in rows of {step} are no {width}x{height} {message.encoding} image; "
                "fix the driver's width, height, step or encoding"
            )
        dtype = f"{'>' if message.is_bigendian else '<'}u{size}"
        samples = np.ndarray((height, width, channels), dtype, message.data, strides=(step, channels * size, size))
        if size == 2 and 0 < samples[::16, ::16, :3].max() < 1 << 12:
            raise InputError(
                "its 16-bit samples are all below 4096, so it is nearly black; scale them to the full range"
            )
        return Picture(samples, width, height, layout)

    def rgb(self, reduction: int = 1) -> Array:
        """The uint8 [height, width, 3] picture, `reduction` (1, 2, 4 or 8) times smaller."""
        return self.sample(reduction, _WHOLE, None)

    def sample(self, reduction: int, window: tuple[slice, slice], maps: tuple[Array, Array] | None) -> Array:
        """RGB at the pixels that `maps` name in the rows and columns `window`, box-filtered by `reduction`.

        The window starts at multiples of 8. Colours are converted last where they can be, when few pixels are left.
        """
        channels, conversion = _LAYOUTS[self.layout]
        interleaved = channels == 2 or self.layout.startswith("bayer")
        try:
            if self.codec == "jpeg" and not interleaved:
                rows, columns = (slice((part.start or 0) // reduction, None) for part in window)
                image = self._decode_jpeg(reduction)[rows, columns]
            else:
                image = self._samples()[window]
                if image.itemsize == 2:
                    image = cv2.convertScaleAbs(image.astype(np.uint16, copy=False), alpha=1 / 257)
                if interleaved and conversion is not None:
                    image, conversion = cv2.cvtColor(image, conversion), None
                image = box_filter(image, reduction)
        except (ValueError, cv2.error) as error:
            raise damaged(error) from None
        if maps is not None:
            image = cv2.remap(image, *maps, cv2.INTER_LINEAR)
        return image if conversion is None else cv2.cvtColor(image, conversion)

    def same_as(self, other: "Picture") -> bool:
        # A sparse look settles nearly every pair without reading megabytes.
        return all(np.array_equal(self.data[::stride], other.data[::stride]) for stride in (97, 1))

    def _samples(self) -> Array:
        if self.codec == "jpeg":
            return self._decode_jpeg(1)
        if self.codec is None:
            return self.data
        colours = cv2.IMREAD_COLOR if self.layout == "bgr" else cv2.IMREAD_GRAYSCALE
        image = cv2.imdecode(self.data, colours | cv2.IMREAD_IGNORE_ORIENTATION)
        if image is None:
            raise ValueError("invalid PNG data")
        return image

    def _decode_jpeg(self, reduction: int) -> Array:
        """Unlike OpenCV, which fills a damaged JPEG with grey and carries on, this decoder raises."""
        colours = "RGB" if self.layout == "rgb" else "GRAY"
        size = {"min_width": -(-self.width // reduction), "min_height": -(-self.height // reduction)}
        try:
            return np.asarray(simplejpeg.decode_jpeg(self.data, colours, **size))
        except ValueError as error:
            if not re.search(r": \d extraneous bytes", str(error)):  # USB cameras pad whole frames like this
                raise
            return np.asarray(simplejpeg.decode_jpeg(self.data, colours, strict=False, **size))


def require_size(width: int, height: int, where: str = "") -> None:
    if max(width, height) > MAX_SIDE:
        raise InputError(f"{where}the image is {width}x{height}, over the limit of {MAX_SIDE} a side; bin or crop it")


def damaged(cause: object) -> InputError:
    reason = str(cause).strip().partition("\n")[0]
    return InputError(f"the image cannot be decoded ({reason}); check the camera's driver and its link")


def box_filter(image: Array, reduction: int) -> Array:
    """What a JPEG decoder's scaled output is. OpenCV halves three times faster than it quarters."""
    rows, columns = (-size % reduction for size in image.shape[:2])
    if rows or columns:
        image = cv2.copyMakeBorder(image, 0, rows, 0, columns, cv2.BORDER_REPLICATE)
    for _ in range(reduction.bit_length() - 1):
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return image
