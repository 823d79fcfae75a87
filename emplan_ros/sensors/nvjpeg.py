"""JPEG frames decoded and warped on the GPU, where torchvision is installed."""

import logging
import os
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from emplan_ros.sensors.picture import Picture
from emplan_ros.sensors.table import Warp

Decoder = Callable[[list[Tensor]], list[Tensor]]  # files' bytes, on the host, to uint8 [3, height, width] RGB
_ONE_AT_A_TIME = threading.Lock()
_log = logging.getLogger(__name__)
_unavailable: dict[str, str] = {}  # why, by device
_left_to_the_cpu: Counter[str] = Counter()  # this process's calls, by cause


@cache
def find_decoder(device: str) -> Decoder | None:
    """nvJPEG, if it works here. Some builds of torchvision import, but fail at their first frame."""
    try:
        from torchvision import io

        def decode(files: list[Tensor]) -> list[Tensor]:
            if torch.device(device).type == "cuda":
                # nvJPEG writes on a stream of its own, into memory that the last frame's warp may still be reading.
                torch.cuda.current_stream(device).synchronize()
            images: list[Tensor] = io.decode_jpeg(files, io.ImageReadMode.RGB, device)
            return images

        decode([io.encode_jpeg(torch.zeros(3, 64, 64, dtype=torch.uint8))])
    except (ImportError, OSError, RuntimeError, AttributeError) as error:
        missing = isinstance(error, ModuleNotFoundError)
        cause = "torchvision is not installed" if missing else f"torchvision fails ({_first_line(error)})"
        _unavailable[device] = f"nvJPEG is not in use, as {cause}: install the `vision` extra, for this torch"
        _log.warning("JPEGs are decoded on the CPU. %s.", _unavailable[device])
        return None
    return decode


def describe(device: str) -> str:
    """What decodes colour JPEGs for a CUDA device."""
    if not find_decoder(device):
        return f"libjpeg-turbo on the CPU; {_unavailable[device]}"
    causes = (f"the CPU stood in {count} times, as {cause}" for cause, count in list(_left_to_the_cpu.items()))
    return "; ".join(["nvJPEG", *causes])


def _leave_to_the_cpu(cause: str) -> list[Tensor]:
    if cause not in _left_to_the_cpu and len(_left_to_the_cpu) >= 3:
        cause = "of other errors"
    if cause not in _left_to_the_cpu:
        _log.warning("A JPEG is decoded on the CPU, as %s. The diagnostics and the summary count these.", cause)
    _left_to_the_cpu[cause] += 1
    return []


@cache
def _checkers(process: int) -> ThreadPoolExecutor:
    """One for each process, as threads do not survive a fork."""
    return ThreadPoolExecutor(3, "jpeg-check")


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:120]


class TensorWarp:
    """`Picture.sample` for a colour JPEG, in tensor operations."""

    def __init__(self, warp: Warp, decode: Decoder, device: str) -> None:
        self._warp, self._decode = warp, decode
        size = np.ceil([(part.stop - part.start) / warp.reduction for part in reversed(warp.window)])
        self._grid = torch.tensor((2 * warp.pixels[None] + 1) / size - 1, dtype=torch.float32, device=device)

    @staticmethod
    def together(jobs: Sequence[tuple["TensorWarp", Picture]]) -> list[Tensor]:
        """In one call, as a hardware decoder takes little longer for several. Nothing, if any is left to the CPU."""
        files = [bytearray(picture.data.data) for _, picture in jobs]  # torch wants memory that it may write to
        # nvJPEG passes files that are cut off or damaged. So meanwhile the CPU parses each, at its smallest size.
        checks = [_checkers(os.getpid()).submit(picture.rgb, 8) for _, picture in jobs]
        try:
            with _ONE_AT_A_TIME:
                images = jobs[0][0]._decode([torch.frombuffer(file, dtype=torch.uint8) for file in files])
                parts = [warp._sample(image) for (warp, _), image in zip(jobs, images, strict=True)]
        except RuntimeError as error:  # It takes fewer kinds of JPEG than the CPU's decoder, which also names damage.
            return _leave_to_the_cpu(f"nvJPEG failed ({_first_line(error)})")
        return _leave_to_the_cpu("a file was damaged") if any(check.exception() for check in checks) else parts

    def _sample(self, image: Tensor) -> Tensor:
        rows, columns = self._warp.window
        image = image[None, :, rows, columns].float()
        if self._warp.reduction > 1:
            image = functional.avg_pool2d(image, self._warp.reduction, ceil_mode=True)
        part = functional.grid_sample(image, self._grid, align_corners=False)
        return part[0].permute(1, 2, 0).round().to(torch.uint8)
