"""A toy world in which a quarter of the lights are red, and a model that sees them but heeds no request."""

import csv
import json
import math
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from emplan_ros.behavior.checkpoint import BehaviorCheckpoint
from emplan_ros.core.decision import Decision, PathState, SpeedState
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.dataset import Dataset, Manifest, Sample, write_dataset
from emplan_ros.dataset.lesson import Answer, Lesson
from emplan_ros.policy.checkpoint import TrainingRun
from emplan_ros.sim.explanations import Cause, explain
from emplan_ros.sim.instructions import Intent
from emplan_ros.sim.rig import behavior_rig

pytest.importorskip("transformers")
from emplan_ros.training.behavior import evaluation, evaluation_text
from emplan_ros.training.behavior.evaluation_questions import draw

SIZE, LEFT = (512, 96), "=go <b>left</b>"
RED = (PathState.FOLLOW, SpeedState.STOP, Cause.RED_LIGHT)
GREEN = (PathState.FOLLOW, SpeedState.KEEP, Cause.GREEN_LIGHT)
ASKED = (PathState.LEFT_CHANGE, SpeedState.KEEP, Cause.REQUEST)


def answer(intent, instruction, path, speed, cause, granted=True):
    return Answer(intent, instruction, path, speed, cause.name, granted, explain(cause, path, speed))


def toy_sample(number):
    red = number % 4 == 0
    strip = np.full((*SIZE[::-1], 3), 255 * red, np.uint8)
    answers = answer("NONE", "", *RED if red else GREEN), answer("LEFT", LEFT, *RED if red else ASKED, not red)
    lesson = Lesson((0, 1, 0, 0, 0 if red else 5, 0, 100), {}, answers, (strip,), np.zeros((1, 3)))
    return Sample(str(number), f"town {number // 40}/route 1", "test", strip, np.zeros(8), lesson=lesson)


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy") / "données"
    manifest = Manifest("sim", behavior_rig(), SIZE, Vehicle(), ())
    write_dataset(folder, manifest, {"all": lambda: map(toy_sample, range(120))}, workers=1)
    return folder


@pytest.fixture
def heedless(monkeypatch):
    class Heedless:
        asked, patience = 0, math.inf

        def __init__(self, checkpoint, device):
            self.checkpoint = checkpoint

        def decide(self, percept, instruction):
            if Heedless.asked >= Heedless.patience:
                raise KeyboardInterrupt
            Heedless.asked += 1
            self.path, self.speed, self.cause = RED if percept.strips[-1].any() else GREEN
            return Decision(0, self.path, self.speed)

        def explain(self):
            return explain(self.cause, self.path, self.speed)

    monkeypatch.setattr(evaluation, "Advisor", Heedless)
    return Heedless


@pytest.fixture
def evaluate(emplan, toy, tiny_behavior, tmp_path, monkeypatch):
    """Gives the summary, or the status if that is not 0. There is no Java, which takes seconds to start."""
    monkeypatch.setenv("PATH", "")

    def run(*options, dataset=toy, weights=tiny_behavior):
        status = emplan("evaluate", dataset, "--weights", weights, "-o", tmp_path / "out", *options)
        return status or json.loads((tmp_path / "out/summary.json").read_text())

    return run


def test_the_figures_are_those_worked_out_by_hand(evaluate, heedless, tmp_path):
    summary = evaluate("--explanations", 30)
    assert [row["questions"] for row in summary["by_pair"].values()] == [90, 60, 90]
    means = {who: row["accuracy"]["mean"] for who, row in summary["drivers"].items()}
    assert means == pytest.approx({"model": 200 / 3, "majority": 100 / 3, "text_only": 200 / 3, "text_and_status": 100})
    assert [summary[key] for key in ("path_accuracy", "speed_accuracy")] == pytest.approx([200 / 3, 100])
    assert summary["f1"] == pytest.approx({"FOLLOW": 0.8, "LEFT_CHANGE": 0, "KEEP": 1, "STOP": 1})
    assert summary["confusion"]["path"]["LEFT_CHANGE"]["FOLLOW"] == 100
    requests = {name: row["model"] for name, row in summary["by_request"].items()}
    assert requests == {"none": 100, "granted": 0, "refused": 100}
    assert summary["by_intent"]["LEFT"]["model"] == pytest.approx(100 / 3)
    assert [summary[key] for key in ("cause_accuracy", "commonest_cause")] == pytest.approx([200 / 3, 100 / 3])
    assert summary["meteor"] is None and "default-jre-headless" in summary["notes"][-1]

    rows = list(csv.DictReader((tmp_path / "out/questions.csv").read_text("utf-8").splitlines()))
    right = sum(float(row["weight"]) for row in rows if row["model"] == row["truth"])
    assert right == pytest.approx(2 / 3, abs=1e-4)
    assert {row["instruction"] for row in rows} == {"", f"'{LEFT}"}
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "FOLLOW, KEEP instead of LEFT_CHANGE, KEEP" in page and "&lt;b&gt;left" in page


