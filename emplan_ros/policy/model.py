"""EMPlan (arXiv 2609.38862): anchors, refined and scored by a decoder that reads a bird's-eye view."""

import hashlib
import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from emplan_ros.core.plan import HEADS, WAYPOINT_TIMES, WAYPOINTS
from emplan_ros.policy.anchors import arcs
from emplan_ros.policy.backbone import TimmBackbone, VoVNet
from emplan_ros.policy.bev import BevEncoder, MapHead
from emplan_ros.policy.config import PolicyConfig
from emplan_ros.policy.segmenter import Segmenter, SegmenterHead
from emplan_ros.policy.transformer import Decoder, mlp


class Output(NamedTuple):
    poses: Tensor  # float32 [B, N, 8, 3] in the ego frame
    logits: Tensor  # float32 [B, N, 6] in the order of HEADS
    map_logits: Tensor | None  # [B, 7, *map_size]


class TrajectoryEncoder(nn.Module):
    """[..., 8, 3] poses and their status to [B, N, width] tokens."""

    def __init__(self, config: PolicyConfig) -> None:
        super().__init__()
        self.pose_scale = nn.Buffer(torch.tensor([60.0, 25.0, math.pi]))
        self.status_scale = nn.Buffer(torch.tensor([1.0, 1, 1, 1, 5, 1, 2, 2, 5, 3][: config.status_size]))
        self.frequencies = nn.Buffer(math.pi * 2.0 ** torch.arange(config.frequencies))
        self.poses = mlp(WAYPOINTS * 3 * (1 + 2 * config.frequencies), config.width, config.width)
        self.status = mlp(config.status_size, config.width, config.width)
        self.fuse = mlp(config.width, config.width, config.width)

    def forward(self, poses: Tensor, status: Tensor) -> Tensor:
        values = (poses / self.pose_scale).flatten(-2)
        phases = (values[..., None] * self.frequencies).flatten(-2)
        encoded = self.poses(torch.cat([values, phases.sin(), phases.cos()], -1))
        joined = encoded + self.status(status / self.status_scale)[:, None]
        tokens: Tensor = joined + self.fuse(joined)
        return tokens


class Glance(nn.Module):
    """[B, patches, channels] image features to one [B, 1, width] summary. Not in the paper.

    Attention takes long to find a light of a few pixels. The maximum over the image holds it from the first step.
    """

    def __init__(self, channels: int, patches: int, width: int) -> None:
        super().__init__()
        self.squeeze = nn.Linear(channels, 8)
        self.summarise = nn.Sequential(
            nn.Linear(8 * patches + channels, 2 * width),
            nn.LayerNorm(2 * width),
            nn.ReLU(),
            nn.Linear(2 * width, width),
        )

    def forward(self, patches: Tensor) -> Tensor:
        summary: Tensor = self.summarise(torch.cat([self.squeeze(patches).flatten(1), patches.amax(1)], 1))
        return summary[:, None]


class Head(nn.Module):
    """Always float32: bfloat16 would round a waypoint beyond 32 m by up to 12 cm."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.layers = mlp(width, width, outputs)

    def forward(self, tokens: Tensor) -> Tensor:
        with torch.autocast(tokens.device.type, enabled=False):
            values: Tensor = self.layers(tokens.float())
        return values


class Policy(nn.Module):
    def __init__(self, config: PolicyConfig, anchors: Tensor | None = None) -> None:
        super().__init__()
        self.config = config
        self.anchors = nn.Buffer(arcs(config.anchors) if anchors is None else anchors.float().contiguous())
        self.backbone: TimmBackbone | VoVNet = (
            TimmBackbone(config.timm_backbone) if config.timm_backbone else VoVNet(config)
        )
        columns, rows = (math.ceil(size / self.backbone.stride) for size in config.input_size)
        self.bev = BevEncoder(config, self.backbone.channels, rows, columns)
        self.glance = Glance(self.backbone.channels, rows * columns, config.width) if config.glance else None
        self.map_head = MapHead(config)
        self.scene_positions = nn.Parameter(0.2 * torch.randn(math.prod(config.bev_size), config.width))
        self.encoder = TrajectoryEncoder(config)
        self.decoder = Decoder(config, config.decoder_layers)
        self.offset_head = Head(config.width, WAYPOINTS * 3) if config.offsets else None
        # The head's unit grows with time, as the distance between neighbouring anchors does.
        self.offset_scale = nn.Buffer(torch.tensor(WAYPOINT_TIMES[:, None] * [0.5, 0.25, 0.025], dtype=torch.float32))
        self.rescoring_encoder = TrajectoryEncoder(config) if config.rescoring_layers else None
        self.rescoring_decoder = Decoder(config, config.rescoring_layers) if config.rescoring_layers else None
        self.score_head = Head(config.width, len(HEADS))
        self.segmenter_head = SegmenterHead().requires_grad_(False) if config.segmenter else None

    def segmenter(self) -> Segmenter | None:
        """What comes before `forward`, if anything. This loads its pretrained part, which no checkpoint holds."""
        return Segmenter(self.segmenter_head, self.config.strip_size).eval() if self.segmenter_head else None

    def forward(self, strip: Tensor, status: Tensor, with_map: bool = False) -> Output:
        """`strip` is uint8 RGB [B, H, W, 3]; `status` is [B, 8], as `core.observation.status_vector` makes it.

        With `motion` or a segmenter, the earlier picture follows the present one as three more channels, and is black
        if there is none. The target point, or behind a segmenter the cruising speed, follows the status.
        """
        patches = self.backbone(strip * 0 if self.config.blind else strip).flatten(2).transpose(1, 2)
        cells, glance = self.bev(patches), 0 if self.glance is None else self.glance(patches)
        scene = cells + self.scene_positions
        tokens = self.decoder(self.encoder(self.anchors, status) + glance, scene)
        poses = self.anchors.expand(tokens.shape[0], -1, -1, -1)
        if self.offset_head is not None:
            poses = poses + self.offset_scale * self.offset_head(tokens).unflatten(-1, (WAYPOINTS, 3))
        if self.rescoring_encoder is not None and self.rescoring_decoder is not None:
            tokens = self.rescoring_decoder(self.rescoring_encoder(poses.detach(), status) + glance, scene)
        return Output(poses, self.score_head(tokens), self.map_head(cells) if with_map else None)


def digest(module: nn.Module) -> str:
    """Of the weights. It tells apart the files that have had one name, and knows a file that has moved."""
    sha256 = hashlib.sha256()
    for tensor in module.state_dict().values():
        sha256.update(tensor.numpy(force=True).tobytes())
    return sha256.hexdigest()
