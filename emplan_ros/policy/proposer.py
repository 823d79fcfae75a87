"""The policy as it is deployed: batch norm folded, no map head, scores and rewards computed."""

import copy

import torch
from torch import Tensor, nn

from emplan_ros.policy.backbone import ConvUnit
from emplan_ros.policy.checkpoint import Checkpoint
from emplan_ros.policy.reward import log_scores, reward

INPUTS = ["strip", "status"]
OUTPUTS = ["poses", "scores", "rewards"]


class Proposer(nn.Module):
    """The policy's strip and status to poses [B, N, 8, 3], scores [B, N, 6] and rewards [B, N]."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        self.policy = copy.deepcopy(checkpoint.policy)
        self.weights, self.heads = checkpoint.reward_weights, checkpoint.heads
        self.eval().requires_grad_(False)

    def forward(self, strip: Tensor, status: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        output = self.policy(strip, status)
        logs = log_scores(output.logits)
        return output.poses, logs.exp(), reward(logs, self.weights, self.heads)

    def fold(self) -> "Proposer":
        for unit in [module for module in self.modules() if isinstance(module, ConvUnit)]:
            if isinstance(unit.norm, nn.BatchNorm2d):
                unit.conv, unit.norm = nn.utils.fuse_conv_bn_eval(unit.conv, unit.norm), nn.Identity()
        return self

    def example(self, batch: int = 1) -> tuple[Tensor, Tensor]:
        """Inputs of the right shapes and types."""
        config, device = self.policy.config, self.policy.anchors.device
        strip = torch.zeros(batch, *config.input_size[::-1], config.input_channels, dtype=torch.uint8, device=device)
        return strip, torch.zeros(batch, config.status_size, device=device)
