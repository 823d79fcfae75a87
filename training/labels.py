"""True rule scores for the candidates of this very step."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from emplan_ros.core.vehicle import Vehicle
from emplan_ros.scoring import Scene, known_scores
from emplan_ros.scoring.arrays import upload
from emplan_ros.scoring.scorer import extended_unchecked, score_unchecked
from emplan_ros.training.batches import PolicyBatch
from emplan_ros.training.recipe import Labelling


class Labels(NamedTuple):
    rules: Tensor  # [B, N, 5] NC, DAC, EP, TTC, comfort
    pdms: Tensor  # [B, N], with those NC and DAC; or EPDMS
    judged: Tensor  # bool [B, N, 5]; elsewhere the rule is 0. A scene from a bag judges only what was observed


def choose(distances: Tensor, rewards: Tensor, draws: Tensor, count: int) -> Tensor:
    """[B, count] of the [B, N] candidates: a quarter nearest the expert, a quarter ranked best, the rest at random."""
    quarter = max(count // 4, 1)
    priority = draws.scatter(1, rewards.topk(quarter).indices, 2.0)
    return priority.scatter(1, distances.topk(quarter, largest=False).indices, 3.0).topk(count).indices


@torch.no_grad()
def label(
    poses: Tensor,
    chosen: Tensor | None,
    batch: PolicyBatch,
    scenes: Sequence[Scene | None],
    settings: Labelling,
    vehicle: Vehicle,
) -> Labels:
    """Labels for the [B, K] `chosen` of the [B, N, 8, 3] poses, or for all, in the samples that have a scene."""
    table = poses.new_zeros(*poses.shape[:2], 11)
    present = [row for row, scene in enumerate(scenes) if scene is not None]
    if present:
        rows = upload(np.array(present), poses.device)
        columns = torch.arange(poses.shape[1], device=poses.device) if chosen is None else chosen[rows]
        # A run that diverges is stopped by its loss, which names the batch, and not by the scorer.
        picked = torch.cat([poses[rows[:, None], columns], batch.expert[rows, None]], 1).nan_to_num().clamp(-1e3, 1e3)
        given = [scene for scene in scenes if scene is not None]
        if settings.epdms:
            found = _v2_labels(given, picked, vehicle)
        else:
            found = _v1_labels(given, picked, batch.simulated[rows], settings, vehicle)
        table[rows[:, None], columns] = found[:, :-1].float()
    return Labels(table[..., :5], table[..., 5], table[..., 6:] > 0)


def _v1_labels(
    scenes: Sequence[Scene], poses: Tensor, simulated: Tensor, settings: Labelling, vehicle: Vehicle
) -> Tensor:
    """[scenes, poses, 11] of the fields of `Labels`. The last of the poses is the expert's."""
    scores = score_unchecked(scenes, poses, vehicle)
    known = known_scores(scenes, scores)
    strict = simulated | upload(np.array([scene.sight is not None for scene in scenes]), poses.device)

    def obeyed(compliance: Tensor, enabled: bool) -> Tensor:
        """What the expert must do too, such as passing an obstacle in the oncoming lane, is no offence."""
        return ~(strict[:, None] & (compliance < compliance[:, -1:]) & enabled)

    stopped, kept_lane = obeyed(scores.red_light, settings.red_lights), obeyed(scores.ddc, settings.wrong_way)
    rules = [
        scores.nc * stopped,
        scores.dac * kept_lane,
        scores.ep * stopped * kept_lane,
        scores.ttc,
        scores.comfort,
    ]
    judged = [
        known.nc | ~stopped,
        known.dac | ~kept_lane,
        known.ep | ~(stopped & kept_lane),
        known.ttc,
        known.comfort,
    ]
    values = torch.stack([*rules, scores.pdms * stopped * kept_lane], -1) * torch.stack([*judged, judged[2]], -1)
    return torch.cat([values, torch.stack(judged, -1)], -1)


def _v2_labels(scenes: Sequence[Scene], poses: Tensor, vehicle: Vehicle) -> Tensor:
    """The policy has five rule scores, so each of v2's further rules joins one that has its weight in EPDMS."""
    scores = extended_unchecked(scenes, poses, vehicle, reactive=False)
    rules = [scores.nc * scores.tlc, scores.dac * scores.ddc, scores.ep, scores.ttc, scores.hc * scores.lk]
    return F.pad(torch.stack([*rules, scores.epdms], -1), (0, len(rules)), value=1.0)
