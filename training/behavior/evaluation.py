"""A behaviour checkpoint on a prepared dataset, in open loop."""

import hashlib
import shutil
from pathlib import Path

import msgspec
import numpy as np
import torch

from emplan_ros.behavior.advisor import Advisor
from emplan_ros.behavior.checkpoint import BehaviorCheckpoint
from emplan_ros.core.files import atomic_path, write_summary
from emplan_ros.core.folder import claim_folder
from emplan_ros.core.progress import progress
from emplan_ros.dataset import Dataset
from emplan_ros.policy.model import digest
from emplan_ros.sim.instructions import Intent, wordings
from emplan_ros.training.behavior.evaluation_questions import Questions, baselines, draw, pair_of
from emplan_ros.training.behavior.evaluation_report import Evaluation
from emplan_ros.training.behavior.evaluation_text import NO_METEOR, text_scores
from emplan_ros.training.behavior.fit import require_fit
from emplan_ros.training.behavior.lessons import percept_of
from emplan_ros.training.evaluation import BATCH, UNFINISHED, earlier_files, left_out, open_split

Reply = tuple[int, str]  # the pair of states, and the explanation if it was asked for


def evaluate(
    folder: Path, weights: str, output: Path, split: str | None, device: str, count: int, explanations: int
) -> Evaluation:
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
    pairs, said = zip(*_ask_all(Advisor(checkpoint, device), dataset, questions, output / UNFINISHED), strict=True)
    answered, text = {"model": np.array(pairs)} | baselines(questions, lessons, logs), {}
    if len(rows := np.flatnonzero(questions.explained)):
        text = text_scores([said[row] for row in rows], [questions.answers[row].explanation for row in rows])
        notes += [NO_METEOR] * (text["meteor"] is None)
    evaluation = Evaluation(dataset, weights, questions, answered, said, text, seen, notes)
    (output / "summary.json").unlink(missing_ok=True)  # an earlier one must not vouch for a part of these files
    evaluation.write_questions(output / "questions.csv")
    evaluation.write_page(output / "report.html")
    write_summary(output, evaluation.summary())
    shutil.rmtree(output / UNFINISHED)
    return evaluation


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


def _ask_all(advisor: Advisor, dataset: Dataset, questions: Questions, unfinished: Path) -> list[Reply]:
    checkpoint = advisor.checkpoint
    model = (checkpoint.config, checkpoint.system_message, digest(checkpoint.tokenizer))
    adapters = digest(torch.nn.ParameterList(value for _, value in sorted(checkpoint.adapters.items())))
    asked = (dataset.digest(), questions.frames.tolist(), questions.answers, questions.explained.tolist())
    identity = hashlib.sha256(repr((model, adapters, asked)).encode()).hexdigest()[:16]

    def ask(row: int) -> Reply:
        decision = advisor.decide(percept_of(dataset[questions.frames[row]]), questions.answers[row].instruction)
        return pair_of(decision.path, decision.speed), advisor.explain() if questions.explained[row] else ""

    replies: list[Reply] = []
    for start in progress(range(0, len(questions), BATCH), "Asking"):
        path = unfinished / f"{identity}-{start}.json"
        if not path.exists():
            batch = [ask(row) for row in range(len(questions))[start : start + BATCH]]
            with atomic_path(path) as partial:
                partial.write_bytes(msgspec.json.encode(batch))
        replies += msgspec.json.decode(path.read_bytes(), type=list[Reply])
    return replies
