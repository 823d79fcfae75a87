"""The lessons of several datasets as one, with their labels as arrays."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from emplan_ros.behavior.reasons import Reason
from emplan_ros.core.decision import PathState, SpeedState
from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import Array
from emplan_ros.core.percept import Percept
from emplan_ros.dataset import Dataset
from emplan_ros.dataset.lesson import Answer
from emplan_ros.dataset.sample import Sample, Split
from emplan_ros.sim.explanations import Cause
from emplan_ros.sim.instructions import Intent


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
        self.fact_names = list(lessons[0].facts) if lessons else []
        self.paths, self.speeds, self.granted, self.causes, self.lanes = (
            np.array([[getattr(answer, name) for answer in answers] for answers in self.answers])
            for name in ("path", "speed", "granted", "cause", "lane")
        )
        self.pairs = self.paths * len(SpeedState) + self.speeds
        self.taken = ~np.isin(self.lanes, ["", "free"])

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, index: int) -> Sample:
        which, row = self.places[index]
        return self.datasets[which][row]

    def reasons(self) -> set[Reason]:
        return {
            Reason(each.path, each.speed, each.explanation, _holds(each))
            for answers in self.answers
            for each in answers
        }

    def weights(self, for_states: float, for_causes: float = 0.0) -> Array:
        """[lessons, intents] with a mean of 1, which lift rare pairs of states and rare causes by these powers."""
        weights = _rarity(self.pairs) ** for_states * _rarity(self.causes) ** for_causes
        return np.asarray(weights / weights.mean(), np.float32)

    def contrasts(self, balance: float) -> Array:
        """[lessons, intents] weights. A lesson is lifted by its rarest answer, and then its different answers alike.

        Lifting a rare answer alone would teach the model to give it in that scene whatever was asked.
        """
        pairs, causes = self.pairs, self.causes
        rarest = (_rarity(pairs) * _rarity(causes, 1000)).max(1, keepdims=True) ** (1.5 * balance)
        shares = ((pairs[:, :, None] == pairs[:, None]) & (causes[:, :, None] == causes[:, None])).sum(-1) ** -0.5
        return np.asarray(rarest * shares / shares.sum(1, keepdims=True))


def _holds(answer: Answer) -> bool:
    asked = (answer.intent, answer.cause) == (Intent.STOP.name, Cause.REQUEST.name)
    waiting = (answer.path, answer.cause) == (PathState.FOLLOW, Cause.BLOCKED_LANE.name)
    return answer.speed == SpeedState.STOP and (asked or waiting)


def _rarity(labels: Array, most: float = 100) -> Array:
    """It has a cap, or the rarest would be drawn until they were known by heart."""
    _, which, counts = np.unique(labels.ravel(), return_inverse=True, return_counts=True)
    return np.asarray(np.minimum(labels.size / counts, most)[which].reshape(labels.shape))


def percept_of(sample: Sample) -> Percept:
    assert sample.lesson
    lesson = sample.lesson
    route, speeds = (None if each is None else np.array(each) for each in (lesson.route, lesson.imitation_speeds))
    strips, status = (*lesson.past, sample.strip), np.array(lesson.status, np.float32)
    return Percept(0, strips, status, lesson.cloud, lesson.earlier_cloud, route=route, imitation_speeds=speeds)
