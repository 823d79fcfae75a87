"""The policy's candidates on held-out samples, with their true scores."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from emplan_ros.core.geometry import Array
from emplan_ros.policy.reward import RewardWeights, log_scores, reward
from emplan_ros.reports.overlay import DRIVEN, PLANNED, draw_paths
from emplan_ros.training.batches import PolicyBatch, Samples
from emplan_ros.training.labels import label
from emplan_ros.training.losses import distances
from emplan_ros.training.objective import RULES, PolicyObjective

PICTURES = 6


class Outcomes(NamedTuple):
    """Of S samples, in the order of the datasets."""

    logs: Tensor  # [S, N, 6] predicted log scores
    errors_m: Tensor  # [S, N] mean distance to the expert
    rules: Tensor  # [S, N, 5]; NaN where the scene does not tell
    pdms: Tensor  # [S, N]; 0 where it does not
    scored: Tensor  # bool [S]: the sample has a scene

    def select(self, rows: Tensor | slice) -> "Outcomes":
        return Outcomes(*(part[rows] for part in self))

    def chosen(self, values: Tensor, weights: RewardWeights, heads: Collection[str]) -> Tensor:
        """Of [S, N, ...] values, those of the candidate that the planner would drive."""
        return values[torch.arange(len(values)), reward(self.logs, weights, heads).argmax(1)]

    def metrics(self, weights: RewardWeights, heads: Collection[str]) -> dict[str, float]:
        """Scores run from 0 to 100. A PDMS that is not known counts as 0, and a rule that is not known is left out."""
        found = {"error_m": self.chosen(self.errors_m, weights, heads), "best_error_m": self.errors_m.amin(1)}
        if self.scored.any():
            scenes = self.select(self.scored)
            found |= {"pdms": 100 * scenes.chosen(scenes.pdms, weights, heads), "best_pdms": 100 * scenes.pdms.amax(1)}
            found |= dict(zip(RULES, 100 * scenes.chosen(scenes.rules, weights, heads).T, strict=True))
        return {name: round(values.nanmean().item(), 3) for name, values in found.items() if not values.isnan().all()}


def spread(samples: Samples, count: int) -> Array:
    """At most `count` indices, evenly apart."""
    return np.linspace(0, len(samples) - 1, min(count, len(samples))).round().astype(int)


@torch.no_grad()
def predict(objective: PolicyObjective, samples: Samples, indices: Array) -> list[Outcomes]:
    """One part for each micro-batch. The policy must be in evaluation mode."""
    parts, size = [], objective.recipe.machine.micro_batch
    for first in range(0, len(indices), size):
        batch, scenes = samples.batch(indices[first : first + size], objective.policy.config)
        batch = batch.to(objective.policy.anchors.device)
        poses, logs = _propose(objective, batch)
        labels = label(poses, None, batch, scenes, objective.recipe.labels, samples.vehicle)
        found = (
            logs,
            distances(poses, batch.expert, batch.expert_known),
            labels.rules.where(labels.judged, torch.nan),
            labels.pdms,
            labels.judged[:, 0].any(-1),
        )
        parts.append(Outcomes(*(part.cpu() for part in found)))
    return parts


@torch.no_grad()
def picture(objective: PolicyObjective, samples: Samples) -> Array:
    """A few strips, one above the other, with the plan as a ribbon and the expert's path as a line."""
    batch, _ = samples.batch(spread(samples, PICTURES), objective.policy.config)
    poses, logs = _propose(objective, batch.to(objective.policy.anchors.device))
    best = reward(logs, objective.recipe.reward, objective.heads).argmax(1)
    strips = []
    for row, strip in enumerate(batch.strip[..., :3].contiguous().numpy()):
        plan, expert = poses[row, best[row]].cpu(), batch.expert[row, batch.expert_known[row]]
        ribbon, line = (np.vstack([np.zeros(3), path.numpy()]) for path in (plan, expert))
        strips.append(draw_paths(strip, samples.rig, [(ribbon, PLANNED)], [(line, DRIVEN)]))
    return np.vstack(strips)


def _propose(objective: PolicyObjective, batch: PolicyBatch) -> tuple[Tensor, Tensor]:
    with torch.autocast(batch.strip.device.type, torch.bfloat16, objective.bf16):
        output = objective.policy(batch.strip, batch.status)
    return output.poses, log_scores(output.logits)
