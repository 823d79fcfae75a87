"""A behaviour checkpoint on a prepared dataset, in open loop."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import torch

from emplan_ros.behavior.advisor import Advisor
from emplan_ros.behavior.checkpoint import BehaviorCheckpoint
from emplan_ros.core.files import write_summary
from emplan_ros.core.folder import claim_folder
from emplan_ros.core.geometry import Array
from emplan_ros.core.intervals import estimate
from emplan_ros.dataset import Dataset
from emplan_ros.dataset.lesson import Answer
from emplan_ros.policy.model import digest
from emplan_ros.sim.instructions import Intent, wordings
from emplan_ros.training.behavior.evaluation_questions import (
    Questions,
    baselines,
    draw,
    draw_checks,
    pair_of,
    passes_check,
)
from emplan_ros.training.behavior.evaluation_report import BehaviorEvaluation
from emplan_ros.training.behavior.evaluation_text import NO_METEOR, text_scores
from emplan_ros.training.behavior.fit import require_fit
from emplan_ros.training.behavior.lessons import percept_of
from emplan_ros.training.evaluation import earlier_files, left_out, open_split
from emplan_ros.training.resumable import UNFINISHED, in_batches

Reply = tuple[int, str]  # the pair of states, and the explanation if it was asked for


def evaluate(
    folder: Path, weights: str, output: Path, split: str | None, device: str, count: int, explanations: int
) -> BehaviorEvaluation:
    """Ask up to `count` questions, and why for some. Write summary.json, questions.csv and report.html."""
    dataset = open_split(folder, split)
    lessons, checkpoint = dataset.lessons(), BehaviorCheckpoint.load(weights)
    require_fit(dataset, checkpoint.config, checkpoint.rig)
    questions, logs = draw(lessons, count, explanations), np.array(dataset.logs)
    trained = {_town(log) for run in checkpoint.trained_on for log in run.logs}
    seen = np.array([_town(log) in trained for log in logs[questions.frames]])
    notes = left_out(dataset, must_be_whole=False) + _caveats(questions, int(seen.sum()))

    written = ["questions.csv", "report.html"]
    claim_folder(output, "evaluate", written)
    notes += earlier_files(output, written)
    checks = {
        name: [(frame, lessons[frame].answers[intent]) for frame, intent in pool]
        for name, pool in draw_checks(lessons, count).items()
    }
    keys = [(int(frame), each.instruction) for frame, each in zip(questions.frames, questions.answers, strict=True)]
    asked = {(frame, each.instruction): False for pool in checks.values() for frame, each in pool}
    asked |= dict(zip(keys, questions.explained.tolist(), strict=True))
    replies = _ask_all(Advisor(checkpoint, device), dataset, asked, output / UNFINISHED)
    pairs, said = zip(*(replies[key] for key in keys), strict=True)
    checked = {name: _checked(name, pool, replies, logs) for name, pool in checks.items()}
    answered, text = {"model": np.array(pairs)} | baselines(questions, lessons, logs), {}
    if len(rows := np.flatnonzero(questions.explained)):
        text = text_scores([said[row] for row in rows], [questions.answers[row].explanation for row in rows])
        notes += [NO_METEOR] * (text["meteor"] is None)
    evaluation = BehaviorEvaluation(dataset, weights, questions, answered, said, text, checked, seen, notes)
    (output / "summary.json").unlink(missing_ok=True)  # an earlier one must not vouch for a part of these files
    evaluation.write_questions(output / "questions.csv")
    evaluation.write_page(output / "report.html")
    write_summary(output, evaluation.summary())
    shutil.rmtree(output / UNFINISHED)
    return evaluation


def _checked(
    name: str, pool: list[tuple[int, Answer]], replies: dict[tuple[int, str], Reply], logs: Array
) -> dict[str, Any]:
    right = [passes_check(name, truth, replies[frame, truth.instruction][0]) for frame, truth in pool]
    share = estimate(100.0 * np.array(right), logs[[frame for frame, _ in pool]])
    assert share
    return share._asdict() | {"questions": len(pool)}


def _town(log: str) -> str:
    """A drive's log is named TOWN/ROUTE."""
    return log.rsplit("/", 1)[0]


def _caveats(questions: Questions, seen: int) -> list[str]:
    taught = {text for intent in Intent for text in wordings(intent, "train")}
    known = {"town": seen, "wording": sum(answer.instruction in taught for answer in questions.answers)}
    notes = [
        f"The {what} of {count} of these {len(questions)} questions is known from training, "
        "so the figures are better than they would be on new data."
        for what, count in known.items()
        if count
    ]
    if questions.rare:
        pairs = "; ".join(f"{pair} ({frames} frames)" for pair, frames in questions.rare.items())
        notes.append(f"These pairs of states are too rare here to be scored: {pairs}.")
    return [*notes, "The scenes are the simulator's and the explanations templated: no figure compares with a paper's."]


def _ask_all(
    advisor: Advisor, dataset: Dataset, asked: dict[tuple[int, str], bool], unfinished: Path
) -> dict[tuple[int, str], Reply]:
    """`asked` has frames with their instructions, and for each whether to ask why."""
    checkpoint = advisor.checkpoint
    model = (checkpoint.config, checkpoint.system_message, checkpoint.reasons, digest(checkpoint.tokenizer))
    adapters = digest(torch.nn.ParameterList(value for _, value in sorted(checkpoint.adapters.items())))
    order = sorted(asked, key=lambda question: question[::-1])  # so that each instruction is read once

    def ask(rows: range) -> dict[str, Array]:
        pairs, said = [], []
        for frame, instruction in (order[row] for row in rows):
            decision = advisor.decide(percept_of(dataset[frame]), instruction)
            pairs.append(pair_of(decision.path, decision.speed))
            said.append(advisor.explain() if asked[frame, instruction] else "")
        return {"pairs": np.array(pairs), "said": np.array(said)}

    found = in_batches(ask, len(order), unfinished, repr((model, adapters, dataset.digest(), asked)))
    return dict(zip(order, zip(found["pairs"].tolist(), found["said"].tolist(), strict=True), strict=True))
