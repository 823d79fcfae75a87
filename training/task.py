"""What the training loop is given: the policy has one task, and the behaviour model one for each phase."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.utils.tensorboard import SummaryWriter

from emplan_ros.training.folder import RunFolder
from emplan_ros.training.passes import MicroBatches


class Task(ABC):
    objective: nn.Module  # from a pass to sums over its samples, one of which is the `loss`
    saved: nn.Module  # the part that changes, and from which a run resumes
    passes: MicroBatches
    steps: int
    learning_rate: float
    rate_setting = "learning_rate"  # its name in the recipe
    warmup: float  # a share of the steps
    gradient_clip: float
    validate_every: int | None = None  # steps
    saves_last = False  # for a task that others follow, before any weights are written
    folder: RunFolder
    curves: Path  # TensorBoard's folder

    @abstractmethod
    def optimizer(self) -> torch.optim.Optimizer:
        """Each of its groups has a `multiple` of the learning rate."""

    def to_device(self, batch: Any, device: torch.device) -> Any:
        return batch

    def validate(self, step: int, writer: SummaryWriter | None) -> dict[str, float]:
        """Every process calls this, and only the first has a writer."""
        return {}

    def export(self, step: int) -> None:  # noqa: B027
        """Write usable weights, whenever the state for resuming is saved."""

    def advice(self, losses: dict[str, float]) -> str | None:
        return None

    def label_ms(self) -> float:
        """The time spent on labels since the last call."""
        return 0.0
