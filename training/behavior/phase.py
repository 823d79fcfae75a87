"""One objective, trained for a number of steps as a Lightning module. It saves as it goes, and resumes."""

import math
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import lightning
import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader
from torch.utils.tensorboard import SummaryWriter

from emplan_ros.core.errors import InputError
from emplan_ros.training.behavior.features import Batch
from emplan_ros.training.behavior.objectives import Objective
from emplan_ros.training.behavior.recipe import BehaviorRecipe, Schedule
from emplan_ros.training.folder import RunFolder
from emplan_ros.training.learner import rate_factor
from emplan_ros.training.machine import Hardware
from emplan_ros.training.monitor import LOOK_EVERY, SAVE_EVERY_S, SAY_EVERY_S
from emplan_ros.training.muon import Muon
from emplan_ros.training.trainer import fit

_WARMUP, _GRADIENT_CLIP = 0.04, 1.0


class Phase(lightning.LightningModule):
    def __init__(
        self,
        name: str,
        objective: Objective,
        recipe: BehaviorRecipe,
        hardware: Hardware,
        run: RunFolder,
        say: Callable[[str], None],
    ) -> None:
        super().__init__()
        self.name, self.objective, self.hardware, self.say = name, objective, hardware, say
        self.schedule: Schedule = getattr(recipe, name)
        self.folder, self.seed = RunFolder(run.phases / name), [recipe.seed, *name.encode()]
        self.first_step, self.processes = self.folder.saved_step(), hardware.hosts * hardware.processes
        if (size := self.schedule.batch_size) < self.processes:
            raise InputError(f"{name}.batch_size={size} leaves some of the {self.processes} processes no sample.")
        self.per_step = min(math.ceil(size / self.processes / recipe.machine.micro_batch), size // self.processes)
        self.losses: dict[str, float] = {}  # of the last steps
        self._logs, self._records = run.path / "tensorboard" / name, list[dict[str, Tensor]]()
        # Only what is trained is saved.
        self._saved = [nn.ParameterList(value for group in objective.groups() for value in group["params"])]

    def run(self) -> None:
        """The objective then holds the weights after the last step, also if that was taken by an earlier call."""
        if self.first_step == self.schedule.steps:
            self.configure_optimizers()
            return
        self.say(f"Training the {self.name}, from step {self.first_step} to {self.schedule.steps} ({self.hardware}).")
        fit(self, self.hardware, self.per_step, self.say)

    def train_dataloader(self) -> DataLoader[Any]:
        remaining: Any = range(self.first_step * self.per_step, self.schedule.steps * self.per_step)
        return DataLoader(remaining, batch_size=None, collate_fn=self._load, num_workers=self.hardware.workers)

    def _load(self, index: Any) -> Batch:
        step, part = divmod(index, self.per_step)
        shares = self.objective.shares
        drawn = np.random.default_rng([*self.seed, step]).choice(len(shares), self.schedule.batch_size, p=shares)
        own = np.array_split(drawn, self.per_step * self.processes)[part * self.processes + self.global_rank]
        return self.objective.features.batch(own)

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch

    def configure_optimizers(self) -> torch.optim.Optimizer:
        optimizer = Muon(
            self.objective.groups(), betas=(0.9, 0.98), weight_decay=self.schedule.weight_decay, fused=True
        )
        if self.first_step:
            self.folder.restore(self._saved[0], optimizer)
        return optimizer

    def on_train_start(self) -> None:
        self._started = self._said = self._saved_at = time.perf_counter()
        self._writer = SummaryWriter(self._logs, purge_step=self.first_step + 1) if self.global_rank == 0 else None

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        random = np.random.default_rng([*self.seed, self.first_step * self.per_step + batch_idx, self.global_rank, 1])
        with torch.autocast(self.device.type, torch.bfloat16, self.hardware.bf16):
            losses: dict[str, Tensor] = self.objective(batch, random)
        self._records.append({name: value.detach() for name, value in losses.items()})
        share: float = len(batch.indices) * self.per_step * self.processes / self.schedule.batch_size
        return losses["loss"] * share

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        factor = rate_factor(self.first_step + self.global_step, self.schedule.steps, _WARMUP)
        for group in optimizer.param_groups:
            group["lr"] = self.schedule.learning_rate * factor * group["multiple"]
        nn.utils.clip_grad_norm_(self._saved[0], _GRADIENT_CLIP, foreach=True)

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        step, steps, now = self.first_step + self.global_step, self.schedule.steps, time.perf_counter()
        if (batch_idx + 1) % self.per_step or (step % LOOK_EVERY and step < steps):
            return
        records, self._records = self._records, []
        means = torch.stack([torch.stack([*record.values()]) for record in records]).mean(0)
        self.losses = dict(zip(records[0], self.trainer.strategy.reduce(means).tolist(), strict=True))
        if not all(map(math.isfinite, self.losses.values())):
            raise InputError(f"The loss is not finite by step {step}. Lower {self.name}.learning_rate.")
        if self._writer is None:
            return
        for name, value in self.losses.items():
            self._writer.add_scalar(name, value, step)
        if step == steps or now - self._saved_at > SAVE_EVERY_S:
            self.folder.save_state(step, self._saved[0], self.trainer.optimizers[0])
            self._saved_at = time.perf_counter()
        if step == steps or now - self._said > SAY_EVERY_S:
            left = timedelta(seconds=round((steps - step) * (now - self._started) / self.global_step))
            losses = ", ".join(f"{name} {value:.3f}" for name, value in self.losses.items())
            self.say(f"Step {step} of {steps}: {losses}; {left} left.")
            self._said = now
        if step == steps:
            self._writer.close()
