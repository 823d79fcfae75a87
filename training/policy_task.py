"""The policy's task for the training loop: its optimiser, and its validation."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter

from emplan_ros.policy.checkpoint import Checkpoint
from emplan_ros.training.batches import Passes, Samples
from emplan_ros.training.folder import RunFolder
from emplan_ros.training.muon import Muon
from emplan_ros.training.objective import PolicyObjective
from emplan_ros.training.task import Task
from emplan_ros.training.validation import Outcomes, picture, predict, spread


class PolicyTask(Task):
    """`checkpoint` gives the weights as they stand after a number of steps."""

    objective: PolicyObjective

    def __init__(
        self,
        objective: PolicyObjective,
        passes: Passes,
        steps: int,
        folder: RunFolder,
        held_out: Samples,
        checkpoint: Callable[[int], Checkpoint],
    ) -> None:
        self.objective, self.saved, self.passes, self.steps = objective, objective.policy, passes, steps
        self.folder, self.curves, self._held_out, self._checkpoint = folder, folder.curves, held_out, checkpoint
        self._recipe = recipe = objective.recipe
        self.learning_rate, self.warmup, self.gradient_clip = recipe.learning_rate, recipe.warmup, recipe.gradient_clip
        self.validate_every = recipe.validation.every or max(steps // 10, 100)
        self.outcomes: Outcomes | None = None  # of the last validation

    def optimizer(self) -> torch.optim.Optimizer:
        recipe, seeing, deciding = self._recipe, list[Tensor](), list[Tensor]()
        for name, parameter in self.saved.named_parameters():
            if parameter.requires_grad:
                (seeing if name.startswith(("backbone.", "bev.", "glance.")) else deciding).append(parameter)
        groups = [{"params": seeing, "multiple": 1.0}, {"params": deciding, "multiple": recipe.decoder_rate}]
        kind = Muon if recipe.optimizer == "muon" else torch.optim.AdamW
        return kind(groups, weight_decay=recipe.weight_decay, fused=True)

    def to_device(self, batch: Any, device: torch.device) -> Any:
        tensors, scenes = batch
        return tensors.to(device), scenes

    def validate(self, step: int, writer: SummaryWriter | None) -> dict[str, float]:
        objective, held_out, passes = self.objective, self._held_out, self.passes
        indices = spread(held_out, self._recipe.validation.samples)
        if not len(indices):
            return {}
        parts = predict(objective.eval(), held_out, np.array_split(indices, passes.processes)[passes.rank])
        if passes.processes > 1:
            gathered: list[Any] = [None] * passes.processes
            torch.distributed.all_gather_object(gathered, parts)
            parts = [part for some in gathered for part in some]
        self.outcomes = Outcomes(*map(torch.cat, zip(*parts, strict=True)))
        if writer is not None:
            writer.add_image("validation/plans", picture(objective, held_out), step, dataformats="HWC")
        objective.train()
        return self.outcomes.metrics(self._checkpoint(step).reward_weights, objective.heads)

    def export(self, step: int) -> None:
        self._checkpoint(step).save(self.folder.latest)

    def advice(self, losses: dict[str, float]) -> str | None:
        if empty := [name for name, value in losses.items() if name.endswith("desirable_set") and not value]:
            return f"KTO found nothing for its {' or '.join(empty)}. If that lasts, move the `kto` thresholds."
        return None

    def label_ms(self) -> float:
        return self.objective.label_time.take_ms()
