"""DriveMLM's multimodal tokenizer: features of several views and frames, a cloud and the status, as a few tokens."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emplan_ros.behavior.config import BehaviorConfig
from emplan_ros.behavior.lidar import SparseTransformer
from emplan_ros.behavior.measurements import measurement_size
from emplan_ros.core.geometry import Array
from emplan_ros.core.percept import STATUS_SIZE
from emplan_ros.policy.config import PolicyConfig
from emplan_ros.policy.transformer import Decoder, mlp

_CARRIED = 0.3  # so that what the queries bring from the frame before does not drown the present one


def views_of(strips: Sequence[Array], config: BehaviorConfig) -> Array:
    """Uint8 [frames, views, H, W, 3], of the frames that are read."""
    return np.array([np.hsplit(strip, config.panels) for strip in strips[-(config.frames_read or 0) :]])


class Stem(nn.Module):
    """Three convolutions in place of a frozen encoder, whose first block alone costs as much as training these."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(3, 32, 4, 4), nn.ReLU(), nn.Conv2d(32, 32, 3, 2, 1), nn.ReLU(), nn.Conv2d(32, width, 3, 2, 1)
        )
        for layer in self.layers:
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight)

    def forward(self, views: Tensor) -> Tensor:
        """Uint8 [..., H, W, 3] to [..., patches, width]."""
        device = views.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else torch.float32
        pixels = views.flatten(0, -4).to(dtype).sub_(128).mul_(1 / 64).permute(0, 3, 1, 2)
        patches: Tensor = self.layers(pixels).permute(0, 2, 3, 1).flatten(1, 2)
        return patches.reshape(*views.shape[:-3], *patches.shape[1:])


class Whitening(nn.Module):
    """The principal components of patch features, each of about unit variance. Fitted once, and never trained.

    A light is a few pixels of a patch. Unwhitened, it is lost beside the patch's place and brightness.
    """

    def __init__(self, patches: int, channels: int, components: int) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.zeros(patches, channels))
        self.basis = nn.Buffer(torch.zeros(channels, min(components, channels)))

    def fit(self, features: Tensor) -> None:
        """To [views, patches, channels] features of any number of views."""
        self.mean.copy_(features.mean(0))
        variances, directions = torch.linalg.eigh(torch.cov((features - self.mean).flatten(0, 1).T))
        variances, directions = (each.flip(-1)[..., : self.basis.shape[1]] for each in (variances, directions))
        self.basis.copy_(directions / (variances + variances[-1].clamp(min=1e-8) / 2).sqrt())

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            return (features - self.mean) @ self.basis


class Tokenizer(nn.Module):
    def __init__(self, config: BehaviorConfig, patches: int = 0, channels: int = 0) -> None:
        """The two sizes are those of a view from the frozen encoder, if there is one."""
        super().__init__()
        self.config, self.views, width = config, list(config.views or range(config.panels)), config.width
        sizes = PolicyConfig(width=width, attention_heads=config.heads, feedforward=2 * width)
        groups = len(self.views) * (1 if config.temporal else config.frames_read or config.frames) + config.lidar
        self.patches: nn.Module
        if config.encoder:
            self.whitening = Whitening(patches, channels, config.components)
            self.patches = mlp(self.whitening.basis.shape[1], width, width)
        else:
            view = config.strip_size[0] // config.panels, config.strip_size[1]
            self.patches, patches = Stem(width), math.prod(math.ceil(side // 4 / 4) for side in view)
        self.placed = mlp(width, width, width)
        self.places = nn.Parameter(0.3 * torch.randn(len(self.views), patches, width))
        self.glance = nn.Linear(2 * width, width)
        self.queries = nn.Parameter(0.1 * torch.randn(config.queries, width))
        self.qformer = Decoder(sizes, config.layers)
        self.lidar = LidarTokenizer(config, sizes) if config.lidar else None
        if config.view_tokens:
            self.widen = nn.Linear(width, config.token_width)
            self.sources = nn.Parameter(torch.zeros(groups, 1, config.token_width))
        self.fusion = Fusion(groups * width, config)

    def forward(self, features: Tensor, status: Tensor, measured: Tensor, clouds: Sequence[Array] | None) -> Tensor:
        """[B, frames, views, ...] whitened features or pixels, oldest first, to [B, tokens, token_width].

        The queries read one frame after the other, so the count of tokens does not grow with the frames.
        The last token is of the status, the measurements and all the others.
        """
        seen = self.patches(features if self.config.views is None else features[:, :, self.views])
        queries, groups = self.queries, list[Tensor]()
        for frame in self.placed(seen + self.places).unbind(1):
            # Attention takes long to find a light of a few pixels. The maximum holds it from the first step.
            glance = self.glance(torch.cat([frame.amax(2), frame.mean(2)], -1))[:, :, None]
            read = self.qformer((queries + glance).flatten(0, 1), frame.flatten(0, 1)).unflatten(0, frame.shape[:2])
            if self.config.temporal:
                queries, groups = _CARRIED * read, []
            groups.append(read)
        if self.lidar:
            assert clouds is not None
            groups.append(self.lidar(clouds)[:, None])
        scene = torch.cat(groups, 1)
        fused: Tensor = self.fusion(scene.mean(2).flatten(1), status, measured)[:, None]
        if not self.config.view_tokens:
            return fused
        return torch.cat([(self.widen(scene) + self.sources).flatten(1, 2), fused], 1)


class Fusion(nn.Module):
    """Each layer gets the status anew, since most rules compare something seen with the speed."""

    def __init__(self, inputs: int, config: BehaviorConfig) -> None:
        super().__init__()
        width = config.token_width
        self.status_scale = nn.Buffer(torch.tensor([1.0] * (STATUS_SIZE - 3) + [3.0, 1.0, 30.0]))
        self.scene = nn.Linear(inputs, width)
        self.dropout, size = nn.Dropout(config.dropout), measurement_size(config)
        self.measured = mlp(size + STATUS_SIZE, width, width) if size else None
        self.layers = nn.ModuleList(mlp(width + STATUS_SIZE, width, width) for _ in range(config.fusion_layers))

    def forward(self, scene: Tensor, status: Tensor, measured: Tensor) -> Tensor:
        token, status = self.scene(self.dropout(scene)), status / self.status_scale
        if self.measured:
            token = token + self._through(self.measured, measured, status)
        for layer in self.layers:
            token = token + self._through(layer, F.layer_norm(token, token.shape[1:]), status)
        return F.layer_norm(token, token.shape[1:])

    def _through(self, layer: Any, *inputs: Tensor) -> Tensor:
        first, activation, second = layer
        output: Tensor = second(self.dropout(activation(first(torch.cat(inputs, 1)))))
        return output


class LidarTokenizer(nn.Module):
    """The sparse transformer, and a QFormer of its own."""

    def __init__(self, config: BehaviorConfig, sizes: PolicyConfig) -> None:
        super().__init__()
        self.encoder = SparseTransformer(config.sparse_transformer)
        self.widen = nn.Linear(config.sparse_transformer.width, config.width)
        self.queries = nn.Parameter(0.1 * torch.randn(config.queries, config.width))
        self.qformer = Decoder(sizes, config.layers)

    def forward(self, clouds: Sequence[Array]) -> Tensor:
        pillars = self.encoder(clouds)
        queries = self.queries.expand(len(clouds), -1, -1)
        tokens: Tensor = self.qformer(queries, self.widen(pillars.tokens), pillars.mask[:, None, None])
        return tokens
