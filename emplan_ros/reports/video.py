"""H.264 video that browsers and players open."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import cv2

from emplan_ros.core.files import atomic_path
from emplan_ros.core.geometry import Array

_TICK = Fraction(1, 1000)


@contextmanager
def video_writer(path: Path) -> Iterator[Callable[[Array, float], None]]:
    """Yield `write(picture, seconds)`, for uint8 RGB pictures of one size and the times at which they appear.

    The MP4 file exists once the block has succeeded, unless nothing was written.
    """
    # Without `file:`, FFmpeg would take a colon in the path for the end of a protocol's name.
    with atomic_path(path) as partial, av.open(f"file:{partial}", "w", format="mp4") as container:
        partial.touch()
        stream = container.add_stream("h264", options={"preset": "ultrafast", "crf": "26"})
        stream.time_base = stream.codec_context.time_base = _TICK
        stream.codec_context.thread_count = 1  # planning needs the other cores
        last_tick = -1

        def write(picture: Array, seconds: float) -> None:
            nonlocal last_tick
            height, width = (size // 2 * 2 for size in picture.shape[:2])  # chroma is subsampled by two
            if last_tick < 0:
                stream.codec_context.width, stream.codec_context.height = width, height
            planes: Array = cv2.cvtColor(picture[:height, :width], cv2.COLOR_RGB2YUV_I420)
            frame = av.VideoFrame.from_ndarray(planes, format="yuv420p")
            frame.pts = last_tick = max(last_tick + 1, round(seconds / _TICK))
            container.mux(stream.encode(frame))

        yield write
        if last_tick >= 0:
            container.mux(stream.encode())
    if last_tick < 0:
        path.unlink()
