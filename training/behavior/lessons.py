"""The lessons of several datasets as one, with their labels as arrays."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from emplan_ros.core.decision import SpeedState
from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import Array
from emplan_ros.core.percept import Percept
from emplan_ros.dataset import Dataset
from emplan_ros.dataset.sample import Sample, Split


class Lessons:
    """Arrays are [lessons, ...], and those of answers [lessons, intents]."""

    def __init__(self, folders: Sequence[Path], split: Split) -> None:
        self.datasets = [dataset for folder in folders if len(dataset := Dataset(folder, split))]
        self.places = [(which, row) for which, dataset in enumerate(self.datasets) for row in range(len(dataset))]
        lessons = [lesson for dataset in self.datasets for lesson in dataset.lessons()]
        if len({(*lesson.facts, *(answer.intent for answer in lesson.answers)) for lesson in lessons}) > 1:
            raise InputError("These datasets have different facts or requests. Prepare them with one release.")
        self.answers = [lesson.answers for lesson in lessons]
        self.status = np.array([lesson.status for lesson in lessons], np.float32)
        self.facts = np.array([[*lesson.facts.values()] for lesson in lessons], np.float32)
        self.paths, self.speeds, self.granted, self.causes = (
            np.array([[getattr(answer, name) for answer in answers] for answers in self.answers])
            for name in ("path", "speed", "granted", "cause")
        )

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, index: int) -> Sample:
        which, row = self.places[index]
        return self.datasets[which][row]

    def weights(self, balance: float) -> Array:
        """[lessons, intents] with a mean of 1, which lift rare pairs of states."""
        pairs = self.paths * len(SpeedState) + self.speeds
        # The rarest pairs are too few to learn from, and would be drawn until they were known by heart.
        weights = np.maximum(np.bincount(pairs.ravel()), pairs.size / 100)[pairs] ** -balance
        return np.asarray(weights / weights.mean(), np.float32)


def percept_of(sample: Sample) -> Percept:
    assert sample.lesson
    lesson = sample.lesson
    return Percept(0, (*lesson.past, sample.strip), np.array(lesson.status, np.float32), lesson.cloud)
