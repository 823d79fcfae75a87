"""DriveMLM's multimodal tokenizer: features of several views and frames, a cloud and the status, as a few tokens."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from emplan_ros.behavior.config import BehaviorConfig
from emplan_ros.behavior.lidar import SparseTransformer
from emplan_ros.core.geometry import Array
from emplan_ros.core.percept import STATUS_SIZE
from emplan_ros.policy.config import PolicyConfig
from emplan_ros.policy.model import Glance
from emplan_ros.policy.transformer import Decoder, mlp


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
        self.basis.copy_(directions / (variances + variances.median().clamp(min=1e-8)).sqrt())

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            return (features - self.mean) @ self.basis


class Tokenizer(nn.Module):
    def __init__(self, config: BehaviorConfig, patches: int, channels: int) -> None:
        super().__init__()
        self.config, self.views, width = config, list(config.views or range(config.panels)), config.width
        sizes = PolicyConfig(width=width, attention_heads=config.heads, feedforward=2 * width)
        self.whitening = Whitening(patches, channels, config.components)
        self.patches = mlp(self.whitening.basis.shape[1], 2 * width, width)
        self.places = nn.Parameter(0.1 * torch.randn(len(self.views), patches, width))
        self.queries = nn.Parameter(0.1 * torch.randn(len(self.views), config.queries, width))
        self.glances = nn.ModuleList(Glance(width, patches, width) for _ in self.views)
        self.qformer = Decoder(sizes, config.layers)
        self.times = None if config.temporal else nn.Parameter(0.1 * torch.randn(config.frames, width))
        self.status_scale = nn.Buffer(torch.tensor([1.0] * (STATUS_SIZE - 3) + [3.0, 1.0, 30.0]))
        self.status = mlp(STATUS_SIZE, 2 * width, width)
        self.fusion = Decoder(sizes, config.fusion_layers)
        self.lidar = LidarTokenizer(config, sizes) if config.lidar else None
        self.length = config.queries * (len(self.views) * (1 if config.temporal else config.frames) + config.lidar) + 1

    def forward(self, features: Tensor, status: Tensor, clouds: Sequence[Array] | None = None) -> Tensor:
        """Whitened [B, frames, views, patches, components], oldest first, to [B, tokens, width].

        The queries read one frame after the other, so the count of tokens does not grow with the frames.
        The last token is the status's, and has read all the others.
        """
        seen = self.patches(features if self.config.views is None else features[:, :, self.views])
        queries, tokens = self.queries, []
        for time, frame in enumerate(seen.unbind(1)):
            glances = torch.stack([glance(view) for glance, view in zip(self.glances, frame.unbind(1), strict=True)], 1)
            read = self.qformer((queries + glances).flatten(0, 1), (frame + self.places).flatten(0, 1))
            read = read.unflatten(0, frame.shape[:2])
            if self.times is None:
                queries, tokens = read, [(read + self.queries).flatten(1, 2)]
            else:
                tokens.append((read + self.queries).flatten(1, 2) + self.times[time])
        if self.lidar:
            assert clouds is not None
            tokens.append(self.lidar(clouds))
        own = self.status(status / self.status_scale)[:, None]
        scene = torch.cat(tokens, 1)
        joined = torch.cat([scene + own, own + scene.mean(1, keepdim=True)], 1)
        fused: Tensor = self.fusion(joined, joined)
        return fused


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
