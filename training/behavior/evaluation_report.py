"""A behaviour model's evaluation as text, as a summary, as a CSV of its questions and as a page."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from emplan_ros.core.decision import PathState, SpeedState
from emplan_ros.core.geometry import Array
from emplan_ros.core.intervals import estimate
from emplan_ros.core.observation import Command
from emplan_ros.dataset import Dataset
from emplan_ros.reports.page import write_page
from emplan_ros.sim.explanations import cause_in
from emplan_ros.sim.instructions import Intent
from emplan_ros.training.behavior.evaluation_questions import PAIRS, Questions
from emplan_ros.training.evaluation_report import WORST, write_csv

STATES = {"path": [state.name for state in PathState], "speed": [state.name for state in SpeedState]}
LABELS = {"model": "Model", "majority": "Majority", "text_only": "Text only", "text_and_status": "Text and status"}
ACCURACIES = {"accuracy": "Both states", "path_accuracy": "Path", "speed_accuracy": "Speed"}
CHECKS = {
    "as_driven": "Both states right, as driven",
    "free": "Changes into a free lane",
    "alongside": "Refuses with a vehicle alongside",
    "behind": "Refuses with a vehicle behind",
    "ahead": "Refuses with a vehicle ahead",
}
TEXT = {"bleu_4": "BLEU-4", "cider": "CIDEr", "meteor": "METEOR", "cause_accuracy": "True cause"}


@dataclass(frozen=True)
class BehaviorEvaluation:
    """Figures are percent, with each pair of states weighing the same. As text, it is the closing message."""

    dataset: Dataset
    weights: str
    questions: Questions
    answered: dict[str, Array]  # pairs of states, by the keys of `LABELS`
    said: Sequence[str]  # the explanations
    text: Mapping[str, float | None]
    checks: Mapping[str, Mapping[str, Any]]  # by the keys of `CHECKS`: the percent right, its interval and its count
    seen: Array  # by question, whether the weights were trained in its town
    notes: list[str]

    def summary(self) -> dict[str, Any]:
        """The model's means stand at the top."""
        questions, accuracies, answers = self.questions, self._accuracies, self.questions.answers
        intents, granted = np.array([each.intent for each in answers]), np.array([each.granted for each in answers])
        requested, causes = intents != Intent.NONE.name, Counter(answers[row].cause for row in self._explained)
        right_cause = [getattr(cause_in(self.said[row]), "name", "") == answers[row].cause for row in self._explained]
        cause = estimate(100 * np.array(right_cause, float), self._logs[self._explained])
        return {
            "metric": "Balanced decision accuracy",
            **{name: value["mean"] for name, value in accuracies["model"].items()},
            **dict.fromkeys(TEXT),
            **self.text,
            "cause_accuracy": cause and cause.mean,
            "cause_interval": cause and cause.interval,
            "commonest_cause": 100 * max(causes.values()) / causes.total() if causes else None,
            "dataset": str(self.dataset.folder),
            "split": self.dataset.split or "all",
            "frames": len(set(questions.frames)),
            "logs": len(set(self._logs)),
            "questions": len(questions),
            "explanations": len(self._explained),
            "weights": self.weights,
            "questions_seen_in_training": int(self.seen.sum()),
            "notes": self.notes,
            "drivers": accuracies,
            "checks": self.checks,
            "f1": {name: value for kind in STATES for name, value in self._f1(kind).items()},
            "by_request": self._among(
                {"none": ~requested, "granted": requested & granted, "refused": requested & ~granted}
            ),
            "by_intent": self._among({intent.name: intents == intent.name for intent in Intent}),
            "by_pair": self._among({name: questions.pairs == pair for pair, name in enumerate(PAIRS)}),
            "rare_pairs": questions.rare,
            "confusion": {kind: self._confusion(kind) for kind in STATES},
        }

    def __str__(self) -> str:
        summary = self.summary()
        lines = [
            "{dataset}, split {split}: {questions} questions about {frames} frames of {logs} drives.".format(**summary),
            "",
            f"Percent right, balanced over {len(summary['by_pair'])} pairs of states",
            " " * 16 + "".join(f"{label:>13}" for label in ACCURACIES.values()),
        ]
        for who, row in summary["drivers"].items():
            lines.append(f"{LABELS[who]:16}" + "".join(f"{cell['mean']:13.1f}" for cell in row.values()))
        if self.checks:
            lines.append("")
        for name, row in self.checks.items():
            lines.append(f"{CHECKS[name]:34}{row['mean']:6.1f}% of {row['questions']}")
        if scores := [f"{label} {summary[name]:.1f}" for name, label in TEXT.items() if summary[name] is not None]:
            lines += ["", f"{summary['explanations']} explanations: {', '.join(scores)}%"]
        return "\n".join([*lines, "", *self.notes])

    def write_questions(self, path: Path) -> None:
        questions, answers = self.questions, self.questions.answers
        columns = {
            "token": np.array(self.dataset.tokens)[questions.frames].tolist(),
            "log": self._logs.tolist(),
            "seen_in_training": self.seen.tolist(),
            "weight": questions.weights.tolist(),
            **{
                name: [getattr(each, name) for each in answers]
                for name in ("intent", "instruction", "granted", "cause")
            },
            "truth": [PAIRS[pair] for pair in questions.pairs],
            **{who: [PAIRS[pair] for pair in pairs] for who, pairs in self.answered.items()},
            "reference": [each.explanation for each in answers],
            "explanation": self.said,
        }
        write_csv(path, columns)

    def write_page(self, path: Path) -> None:
        views = [camera.name for camera in self.dataset.manifest.rig.cameras]
        words = {"labels": LABELS, "accuracies": ACCURACIES, "text": TEXT, "states": STATES, "views": views}
        words["checks"] = CHECKS
        write_page(path, "behavior.html", summary=self.summary(), worst=list(map(self._card, self._worst())), **words)

    @cached_property
    def _logs(self) -> Array:
        return np.asarray(np.array(self.dataset.logs)[self.questions.frames])

    @property
    def _explained(self) -> Array:
        return np.flatnonzero(self.questions.explained)

    @cached_property
    def _accuracies(self) -> dict[str, dict[str, dict[str, Any]]]:
        found = {}
        for who, pairs in self.answered.items():
            path, speed = (_states(pairs)[kind] == _states(self.questions.pairs)[kind] for kind in STATES)
            means = (
                estimate(100.0 * right, self._logs, self.questions.weights) for right in (path & speed, path, speed)
            )
            found[who] = {name: mean._asdict() for name, mean in zip(ACCURACIES, means, strict=True) if mean}
        return found

    def _among(self, groups: Mapping[str, Array]) -> dict[str, dict[str, float]]:
        """How often each one has both states right in each group that has a question."""
        truth, weights = self.questions.pairs, self.questions.weights
        return {
            name: {"questions": int(rows.sum())}
            | {
                who: 100 * float(np.average(pairs[rows] == truth[rows], weights=weights[rows]))
                for who, pairs in self.answered.items()
            }
            for name, rows in groups.items()
            if rows.any()
        }

    def _shares(self, kind: str) -> Array:
        """[true state, answered state], which sum to 1."""
        shares = np.zeros((len(STATES[kind]),) * 2)
        cells = _states(self.questions.pairs)[kind], _states(self.answered["model"])[kind]
        np.add.at(shares, cells, self.questions.weights)
        return shares

    def _f1(self, kind: str) -> dict[str, float]:
        """From 0 to 1, of the states that are true somewhere."""
        shares = self._shares(kind)
        totals = zip(STATES[kind], shares.diagonal(), shares.sum(1), shares.sum(0), strict=True)
        return {name: float(2 * right / (true + answered)) for name, right, true, answered in totals if true}

    def _confusion(self, kind: str) -> dict[str, dict[str, float]]:
        return {
            true: dict(zip(STATES[kind], (100 * row / row.sum()).tolist(), strict=True))
            for true, row in zip(STATES[kind], self._shares(kind), strict=True)
            if row.any()
        }

    def _worst(self) -> list[int]:
        """Leaving the lane unbidden is the gravest, then not stopping. No kind of mistake and no frame comes twice."""
        questions, pairs = self.questions, self.answered["model"]
        true, said = _states(questions.pairs), _states(pairs)
        wrong_path, wrong_speed = (true[kind] != said[kind] for kind in STATES)
        gravity = 4 * (wrong_path & (said["path"] != PathState.FOLLOW)) + wrong_path
        gravity += wrong_speed * (1 + 2 * (true["speed"] == SpeedState.STOP))
        worst, shown = [], set[object]()
        for row in np.lexsort([~questions.explained, -gravity]).tolist():
            marks = {(true["path"][row], said["path"][row], questions.answers[row].cause), questions.frames[row]}
            if gravity[row] and not marks & shown:
                worst.append(row)
                shown |= marks
        return worst[:WORST]

    def _card(self, row: int) -> Mapping[str, object]:
        sample = self.dataset[self.questions.frames[row]]
        return {
            "sample": sample,
            "seen": self.seen[row],
            "command": Command(int(sample.status[: len(Command)].argmax())).name.lower(),
            "speed": sample.status[len(Command)],
            "truth": PAIRS[self.questions.pairs[row]],
            "answer": self.questions.answers[row],
            "answered": PAIRS[self.answered["model"][row]],
            "said": self.said[row],
        }


def _states(pairs: Array) -> dict[str, Array]:
    return dict(zip(STATES, np.divmod(pairs, len(SpeedState)), strict=True))
