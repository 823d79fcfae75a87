"""How the batch of a step is shared among processes, and cut into passes that fit their memory."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import Array
from emplan_ros.dataset import Dataset


class MicroBatches(torch.utils.data.Dataset[Any], ABC):
    """One process's, `per_step` of them to a step. It must pickle, since loader processes may not be forked.

    A batch depends on the seed and the step alone, so neither resuming nor more GPUs change it.
    """

    def __init__(self, batch_size: int, micro_batch: int, processes: int, setting: str = "batch_size") -> None:
        if batch_size < processes:
            raise InputError(f"{setting}={batch_size} leaves some of the {processes} processes no sample. Raise it.")
        self.batch_size, self.processes, self.rank = batch_size, processes, 0
        self.per_step = min(math.ceil(batch_size / processes / micro_batch), batch_size // processes)

    def __getitem__(self, index: int) -> Any:
        step, part = divmod(index, self.per_step)
        shares = np.array_split(np.arange(self.batch_size), self.per_step * self.processes)
        return self.load(step, shares[part * self.processes + self.rank])

    @abstractmethod
    def load(self, step: int, share: Array) -> Any:
        """The objective's arguments, for these places in the batch of a step, which is counted from 0."""

    @abstractmethod
    def tokens(self, step: int) -> list[str]:
        """The names of the samples of the whole batch."""


def require_apart(training: Sequence[Dataset], validation: Sequence[Dataset]) -> None:
    trained, held_out = ({log for dataset in datasets for log in dataset.logs} for datasets in (training, validation))
    if leaked := trained & held_out:
        raise InputError(
            f"Log {min(leaked)} is for training in one dataset and for validation in another. Split them alike."
        )
