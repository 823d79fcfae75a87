import csv
import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from emplan_ros.core.intervals import estimate
from emplan_ros.core.plan import WAYPOINT_TIMES
from emplan_ros.dataset import Problem, write_dataset
from emplan_ros.logs.bags.identity import Identity
from emplan_ros.logs.navsim.submission import read_submission
from emplan_ros.policy.checkpoint import Checkpoint, TrainingRun
from emplan_ros.policy.config import PRESETS
from emplan_ros.policy.proposer import Proposer
from emplan_ros.sim.rig import sim_rig
from emplan_ros.training import evaluation
from test.dataset.samples import manifest, road_sample

SIZE = PRESETS["small"].strip_size
TEAM = ["--submission", "--team-name=é", "--authors=a", "--email=a@example.org", "--institution=i", "--country=c"]


def samples(split="val", count=8, **parts):
    """Four to a log. On odd ones a parked car blocks the road."""
    return [replace(road_sample(seed, split, SIZE), **parts) for seed in range(count)]


@pytest.fixture
def evaluate(tmp_path, emplan, untrained_weights):
    """Evaluate on these samples, which the first call stores. Gives the summary, or None on status 2."""

    def run(items, *options, kind="sim", weights=untrained_weights, output=tmp_path / "résultats 1"):
        write_dataset(tmp_path / "data", manifest(kind, SIZE), {"job": lambda: items})
        status = emplan("evaluate", tmp_path / "data", "--weights", weights, "-o", output, *options)
        assert status in (0, 2)
        return None if status else json.loads((output / "summary.json").read_text())

    run.output = tmp_path / "résultats 1"
    run.rows = lambda: list(csv.DictReader((run.output / "scenes.csv").read_text("utf-8").splitlines()))
    run.page = lambda: (run.output / "report.html").read_text("utf-8")
    return run


@pytest.fixture
def always_cruises(monkeypatch):
    """A policy that proposes 5 m/s and the expert's stop, and always prefers the first."""
    poses = torch.tensor(np.stack([road_sample(seed).expert for seed in (0, 1)])).float()

    def forward(self, strip, status):
        return poses.expand(len(strip), -1, -1, -1), None, torch.tensor([1.0, 0]).expand(len(strip), -1)

    monkeypatch.setattr(Proposer, "forward", forward)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_the_submission_holds_the_policys_own_choice(evaluate, untrained_weights, device):
    items = samples("test", 2)
    summary = evaluate(items, *TEAM, f"--device={device}", kind="navsim")
    assert (summary["metric"], summary["scenes"]) == ("NAVSIM v1 PDMS", 2)
    assert "red_light" not in summary
    written = read_submission(evaluate.output / "submission.pkl")
    proposer = Proposer(Checkpoint.load(untrained_weights))
    for sample in items:
        poses, _, rewards = proposer(torch.tensor(sample.strip[None]), torch.tensor(sample.status[None]))
        near_best = poses[0, rewards[0] > rewards.max() - 1e-3].numpy()
        assert np.abs(near_best - written[sample.token]).max((1, 2)).min() < 0.01


@pytest.mark.parametrize("kind", ["bag", "navsim"])
def test_another_rig_is_refused_for_bags_and_noted_elsewhere(evaluate, untrained_weights, tmp_path, capsys, kind):
    replace(Checkpoint.load(untrained_weights), rig=sim_rig()).save(tmp_path / "other")
    summary = evaluate(samples(count=1), kind=kind, weights=tmp_path / "other")
    assert (summary is None) == (kind == "bag")
    assert "other cameras" in "".join(capsys.readouterr())


def test_the_table_the_scenes_and_the_causes(evaluate, always_cruises, capsys):
    summary = evaluate(samples("train", 2) + samples())
    pdms = {driver: row["pdms"]["mean"] for driver, row in summary["drivers"].items()}
    assert pdms == pytest.approx(
        {"planner": 50, "best": 100, "expert": 100, "reference": 100, "constant_velocity": 50}, abs=0.01
    )
    assert (summary["pdms"], summary["nc"], summary["split"], summary["scenes"]) == (50, 50, "val", 8)
    assert summary["metric"] == "Simulator PDMS"
    assert "cannot be compared with NAVSIM's" in capsys.readouterr().out
    assert [row["pdms"] for row in evaluate.rows()] == ["100", "0"] * 4
    assert evaluate.rows()[1]["cause"].startswith("NC: collides with stopped object 0")
    page = evaluate.page()
    assert page.count("<li>NC: collides") == 4
    assert page.count("<img") == page.count('<img src="data:image/') == 8
    left = sorted(path.name for path in evaluate.output.iterdir())
    assert left == [".emplan-evaluate", "report.html", "scenes.csv", "summary.json"]


