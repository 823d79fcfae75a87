"""VoVNet's wide stages as matrix products, for ONNX Runtime on a CPU, which has only direct convolutions.

Winograd's F(4x4, 3x3) makes 16 pixels with 36 multiplications in place of 144.
"""

import math
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor, nn
from torch.nn import functional as F

from emplan_ros.core.geometry import Array
from emplan_ros.policy.backbone import VoVNet
from emplan_ros.policy.model import Policy

# With fewer channels the transforms cost what the products save; with fewer pixels, reading the larger weights does.
MIN_CHANNELS, MIN_PIXELS = 128, 1024


def wide_stages(policy: Policy) -> list[int]:
    """Those of a VoVNet that gain."""
    config = policy.config
    pixels = math.prod(config.input_size) / math.prod(config.stem_strides) ** 2
    widths = enumerate(() if config.timm_backbone else config.stage_inner_widths)
    return [index for index, channels in widths if channels >= MIN_CHANNELS and pixels / 4**index >= MIN_PIXELS]


def use_winograd(policy: Policy) -> None:
    """Replace the stages that gain. The policy has its batch norm folded, and then takes one strip at a time."""
    if isinstance(backbone := policy.backbone, VoVNet):
        for index in wide_stages(policy):
            backbone.stages[index] = WinogradStage(backbone.stages[index])


class WinogradStage(nn.Module):
    """What a sequence of `Block` computes, on [H, W, C] throughout."""

    def __init__(self, blocks: Any) -> None:
        super().__init__()
        self.blocks = blocks
        for block in blocks:
            block.chain = nn.ModuleList(Convolution(unit.conv) for unit in block.chain)

    def forward(self, features: Tensor) -> Tensor:
        x = features[0].permute(1, 2, 0)
        for block in self.blocks:
            parts, mix, gate = [x], block.mix.conv, block.gate
            for convolution in block.chain:
                parts.append(convolution(parts[-1]))
            y = F.linear(torch.cat(parts, -1), mix.weight.flatten(1), mix.bias).relu()
            y = y * F.hardsigmoid(F.linear(y.mean((0, 1)), gate.weight.flatten(1), gate.bias))
            x = y + x if block.residual else y
        return x.permute(2, 0, 1)[None]


class Convolution(nn.Module):
    """A padded 3x3 convolution of an [H, W, C] image, and its ReLU."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        assert conv.bias is not None
        self.taps = nn.Buffer(conv.weight.detach().permute(2, 3, 1, 0).reshape(9, -1).contiguous())
        self.bias = nn.Buffer(conv.bias.detach())

    def forward(self, image: Tensor) -> Tensor:
        height, width, channels = map(int, image.shape)
        rows, columns = math.ceil(height / 4), math.ceil(width / 4)
        padded = F.pad(image, (0, 0, 1, 4 * columns - width + 1, 1, 4 * rows - height + 1))
        places = np.arange((4 * rows + 2) * (4 * columns + 2)).reshape(4 * rows + 2, -1)
        windows = sliding_window_view(places, (6, 6))[::4, ::4].reshape(-1, 36).T
        tiles = padded.reshape(-1, channels).index_select(0, torch.tensor(windows.ravel())).reshape(36, -1)
        # ONNX Runtime works this out once, as it loads. Done here, it would double the file.
        weights = (_FROM_TAPS @ self.taps).reshape(36, channels, -1)
        products = (_FROM_TILES @ tiles).reshape(36, -1, channels) @ weights
        pixels = torch.addmm(self.bias.repeat(rows * columns), _TO_PIXELS, products.reshape(36, -1)).relu()
        pixels = pixels.reshape(4, 4, rows, columns, -1).permute(2, 0, 3, 1, 4).reshape(4 * rows, 4 * columns, -1)
        return pixels[:height, :width] if height % 4 or width % 4 else pixels  # a slice is a copy there


def _values(terms: int) -> Array:
    """[6, terms]: from a polynomial's coefficients to its values at five points and at infinity."""
    return np.vstack([np.vander([0, 1, -1, 2, -2], terms, increasing=True), np.eye(terms)[-1]])


# Each is the transform of one axis, applied to both.
_FROM_TAPS, _FROM_TILES, _TO_PIXELS = (
    torch.tensor(np.kron(matrix, matrix), dtype=torch.float32)
    for matrix in (_values(3), np.linalg.inv(_values(6)).T, _values(4).T)
)
