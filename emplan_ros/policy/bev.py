"""Image features to a bird's-eye view at two scales: scene tokens, and the map that only training uses."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emplan_ros.policy.config import MAP_CLASSES, PolicyConfig
from emplan_ros.policy.transformer import Decoder


class BevEncoder(nn.Module):
    """One learned query for each cell, by rows from the car forwards and from right to left, reads the image."""

    def __init__(self, config: PolicyConfig, channels: int, rows: int, columns: int) -> None:
        super().__init__()
        cells = math.prod(config.bev_size)
        self.project = nn.Linear(channels, config.width)
        self.norm = nn.LayerNorm(config.width)
        self.image_positions = nn.Parameter(0.2 * torch.randn(rows * columns, config.width))
        self.queries = nn.Parameter(0.2 * torch.randn(cells, config.width))
        self.bias = nn.Buffer(locality_bias(config, rows, columns))
        self.decoder = Decoder(config, layers=1)

    def forward(self, patches: Tensor) -> Tensor:
        """[B, rows x columns, channels] to [B, cells, width]."""
        image = self.norm(self.project(patches)) + self.image_positions
        cells: Tensor = self.decoder(self.queries.expand(image.shape[0], -1, -1), image, self.bias[None])
        return cells


def locality_bias(config: PolicyConfig, rows: int, columns: int) -> Tensor:
    """[heads, cells, rows x columns]: each cell starts out looking near its own patch of road.

    Not in the paper: it spares training the discovery of perspective. The strip is taken as a 150 degree panorama
    from 1.8 m up, which need only be roughly true, and each head looks wider than the one before.
    """

    def centres(count: int, start: float, end: float) -> Tensor:
        return start + (end - start) * (torch.arange(count) + 0.5) / count

    x, y = torch.cartesian_prod(centres(config.bev_size[0], 0, 32), centres(config.bev_size[1], -32, 32)).T
    cells = torch.stack([-torch.atan2(torch.tensor(1.8), torch.hypot(x, y)), torch.atan2(y, x)], -1).rad2deg()
    patches = torch.cartesian_prod(centres(rows, 18.75, -18.75), centres(columns, 75, -75))
    spread = torch.logspace(math.log10(5), math.log10(50), config.attention_heads)
    return (-0.5 * (torch.cdist(cells, patches) / spread[:, None, None]) ** 2).clamp(min=-30)


class MapHead(nn.Module):
    """Each cell unfolds into a 4x8 patch of the fine BEV, which is classified."""

    PATCH = (4, 8)

    def __init__(self, config: PolicyConfig) -> None:
        super().__init__()
        self.config = config
        self.unfold = nn.Linear(config.width, math.prod(self.PATCH) * config.map_width)
        self.classify = nn.Sequential(
            nn.ReLU(),
            nn.Conv2d(config.map_width, config.map_width, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(config.map_width, MAP_CLASSES, 1),
        )

    def forward(self, cells: Tensor) -> Tensor:
        """[B, cells, width] to logits [B, classes, *map_size]."""
        patches = self.unfold(cells).unflatten(2, (*self.PATCH, -1)).unflatten(1, self.config.bev_size)
        fine = patches.transpose(2, 3).flatten(3, 4).flatten(1, 2).permute(0, 3, 1, 2)
        logits: Tensor = self.classify(fine)
        if logits.shape[2:] == self.config.map_size:
            return logits
        return F.interpolate(logits, self.config.map_size, mode="bilinear")