def test_without_scenes_there_is_only_displacement(evaluate, always_cruises):
    expert = np.outer(WAYPOINT_TIMES, [4, 0, 0])
    expert[6:] = np.nan
    summary = evaluate(samples(scene=None, reference=None, expert=expert), kind="bag")
    assert (summary["pdms"], summary["error_1s_m"], summary["error_3s_m"], summary["ade_m"]) == (None, 1, 3, 1.75)
    assert "error_4s_m" not in summary
    assert "Displacement 1.75 m" in evaluate.page()


def test_training_data_is_marked(evaluate, always_cruises, untrained_weights, tmp_path):
    trained = replace(Checkpoint.load(untrained_weights), trained_on=(TrainingRun("sim", ("val log 1",), 4, 1),))
    trained.save(tmp_path / "weights")
    assert evaluate(samples(), weights=tmp_path / "weights")["scenes_seen_in_training"] == 4
    assert [row["seen_in_training"] for row in evaluate.rows()] == ["False"] * 4 + ["True"] * 4
    assert "trained on the logs of 4 of these 8 scenes" in evaluate.page()


def test_a_renamed_bag_is_still_training_data(evaluate, always_cruises, untrained_weights, tmp_path):
    run = TrainingRun("bag", (str(Identity("monday", "a1", 0, 9)),), 4, 1)
    replace(Checkpoint.load(untrained_weights), trained_on=(run,)).save(tmp_path / "weights")
    bags = [Identity("copy", "a1", 0, 9), Identity("monday", "b2", 0, 9)]
    items = [sample for bag in bags for sample in samples(count=1, scene=None, log=str(bag))]
    evaluate(items, kind="bag", weights=tmp_path / "weights")
    assert [row["seen_in_training"] for row in evaluate.rows()] == ["True", "False"]


def test_names_stay_text(evaluate, always_cruises):
    evaluate(samples(count=2, log="=<b>a, b</b>"))
    assert "<b>a" not in evaluate.page()
    assert evaluate.rows()[0]["log"] == "'=<b>a, b</b>"


def test_unlabelled_data_gives_only_a_submission(evaluate, always_cruises, capsys):
    items = samples("test", scene=None, reference=None, expert=None)
    assert evaluate(items, kind="navsim") is None
    assert "Add --submission" in capsys.readouterr().err
    assert evaluate(items, *TEAM, kind="navsim")["pdms"] is None
    assert len(read_submission(evaluate.output / "submission.pkl")) == 8


@pytest.mark.parametrize(
    ("items", "options", "kind", "message"),
    [
        (samples(count=1), TEAM[:-1], "navsim", "Missing: country"),
        (samples(count=1), TEAM[1:], "navsim", "Add --submission"),
        (samples(count=1), TEAM, "sim", "not NAVSIM's data"),
        (samples(count=1), ["--split=test"], "sim", "one of val, all"),
        ([*samples("test", 1), Problem("token 9", "missing image")], [], "navsim", "not whole: 1 left out"),
        (samples(count=2)[1:] + samples(count=1, scene=None), [], "sim", "1 of 2 samples lack a scene"),
    ],
)
def test_bad_input_writes_nothing(evaluate, capsys, items, options, kind, message):
    assert evaluate(items, *options, kind=kind) is None
    assert message in capsys.readouterr().err
    assert not evaluate.output.exists()


def test_the_dataset_is_not_an_output_folder(evaluate, tmp_path):
    assert evaluate(samples(count=1), output=tmp_path / "data") is None
    assert "problems" in json.loads((tmp_path / "data" / "summary.json").read_text())


@pytest.mark.parametrize(("same_weights", "batches"), [(True, 2), (False, 4)])
def test_an_interrupted_run_goes_on(
    evaluate, always_cruises, untrained_weights, monkeypatch, tmp_path, same_weights, batches
):
    calls, measure = [], evaluation.measure

    def interrupted(*arguments):
        calls.append(1)
        if len(calls) == 3:
            raise OSError("interrupted")
        return measure(*arguments)

    monkeypatch.setattr("emplan_ros.training.resumable.BATCH", 2)
    monkeypatch.setattr(evaluation, "measure", interrupted)
    assert evaluate(samples()) is None
    checkpoint = Checkpoint.load(untrained_weights)
    checkpoint.policy.anchors += 0 if same_weights else 1
    checkpoint.save(tmp_path / "weights")
    assert evaluate(samples(), weights=tmp_path / "weights")["pdms"] == 50
    assert len(calls) == 3 + batches


def test_intervals_count_logs_rather_than_scenes():
    of_logs = np.random.default_rng(0).normal(size=100)
    mean, (low, high) = estimate(of_logs.repeat(50), np.arange(100).repeat(50))
    assert mean == pytest.approx(of_logs.mean())
    assert high - low == pytest.approx(2 * 1.96 * of_logs.std() / 10, rel=0.1)
    assert estimate(of_logs, np.zeros(100)).interval is None
