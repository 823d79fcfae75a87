"""One camera's H.264 or H.265 stream, as whole pictures or none."""

import re
import statistics
from collections import deque
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import Array
from emplan_ros.sensors.h264 import FrameCounter
from emplan_ros.sensors.message_type import message_type
from emplan_ros.sensors.picture import MAX_SIDE, Picture, box_filter

if TYPE_CHECKING:
    import av

_NO_KEY = "its video has had no key frame yet; have the encoder send one each second, with its parameter sets"
_LOST = (
    "a packet of its video was lost or damaged, so there is no picture until the next key frame; publish it reliably"
)
_PERIOD_UNTIL_KNOWN_NS = 250_000_000
_PARAMETER_BYTES = 4096
_NUMBERS_REPEAT = 16  # frames, at the least
_FULL_RANGE = 2  # FFmpeg's AVCOL_RANGE_JPEG
_LUMA_SHARES = {1: (0.2126, 0.0722), 9: (0.2627, 0.0593)}  # of red and blue, by AVColorSpace: BT.709 and BT.2020
_BT601 = (0.299, 0.114)


def is_video(message: Any) -> bool:
    kind = message_type(message)
    return kind in ("FFMPEGPacket", "CompressedVideo") or (kind == "CompressedImage" and bool(_codec(message.format)))


def video_format(message: Any) -> str:
    return str(message.encoding if message_type(message) == "FFMPEGPacket" else message.format)


