"""The losses of both stages. Each gives one value a scene, so a batch's loss is their mean however it is divided."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from emplan_ros.core.geometry import wrap
from emplan_ros.training.recipe import Kto

GOOD_PDMS = 0.9


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Over the last axis; 0 where the mask is empty."""
    return (values * mask).sum(-1) / mask.sum(-1).clamp(min=1)


def distances(poses: Tensor, expert: Tensor, known: Tensor) -> Tensor:
    """[B, N] mean metres from [B, N, 8, 3] or [N, 8, 3] poses to the [B, 8] known waypoints of the [B, 8, 3] expert."""
    x, y = (poses[..., axis] - expert[:, None, :, axis] for axis in range(2))
    return masked_mean(torch.hypot(x, y), known[:, None])


def map_loss(logits: Tensor, classes: Tensor, people: float = 1.0) -> Tensor:
    """Focal loss, gamma 2, of [B, C, H, W] logits against [B, H, W] classes. People, the last class, have a weight."""
    log_p = logits.float().log_softmax(1).gather(1, classes[:, None].long())
    weights = torch.where(classes[:, None] == logits.shape[1] - 1, people, 1.0)
    return (-weights * (1 - log_p.exp()) ** 2 * log_p).mean((1, 2, 3))


def trajectory_loss(
    poses: Tensor, anchors: Tensor, expert: Tensor, known: Tensor, winners: int = 1, heading_m: float = 1.0
) -> Tensor:
    """Winner takes all: L1 on the candidates whose anchors are nearest the expert."""
    nearest = distances(anchors, expert, known).topk(winners, largest=False).indices
    return masked_mean(_l1(_take(poses, nearest), expert[:, None], heading_m).mean(1), known)


def high_scoring_loss(poses: Tensor, pdms: Tensor, known: Tensor, count: int) -> Tensor:
    """L1 that pulls towards each of the best candidates, if it is good, the nearest labelled one that is not."""
    best_pdms, best = pdms.topk(count)
    targets, poor = _take(poses, best).detach(), known & (pdms < GOOD_PDMS)
    gaps = (poses.detach()[:, None, ..., :2] - targets[:, :, None, :, :2]).norm(dim=-1).mean(-1)
    pupils = _take(poses, gaps.masked_fill(~poor[:, None], math.inf).argmin(-1))
    return masked_mean(_l1(pupils, targets).mean(-1), (best_pdms >= GOOD_PDMS) & poor.any(1, keepdim=True))


def imitation_target(distances_m: Tensor, temperature_m: float) -> Tensor:
    """[B, N] log of the true imitation score."""
    return (-distances_m / temperature_m).log_softmax(-1)


def imitation_loss(logits: Tensor, log_target: Tensor) -> Tensor:
    return -(log_target.exp() * logits.log_softmax(-1)).sum(-1)


def rule_losses(logits: Tensor, rules: Tensor, known: Tensor, gamma: float) -> Tensor:
    """[B, 5] focal losses of [B, N, 5] logits for NC, DAC, EP, TTC and comfort. EP counts only where it is safe.

    `known` is [B, N], or [B, N, 5] where it differs by rule.
    The factor |t - p|^gamma, unlike the usual one, leaves the minimum at p = t for a fractional target.
    """
    focal = (rules - logits.sigmoid()).abs() ** gamma * F.binary_cross_entropy_with_logits(
        logits, rules, reduction="none"
    )
    nc, dac, ep, ttc, comfort = known.reshape(*rules.shape[:2], -1).expand_as(rules).unbind(-1)
    safe = ep & (rules[..., 0] > 0.5) & (rules[..., 1] > 0.5)
    return masked_mean(focal.transpose(1, 2), torch.stack([nc, dac, safe, ttc, comfort], 1))


def kept_scores_loss(logits: Tensor, reference_logits: Tensor) -> Tensor:
    """On [B, N, 5] logits, so that the low scores, which stop the car, count as much as the rest."""
    return F.smooth_l1_loss(logits, reference_logits, reduction="none").mean((1, 2))


def reward_loss(predicted: Tensor, true: Tensor, known: Tensor) -> Tensor:
    return masked_mean(F.smooth_l1_loss(predicted, true, reduction="none"), known)


def preference_sets(true: Tensor, distances_m: Tensor, known: Tensor, settings: Kto) -> tuple[Tensor, Tensor, Tensor]:
    """[B, N] masks of the desirable, the undesirable and the reference set, among the candidates near the expert."""
    nearest = distances_m.topk(math.ceil(settings.nearest * true.shape[1]), largest=False).indices
    near = torch.zeros_like(known).scatter(1, nearest, True) & known
    desirable, undesirable = near & (true > settings.desirable_above), near & (true < settings.undesirable_below)
    return desirable, undesirable, near & ~desirable & ~undesirable


def kto_loss(rewards: Tensor, reference_rewards: Tensor, sets: tuple[Tensor, Tensor, Tensor], settings: Kto) -> Tensor:
    """Kahneman-Tversky optimisation of pi = softmax([B, N] rewards) against the reference policy's."""
    desirable, undesirable, neutral = sets
    r = rewards.log_softmax(-1) - reference_rewards.log_softmax(-1)
    z0 = masked_mean(r, neutral).detach()[:, None]
    gains = settings.desirable_weight * (1 - torch.sigmoid(settings.beta * (r - z0)))
    losses = settings.undesirable_weight * (1 - torch.sigmoid(settings.beta * (z0 - r)))
    return masked_mean(torch.where(desirable, gains, losses), desirable | undesirable)


def _take(poses: Tensor, index: Tensor) -> Tensor:
    return poses.gather(1, index[..., None, None].expand(-1, -1, *poses.shape[2:]))


def _l1(poses: Tensor, targets: Tensor, heading_m: float = 1.0) -> Tensor:
    """The mean over x, y and wrapped heading."""
    x, y, heading = (poses - targets).unbind(-1)
    return (x.abs() + y.abs() + heading_m * wrap(heading).abs()) / 3
