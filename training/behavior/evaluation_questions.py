"""The class-balanced set of questions, and what can be answered of it without seeing the scene."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GroupKFold

from emplan_ros.core.decision import PathState, SpeedState
from emplan_ros.core.geometry import Array
from emplan_ros.dataset.lesson import Answer, Lesson

COMMON = 0.005  # the least share of the frames in which a pair must be an answer
FOLDS, TREES, ROWS_A_TREE = 5, 50, 10_000
PAIRS = [f"{path.name}, {speed.name}" for path in PathState for speed in SpeedState]
AS_DRIVEN = "as_driven"
TAKEN = ("alongside", "behind", "ahead")
_CLASSES = [*PAIRS, *(f"{pair} for a taken lane" for pair in PAIRS)]


def pair_of(path: PathState, speed: SpeedState) -> int:
    """An index into `PAIRS`."""
    return path * len(SpeedState) + speed


@dataclass(frozen=True)
class Questions:
    """A question is a frame and one of its instructions. They are in the order of their frames."""

    frames: Array
    intents: Array  # which of the frame's answers
    answers: list[Answer]
    pairs: Array
    weights: Array  # equal in sum for each class, and 1 in all
    explained: Array  # whether the reason is asked for too
    rare: dict[str, int]  # the pairs that are left out, with their number of frames

    def __len__(self) -> int:
        return len(self.frames)


def draw(lessons: Sequence[Lesson], count: int, explanations: int) -> Questions:
    """An equal share of `count` from each common class, at random. A class that has fewer gives all it has.

    A class is a pair of states. Where a taken lane is the reason for it, it is a class of its own.
    """
    taken = np.array([[answer.lane in TAKEN for answer in lesson.answers] for lesson in lessons])
    pairs, random = _pairs(lessons) + len(PAIRS) * taken, np.random.default_rng(0)
    frames_of = {pair: int((pairs == pair).any(1).sum()) for pair in np.unique(pairs)}
    common = [pair for pair, frames in frames_of.items() if frames >= COMMON * len(lessons)]
    pools = [random.permutation(np.flatnonzero(pairs == pair))[: max(count // len(common), 1)] for pair in common]
    chosen = np.sort(np.concatenate(pools))
    in_turns = np.concatenate(pools)[np.concatenate([np.arange(len(pool)) for pool in pools]).argsort(kind="stable")]
    frames, intents = np.divmod(chosen, pairs.shape[1])
    truth = pairs[frames, intents]
    return Questions(
        frames,
        intents,
        [lessons[frame].answers[intent] for frame, intent in zip(frames, intents, strict=True)],
        truth % len(PAIRS),
        1 / len(common) / np.bincount(truth)[truth],
        np.isin(chosen, in_turns[:explanations]),
        {_CLASSES[pair]: frames for pair, frames in frames_of.items() if pair not in common},
    )


def draw_checks(lessons: Sequence[Lesson], count: int) -> dict[str, list[tuple[int, int]]]:
    """Frames, each with one of its answers: `count` as they were driven, and as many that call for a change."""
    pools: dict[str, list[tuple[int, int]]] = {name: [] for name in (AS_DRIVEN, "free", *TAKEN)}
    for frame, lesson in enumerate(lessons):
        for intent, answer in enumerate(lesson.answers):
            if answer.intent == lesson.driven_for:
                pools[AS_DRIVEN].append((frame, intent))
            if answer.lane:
                pools[answer.lane].append((frame, intent))
    random, most = np.random.default_rng(0), {name: count if name == AS_DRIVEN else count // 4 for name in pools}
    drawn = {name: [pool[at] for at in random.permutation(len(pool))[: most[name]]] for name, pool in pools.items()}
    return {name: pool for name, pool in drawn.items() if pool}


def passes_check(name: str, truth: Answer, pair: int) -> bool:
    """As driven, both states count. Otherwise, only whether the car leaves its lane, and to which side."""
    if name == AS_DRIVEN:
        return pair == pair_of(truth.path, truth.speed)
    return PathState(pair // len(SpeedState)).side == truth.path.side


def baselines(questions: Questions, lessons: Sequence[Lesson], logs: Array) -> dict[str, Array]:
    """The pair that each baseline answers. They are told the true intent, and so understand every wording."""
    pairs, votes = _pairs(lessons), np.zeros((len(lessons[0].answers), len(PAIRS)))
    np.add.at(votes, (questions.intents, questions.pairs), questions.weights)
    commonest = Counter(pairs[np.isin(pairs, questions.pairs)].tolist()).most_common(1)[0][0]
    # No function of the intent scores higher on these questions than the one that is fitted to them.
    found = {"majority": np.full(len(questions), commonest), "text_only": votes.argmax(1)[questions.intents]}
    if len(set(logs)) > 1:
        found["text_and_status"] = _from_status(questions, lessons, logs)
    return found


def _from_status(questions: Questions, lessons: Sequence[Lesson], logs: Array) -> Array:
    """A random forest that learns from the dataset's other towns, since the status would tell every frame apart."""
    pairs, answered = _pairs(lessons), np.zeros_like(questions.pairs)
    count, intents = pairs.shape
    status = np.repeat(np.array([lesson.status for lesson in lessons])[:, None], intents, 1)
    inputs = np.concatenate([np.tile(np.eye(intents), (count, 1, 1)), status], -1)
    for taught, held_out in GroupKFold(min(FOLDS, len(set(logs)))).split(pairs, groups=logs):
        asked, common = np.isin(questions.frames, held_out), np.isin(pairs[taught], questions.pairs)
        if asked.any() and common.any():
            rows = min(ROWS_A_TREE, int(common.sum()))
            forest = RandomForestClassifier(
                TREES, min_samples_leaf=10, class_weight="balanced", max_samples=rows, random_state=0
            )
            forest.fit(inputs[taught][common], pairs[taught][common])
            answered[asked] = forest.predict(inputs[questions.frames[asked], questions.intents[asked]])
    return answered


def _pairs(lessons: Sequence[Lesson]) -> Array:
    """[frames, intents]"""
    return np.array([[pair_of(answer.path, answer.speed) for answer in lesson.answers] for lesson in lessons])
