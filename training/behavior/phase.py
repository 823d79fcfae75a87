"""One objective of the behaviour model, as a task for the training loop."""

import numpy as np
import torch
from torch import nn

from emplan_ros.core.geometry import Array
from emplan_ros.training.behavior.features import LessonBatch
from emplan_ros.training.behavior.objectives import BehaviorObjective
from emplan_ros.training.behavior.recipe import BehaviorRecipe, PhaseSchedule
from emplan_ros.training.folder import RunFolder
from emplan_ros.training.machine import Hardware
from emplan_ros.training.muon import Muon
from emplan_ros.training.passes import MicroBatches
from emplan_ros.training.task import Task


class LessonPasses(MicroBatches):
    """Each step draws its lessons afresh, as often as the objective wants each."""

    def __init__(self, name: str, objective: BehaviorObjective, recipe: BehaviorRecipe, processes: int) -> None:
        size = getattr(recipe, name).batch_size
        super().__init__(size, recipe.machine.micro_batch, processes, f"{name}.batch_size")
        self._loader, self._shares, self._mirror = objective.features.loader, objective.shares, objective.mirror
        self._seed = [recipe.seed, *name.encode()]

    def load(self, step: int, share: Array) -> tuple[LessonBatch, np.random.Generator]:
        mirrored = np.random.default_rng([*self._seed, step, 1]).integers(1 + self._mirror, size=self.batch_size)
        batch = self._loader.batch(self.indices(step)[share], mirrored[share])
        return batch, np.random.default_rng([*self._seed, step, 2, share[0]])

    def indices(self, step: int) -> Array:
        return np.random.default_rng([*self._seed, step]).choice(len(self._shares), self.batch_size, p=self._shares)

    def tokens(self, step: int) -> list[str]:
        return [self._loader.lessons[index].token for index in self.indices(step)]


class PhaseTask(Task):
    warmup, gradient_clip, saves_last = 0.04, 1.0, True

    def __init__(
        self, name: str, objective: BehaviorObjective, recipe: BehaviorRecipe, hardware: Hardware, run: RunFolder
    ):
        self._schedule: PhaseSchedule = getattr(recipe, name)
        self.objective, self._groups = objective.train(), objective.groups()
        objective.bf16 = hardware.bf16
        self.saved = nn.ParameterList(value for group in self._groups for value in group["params"])
        self.passes = LessonPasses(name, objective, recipe, hardware.hosts * hardware.processes)
        self.steps, self.learning_rate = self._schedule.steps, self._schedule.learning_rate
        self.folder, self.curves, self.rate_setting = (
            RunFolder(run.phases / name),
            run.curves / name,
            f"{name}.learning_rate",
        )

    def optimizer(self) -> torch.optim.Optimizer:
        return Muon(self._groups, betas=(0.9, 0.98), weight_decay=self._schedule.weight_decay, fused=True)
