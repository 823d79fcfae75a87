"""Parts of a model in 16 bits: float16 on a GPU, and bfloat16 on a CPU that has it."""

import torch
from torch import Tensor, nn

from emplan_ros.policy.model import Policy


class Autocast(nn.Module):
    """A module whose products are in `dtype`. It gives float32."""

    def __init__(self, module: nn.Module, dtype: torch.dtype) -> None:
        super().__init__()
        self.module, self.dtype = module, dtype
        for part in module.modules():
            if isinstance(part, nn.Conv2d | nn.Linear):
                part.to(dtype)

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, self.dtype, cache_enabled=False):
            y: Tensor = self.module(x)
        return y.float()


class HalfSegmenter(nn.Module):
    """`Segmenter` with its transformer's products in float16. The tokens stay float32: a few grow very large."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        segmenter = policy.segmenter()
        assert segmenter
        self.segmenter, dino = segmenter, segmenter.tokens.dino
        dino.layers = nn.ModuleList(Autocast(layer, torch.float16) for layer in dino.layers)

    def forward(self, strip: Tensor) -> Tensor:
        classes: Tensor = self.segmenter(strip)
        return classes[0]
