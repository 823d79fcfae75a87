"""The LiDAR encoder: a single-stride sparse transformer (SST), and the loss that distils the image encoder into it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emplan_ros.behavior.cloud import CELL_M, REACH_M, thin
from emplan_ros.core.geometry import Array
from emplan_ros.core.rig import Rig
from emplan_ros.policy.transformer import Attention, mlp

FREQUENCIES = 6


@dataclass(frozen=True)
class LidarConfig:
    """The defaults are SST's sizes, but for its 0.32 m pillars, which are finer than a thinned cloud."""

    pillar_m: float = CELL_M
    window: int = 12  # pillars a side
    width: int = 128
    heads: int = 8
    layers: int = 12  # every second one shifts its windows by half

    def __post_init__(self) -> None:
        if not all(size > 0 for size in vars(self).values()) or self.width % self.heads:
            raise ValueError("every size must be positive, and width a multiple of heads")


class Pillars(NamedTuple):
    tokens: Tensor  # [B, P, width], which encode where they are
    mask: Tensor  # [B, P], false for padding. Every row has a pillar: the car's own
    centres_m: Tensor  # [B, P, 2] in the ego frame


class SparseTransformer(nn.Module):
    """Only occupied pillars become tokens, each attends within its window, and nothing is downsampled."""

    def __init__(self, config: LidarConfig) -> None:
        super().__init__()
        self.config = config
        self.points = nn.Linear(3, config.width)
        self.place = nn.Linear(4 * FREQUENCIES, config.width)
        self.layers = nn.ModuleList(_Layer(config) for _ in range(config.layers))
        self.norm = nn.LayerNorm(config.width)

    def forward(self, clouds: Sequence[Array]) -> Pillars:
        """Each cloud is [N, 3] in the ego frame, and may be empty."""
        config, weight = self.config, self.place.weight
        # A point at the origin, because attention over no token at all is undefined.
        thinned = [np.vstack([np.zeros((1, 3), np.float32), thin(cloud)]) for cloud in clouds]
        points = torch.from_numpy(np.concatenate(thinned)).to(weight.device)
        sample = torch.from_numpy(np.repeat(np.arange(len(clouds)), [len(part) for part in thinned])).to(weight.device)

        place = points[:, :2] / config.pillar_m
        cells = torch.column_stack([sample, place.floor().long()])
        keys, pillar = _key(cells).unique(return_inverse=True)
        cells = cells.new_empty(len(keys), 3).index_put((pillar,), cells)
        features = self.points(torch.column_stack([place - place.floor() - 0.5, points[:, 2]]).to(weight.dtype))
        tokens = features.new_zeros(len(keys), config.width)
        tokens = tokens.scatter_reduce(0, pillar[:, None].expand_as(features), features, "amax", include_self=False)

        centres = (cells[:, 1:] + 0.5) * config.pillar_m
        angles = centres[..., None] * (torch.pi / 2 / REACH_M * 2 ** torch.arange(FREQUENCIES, device=weight.device))
        tokens = tokens + self.place(torch.cat([angles.sin(), angles.cos()], -1).flatten(1).to(weight.dtype))
        windows = [
            _Groups.of(_key(torch.column_stack([cells[:, 0], (cells[:, 1:] + shift) // config.window])))
            for shift in (0, config.window // 2)
        ]
        for index, layer in enumerate(self.layers):
            tokens = layer(tokens, windows[index % 2])
        samples = _Groups.of(cells[:, 0])
        return Pillars(samples.pad(self.norm(tokens)), samples.mask, samples.pad(centres))


class Distillation(nn.Module):
    """mean(1 - cos(LiDAR feature, stopgrad(image feature))), a view's LiDAR feature being of the pillars it faces."""

    edges: Tensor
    origins: Tensor

    def __init__(self, config: LidarConfig, channels: int, rig: Rig) -> None:
        super().__init__()
        self.head = nn.Linear(config.width, channels)
        edges = [
            panel.camera.rays(np.array([[x, panel.camera.cy] for x in (panel.left, panel.left + panel.width)]))[:, :2]
            for panel in rig.panels
        ]
        origins = [camera.position[:2] for camera in rig.cameras]
        self.register_buffer("edges", torch.tensor(np.array(edges), dtype=torch.float32), persistent=False)
        self.register_buffer("origins", torch.tensor(origins, dtype=torch.float32), persistent=False)

    def forward(self, pillars: Pillars, images: Tensor) -> Tensor:
        """`images` are [B, views, channels] features, in the order of the rig's panels."""
        x, y = (pillars.centres_m[:, None] - self.origins[:, None]).unbind(-1)
        left, right = (edge[:, :1] * y - edge[:, 1:] * x for edge in self.edges.unbind(1))
        faced = ((left <= 0) & (right >= 0) & pillars.mask[:, None]).to(pillars.tokens.dtype)  # [B, views, P]
        pooled = faced @ pillars.tokens / faced.sum(-1, keepdim=True).clamp(min=1)
        distances, seen = 1 - F.cosine_similarity(self.head(pooled), images.detach(), -1), faced.any(-1)
        return (distances * seen).sum() / seen.sum().clamp(min=1)


class _Groups(NamedTuple):
    """Where each token lies in a padded [groups, size] table."""

    slots: Tensor
    mask: Tensor

    @staticmethod
    def of(keys: Tensor) -> "_Groups":
        order = keys.argsort(stable=True)
        sizes = keys[order].unique_consecutive(return_counts=True)[1]
        mask = torch.arange(int(sizes.max()), device=keys.device) < sizes[:, None]
        return _Groups(torch.empty_like(order).index_put((order,), mask.flatten().nonzero()[:, 0]), mask)

    def pad(self, tokens: Tensor) -> Tensor:
        table = tokens.new_zeros(self.mask.numel(), tokens.shape[1]).index_copy(0, self.slots, tokens)
        return table.view(*self.mask.shape, -1)


class _Layer(nn.Module):
    def __init__(self, config: LidarConfig) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(config.width) for _ in range(2))
        self.attention = Attention(config.width, config.heads)
        self.feedforward = mlp(config.width, 2 * config.width, config.width)

    def forward(self, tokens: Tensor, windows: _Groups) -> Tensor:
        padded = windows.pad(self.norms[0](tokens))
        attended = self.attention(padded, padded, windows.mask[:, None, None])
        tokens = tokens + attended.flatten(0, 1).index_select(0, windows.slots)
        output: Tensor = tokens + self.feedforward(self.norms[1](tokens))
        return output


def _key(cells: Tensor) -> Tensor:
    """One sortable number for each [N, 3] row of sample, x and y."""
    return (cells[:, 0] * 2**16 + cells[:, 1]) * 2**16 + cells[:, 2]