@dataclass(frozen=True, eq=False)
class VideoPicture(Picture):
    """`data` is the luma plane. Colours are converted last, when few pixels are left."""

    chroma: tuple[Array, ...] = ()  # blue and red, of half the width and height
    to_rgb: Array | None = None  # 3x4

    @staticmethod
    def from_frame(frame: "av.VideoFrame") -> "VideoPicture":
        if frame.format.name not in ("yuv420p", "yuvj420p"):
            frame = frame.reformat(format="yuv420p")
        luma, *chroma = (
            np.ndarray((plane.height, plane.width), np.uint8, plane, strides=(plane.line_size, 1))  # type: ignore[arg-type]
            for plane in frame.planes
        )
        to_rgb = _colour_matrix(int(frame.colorspace), frame.color_range == _FULL_RANGE)
        return VideoPicture(luma, frame.width, frame.height, chroma=tuple(chroma), to_rgb=to_rgb)

    def sample(self, reduction: int, window: tuple[slice, slice], maps: tuple[Array, Array] | None) -> Array:
        assert self.to_rgb is not None
        luma = box_filter(self.data[window], reduction)
        halved = tuple(slice((part.start or 0) // 2, part.stop and (part.stop + 1) // 2) for part in window)
        chroma = [box_filter(plane[halved], max(reduction // 2, 1)) for plane in self.chroma]
        if reduction == 1:
            chroma = [cv2.resize(plane, None, fx=2, fy=2)[: len(luma), : luma.shape[1]] for plane in chroma]
        image = cv2.merge([luma, *chroma])
        if maps is not None:
            image = cv2.remap(image, *maps, cv2.INTER_LINEAR, borderValue=(0, 128, 128))  # which is black
        return cv2.transform(image, self.to_rgb)


class VideoStream:
    """Takes every packet, in order. After a loss nothing comes out until a key frame has made the picture whole."""

    def __init__(self, description: str) -> None:
        """`description` is a message's `format` or `encoding`, such as h264, libx265 or "hevc;nv12;bgr8;bgr8"."""
        import av  # a tenth of a second, which other cameras need not pay

        if "bayer" in description or not (codec := _codec(description)):
            raise InputError(f"its video is {description!r}; publish H.264 or H.265, of a colour or grey picture")
        self.description, self._codec = description, codec
        self._whole = self._started = False  # whether the newest packet gives a picture, and whether any has
        self._decoder: Any = av.CodecContext.create(codec, "r")
        self._decoder.options = {"err_detect": "explode", "max_pixels": str(MAX_SIDE**2)}
        self._decoder.thread_type = "SLICE"  # a thread for each frame would delay the pictures
        self._counter = FrameCounter()
        self._stamp_ns: int | None = None
        self._gaps_ns: deque[int] = deque(maxlen=9)
        self._since_key = 0
        self._last = self._parameters = b""

    def decode(self, stamp_ns: int, data: bytes) -> list[tuple[int, Picture]]:
        """The pictures that a packet completes, with their stamps; a stream with B-frames holds a few back.

        Raises `InputError` for a packet that will give none.
        """
        key = self._is_key(data)
        if key is None and len(data) < _PARAMETER_BYTES:  # some encoders send them in a message of their own
            self._parameters = self._parameters[-_PARAMETER_BYTES:] + data
            if not self._started:
                raise InputError(_NO_KEY)
            return []
        if (stamp_ns, data) == (self._stamp_ns, self._last):
            return []
        self._last, data, self._parameters = data, self._parameters + data, b""
        follows = self._codec != "h264" or self._counter.follows(data)
        if not key and (not follows or self._may_have_lost_a_key(stamp_ns)):
            self._start_again()
        if self._stamp_ns is not None and stamp_ns > self._stamp_ns:
            self._gaps_ns.append(stamp_ns - self._stamp_ns)
        self._stamp_ns, self._since_key = stamp_ns, 0 if key else self._since_key + 1
        frames = self._frames(stamp_ns, data)
        if frames is None:
            self._start_again()
        elif key or frames:
            self._whole = self._started = True
        if not self._whole:
            raise InputError(_LOST if self._started else _NO_KEY)
        return [(frame.pts or 0, VideoPicture.from_frame(frame)) for frame in frames or ()]

    def _frames(self, stamp_ns: int, data: bytes) -> "list[av.VideoFrame] | None":
        """None where the decoder finds damage."""
        import av

        packet = av.Packet(data)
        packet.pts = stamp_ns
        try:
            frames: list[av.VideoFrame] = self._decoder.decode(packet)
        except av.FFmpegError:
            return None
        return None if any(frame.is_corrupt for frame in frames) else frames

    def _start_again(self) -> None:
        """With nothing to build on, FFmpeg waits for a key frame or a finished refresh. It keeps the parameters."""
        self._decoder.flush_buffers()
        self._whole = False

    def _is_key(self, data: bytes) -> bool | None:
        """By the type of the first slice; None where there is none."""
        for start in re.finditer(b"\0\0\1(.)", data, re.DOTALL):
            if self._codec == "h264" and 1 <= (kind := start[1][0] & 0x1F) <= 5:
                return kind == 5
            if self._codec == "hevc" and (kind := start[1][0] >> 1 & 0x3F) < 32:
                return kind >= 16
        return None

    def _may_have_lost_a_key(self, stamp_ns: int) -> bool:
        """Frames' numbers start again at a key frame, so they can agree by chance across a gap that held one."""
        if self._stamp_ns is None or self._decoder.has_b_frames:
            return False
        missing = round((stamp_ns - self._stamp_ns) / statistics.median(self._gaps_ns or [_PERIOD_UNTIL_KNOWN_NS])) - 1
        number = self._counter.number if self._codec == "h264" else self._since_key + 1
        if missing == 1 and not self._since_key:  # two key frames in a row are unheard of
            return False
        return missing >= _NUMBERS_REPEAT or 0 < (number or 0) <= missing


@lru_cache(maxsize=32)  # as every image's format is asked about
def _codec(description: str) -> str | None:
    """FFmpeg's name for it."""
    if re.search(r"[hx]\.?264", description, re.IGNORECASE):
        return "h264"
    return "hevc" if re.search(r"[hx]\.?265|hevc", description, re.IGNORECASE) else None


@cache
def _colour_matrix(colour_space: int, full_range: bool) -> Array:
    red, blue = _LUMA_SHARES.get(colour_space, _BT601)
    green = 1 - red - blue
    from_blue, from_red = 2 * (1 - blue), 2 * (1 - red)
    matrix = np.array([[1, 0, from_red], [1, -from_blue * blue / green, -from_red * red / green], [1, from_blue, 0]])
    if not full_range:
        matrix *= [255 / 219, 255 / 224, 255 / 224]
    return np.column_stack([matrix, -matrix @ [0 if full_range else 16, 128, 128]]).astype(np.float32)
