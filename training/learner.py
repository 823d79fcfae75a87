"""The Lightning module: data, optimiser and schedule. A run is one long Lightning epoch, from any step."""

import math
from collections.abc import Sequence
from typing import Any

import lightning
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from emplan_ros.scoring import Scene
from emplan_ros.training.batches import Batch, Passes
from emplan_ros.training.folder import RunFolder
from emplan_ros.training.muon import Muon
from emplan_ros.training.objective import Objective


def rate_factor(step: int, steps: int, warmup: float) -> float:
    """A linear warm-up, then a cosine, for a step counted from 0."""
    ramp = math.ceil(warmup * steps)
    return (step + 1) / ramp if step < ramp else (1 + math.cos(math.pi * (step - ramp) / (steps - ramp))) / 2


class Learner(lightning.LightningModule):
    def __init__(self, objective: Objective, passes: Passes, steps: int, folder: RunFolder, workers: int) -> None:
        super().__init__()
        self.objective, self.passes, self.steps, self.folder, self.workers = objective, passes, steps, folder, workers
        self.recipe = objective.recipe
        self.first_step = folder.saved_step()
        # For each step since the monitor last looked, this process's share of the batch's means. Left on the device.
        self.records: list[dict[str, Tensor]] = []
        self._sums: list[dict[str, Tensor]] = []

    @property
    def step(self) -> int:
        """How many have been taken."""
        return self.first_step + self.global_step

    def train_dataloader(self) -> DataLoader[Any]:
        self.passes.rank = self.global_rank
        remaining = range(self.first_step * self.passes.per_step, self.steps * self.passes.per_step)
        pin = self.device.type == "cuda"
        return DataLoader(self.passes, batch_size=None, sampler=remaining, num_workers=self.workers, pin_memory=pin)

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        tensors, scenes = batch
        return tensors.to(device), scenes

    def configure_optimizers(self) -> torch.optim.Optimizer:
        seeing, deciding = list[Tensor](), list[Tensor]()
        for name, parameter in self.objective.policy.named_parameters():
            if parameter.requires_grad:
                (seeing if name.startswith(("backbone.", "bev.", "glance.")) else deciding).append(parameter)
        optimizer = (Muon if self.recipe.optimizer == "muon" else torch.optim.AdamW)(
            [{"params": seeing}, {"params": deciding}], weight_decay=self.recipe.weight_decay, fused=True
        )
        if self.first_step:
            self.folder.restore(self.objective.policy, optimizer)
        return optimizer

    def training_step(self, batch: tuple[Batch, Sequence[Scene | None]], batch_idx: int) -> Tensor:
        sums: dict[str, Tensor] = self.objective(*batch)
        self._sums.append({name: value.detach() for name, value in sums.items()})
        # Lightning averages over passes and processes, whose shares of the batch need not be equal.
        return sums["loss"] * (self.passes.per_step * self.passes.processes / self.recipe.batch_size)

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        seeing, deciding = optimizer.param_groups
        seeing["lr"] = self.recipe.learning_rate * rate_factor(self.step, self.steps, self.recipe.warmup)
        deciding["lr"] = seeing["lr"] * self.recipe.decoder_rate
        norm = torch.nn.utils.clip_grad_norm_(
            seeing["params"] + deciding["params"], self.recipe.gradient_clip, foreach=True
        )
        means = torch.stack([torch.stack([*sums.values()]) for sums in self._sums]).sum(0) / self.recipe.batch_size
        self.records.append(
            dict(zip(self._sums[0], means, strict=True)) | {"gradient_norm": norm / self.passes.processes}
        )
        self._sums.clear()
