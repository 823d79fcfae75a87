"""The reward that selects a candidate, and that stage II learns."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from emplan_ros.core.plan import HEADS

QUALITY_SHARES = {"ep": 5, "ttc": 5, "comfort": 2}


@dataclass(frozen=True)
class RewardWeights:
    imitation: float = 0.1
    nc: float = 0.5
    dac: float = 0.5
    quality: float = 1.0


def log_scores(logits: Tensor) -> Tensor:
    """[..., N, 6] logits to log scores: a softmax over the candidates for imitation, a sigmoid for each rule."""
    return torch.cat([logits[..., :1].float().log_softmax(-2), -F.softplus(-logits[..., 1:].float())], -1)


def reward(logs: Tensor, weights: RewardWeights, heads: Collection[str] = HEADS, floor: float = 0.0) -> Tensor:
    """[..., N] rewards from [..., N, 6] log scores, predicted or true. Only `heads` count.

    It is a sum in log space, so that progress cannot buy back a collision. With a `floor`, each rule score S counts
    as `floor + (1 - floor) S`, which keeps a true score of 0 finite and, unlike a clamp, keeps the gradient.
    """
    log = dict(zip(HEADS, logs.unbind(-1), strict=True))
    if floor:
        log.update({head: (floor + (1 - floor) * log[head].exp()).log() for head in HEADS[1:]})
    terms = [getattr(weights, head) * log[head] for head in HEADS[:3] if head in heads]
    if shares := {head: share for head, share in QUALITY_SHARES.items() if head in heads}:
        parts = [log[head] + math.log(share / sum(shares.values())) for head, share in shares.items()]
        terms.append(weights.quality * torch.stack(parts, -1).logsumexp(-1))
    return torch.stack(terms, -1).sum(-1)
