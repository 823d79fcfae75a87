"""JPEG frames decoded and warped on the GPU, where torchvision is installed."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from emplan_ros.sensors.picture import Picture, damaged
from emplan_ros.sensors.table import Warp

Decoder = Callable[[Tensor], Tensor]  # a file's bytes, on the host, to uint8 [3, height, width] RGB


@cache
def find_decoder(device: str) -> Decoder | None:
    """nvJPEG, if it works here. Some builds of torchvision import, but fail at their first frame."""
    try:
        from torchvision import io

        decode: Decoder = partial(io.decode_jpeg, mode=io.ImageReadMode.RGB, device=device)
        decode(io.encode_jpeg(torch.zeros(3, 64, 64, dtype=torch.uint8)))
    except (ImportError, OSError, RuntimeError, AttributeError):
        return None
    return decode


class TensorWarp:
    """`Picture.sample` for a colour JPEG, in tensor operations."""

    def __init__(self, warp: Warp, decode: Decoder, device: str) -> None:
        self._warp, self._decode = warp, decode
        size = np.ceil([(part.stop - part.start) / warp.reduction for part in reversed(warp.window)])
        self._grid = torch.tensor((2 * warp.pixels[None] + 1) / size - 1, dtype=torch.float32, device=device)

    def __call__(self, picture: Picture) -> Tensor:
        file = bytearray(picture.data.data)  # torch wants memory that it may write to
        if file.rfind(b"\xff\xd9") < file.rfind(b"\xff\xda"):
            raise damaged("the JPEG is cut off")  # which nvJPEG does not notice
        try:
            image = self._decode(torch.frombuffer(file, dtype=torch.uint8))
        except RuntimeError as error:
            raise damaged(error) from None
        rows, columns = self._warp.window
        image = image[None, :, rows, columns].float()
        if self._warp.reduction > 1:
            image = functional.avg_pool2d(image, self._warp.reduction, ceil_mode=True)
        part = functional.grid_sample(image, self._grid, align_corners=False)
        return part[0].permute(1, 2, 0).round().to(torch.uint8)