def test_each_common_pair_gives_as_many_questions_and_a_rare_one_none():
    lessons = [toy_sample(0).lesson, *[toy_sample(1).lesson] * 9] * 30
    rare = answer("LEFT", "", PathState.LEFT_BORROW, SpeedState.STOP, Cause.BEND)
    questions = draw([*lessons, replace(lessons[0], answers=(rare, rare))], 150, 6)
    assert questions.rare == {"LEFT_BORROW, STOP": 1}
    assert len(set(zip(questions.frames, questions.intents, strict=True))) == 150
    assert set(Counter(each.cause for each in questions.answers).values()) == {50}
    assert set(Counter(questions.pairs[questions.explained]).values()) == {2}


def test_moments_as_driven_and_changes_of_lane_are_scored_apart(evaluate, heedless, toy, tmp_path):
    def sample(number):  # the model never changes lane, and heeds the light
        lesson = (plain := toy_sample(number)).lesson
        none, left = lesson.answers
        left = replace(left, lane="free" if left.granted else "behind")
        return replace(plain, lesson=replace(lesson, answers=(none, left), driven_for="LEFT" if number < 20 else None))

    write_dataset(tmp_path / "data", Dataset(toy).manifest, {"all": lambda: map(sample, range(40))})
    checks = evaluate("--explanations", 0, dataset=tmp_path / "data")["checks"]
    found = {name: (row["mean"], row["questions"]) for name, row in checks.items()}
    assert found == {"as_driven": (25, 20), "free": (0, 30), "behind": (100, 10)}
    assert "Refuses with a vehicle behind" in (tmp_path / "out/report.html").read_text("utf-8")


def test_a_town_that_was_trained_on_is_flagged(evaluate, heedless, tiny_behavior, tmp_path):
    trained_on = (TrainingRun("sim", ("town 1/route 2",), 1, 1, {}),)
    replace(BehaviorCheckpoint.load(tiny_behavior), trained_on=trained_on).save(tmp_path / "seen.safetensors")
    summary = evaluate("--explanations", 0, weights=tmp_path / "seen.safetensors")
    assert summary["questions_seen_in_training"] == 80
    assert "town of 80 of these 240" in summary["notes"][0]
    assert summary["bleu_4"] is summary["cause_accuracy"] is None


def test_a_planners_results_that_stay_in_the_folder_are_flagged(evaluate, heedless, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/scenes.csv").touch()
    assert "scenes.csv is from an earlier evaluation" in evaluate("--questions", 9, "--explanations", 0)["notes"][-1]


def test_it_goes_on_after_an_interruption(evaluate, heedless):
    heedless.patience = 35
    assert evaluate("--questions", 60) == 130
    heedless.asked, heedless.patience = 0, math.inf
    assert evaluate("--questions", 60)["accuracy"] == pytest.approx(200 / 3)
    assert heedless.asked == 60 - 32


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_a_real_model_is_scored_on_the_simulators_lessons(evaluate, sim_lessons, device):
    summary = evaluate("--questions=12", "--explanations=1", f"--device={device}", dataset=sim_lessons["train"])
    assert summary["questions_seen_in_training"] == summary["questions"] > 4
    assert summary["by_intent"].keys() <= set(Intent.__members__)
    assert summary["cause_accuracy"] == 0  # it has learnt nothing
    assert "The wording of" in summary["notes"][1]


def test_weights_and_a_dataset_of_different_kinds_are_refused(evaluate, roads, untrained_weights, capsys):
    assert evaluate(dataset=roads) == 2
    assert "prepare sim --behavior" in capsys.readouterr().err
    assert evaluate(weights=untrained_weights) == 2
    assert "is not a behaviour model" in capsys.readouterr().err


@pytest.mark.skipif(not shutil.which("java"), reason="METEOR needs Java")
def test_the_text_scores_ignore_case_and_punctuation():
    references = ["The light is red, so I stop.", "Roadworks block my lane, so I borrow the left lane."]
    scores = evaluation_text.text_scores([text.upper().strip(".") for text in references], references)
    assert scores == pytest.approx({"bleu_4": 100, "cider": 1000, "meteor": 100})


def test_bleu_is_the_mean_precision_and_a_broken_java_gives_no_meteor(tmp_path, monkeypatch):
    (tmp_path / "java").symlink_to(shutil.which("false"))
    monkeypatch.setenv("PATH", str(tmp_path))
    scores = evaluation_text.text_scores(["The light is red, so I go."], ["The light is red, so I stop."])
    assert scores["bleu_4"] == pytest.approx(100 * (6 / 7 * 5 / 6 * 4 / 5 * 3 / 4) ** 0.25)
    assert scores["meteor"] is None
