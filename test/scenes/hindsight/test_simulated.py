"""One short simulator bag, through every verb that reads its LiDAR."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from emplan_ros.dataset import Dataset
from emplan_ros.logs.bags.reader import Bag
from emplan_ros.policy.checkpoint import Checkpoint
from emplan_ros.sim.routes import courses
from test.logs.bags.drives import write_bag
from test.scenes.hindsight.truth import compare, shares
from test.sim.short_drive import write_map

RIG = Path(__file__).parents[3] / "config/other_rig.yaml"


@pytest.fixture(scope="module")
def drive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drive")
    return folder, shares(compare(replace(courses("val", 0, 1)[0], goal=110.0), folder))


def summary(folder):
    return json.loads((folder / "summary.json").read_bytes())


def test_verdicts_agree_with_the_truth(drive):
    _, found = drive
    assert found["judged: collision"][0] > 0.6 and found["judged: PDMS"][0] > 0.6
    for measure in ("collision", "road"):
        for outcome in ("true faults found", "true passes passed"):
            share, count = found[f"{measure}: {outcome}"]
            assert share > 0.9 and count > 100


def test_both_stages_train_and_evaluate_counts_what_is_judged(drive, emplan, untrained_weights, tmp_path):
    dataset, weights = drive[0] / "dataset", untrained_weights
    for recipe in ("adapt", "stage2"):
        run = tmp_path / recipe
        assert (
            emplan("train", dataset, "--recipe", recipe, "--weights", weights, "-o", run, "max_steps=2", "batch_size=4")
            == 0
        )
        weights = run / "weights.safetensors"
    assert {"nc", "dac", "ep", "ttc"} < summary(tmp_path / "adapt")["terms"].keys() and "kto" in summary(run)["terms"]
    assert len(Checkpoint.load(weights).heads) == 6
    assert emplan("evaluate", dataset, "--weights", weights, "-o", tmp_path / "scores") == 0
    scores = summary(tmp_path / "scores")
    assert scores["metric"] == "Hindsight PDMS" and "ddc" not in scores
    assert 0 < scores["plans_judged"] <= Dataset(dataset).has("scene").sum() < scores["scenes"]
    assert scores["drivers"]["expert"]["nc"]["mean"] == 100


def test_replay_reports_rule_scores(drive, emplan, untrained_weights, tmp_path):
    options = "--rate", 1, "--duration", 4.5, "--no-video"
    assert emplan("replay", drive[0] / "bag", "--weights", untrained_weights, "-o", tmp_path, *options) == 0
    rules = summary(tmp_path)["rules"]
    assert rules["drivers"]["driven"]["nc"] == {"mean": 100, "known": rules["moments"]} and rules["moments"] > 3
    assert "Hindsight PDMS" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("field", "status", "said"), [("frame", 2, "--lidar none"), ("data", 0, "do not make"), ("stamp", 0, "no sweep")]
)
def test_a_lidar_that_cannot_be_used_is_named(drive, emplan, tmp_path, capsys, field, status, said):
    def damaged(bag):
        for topic, arrival_ns, message in bag.messages(bag.topics):
            if arrival_ns > 6e9:
                return
            if "lidar" in topic:
                message.header.frame_id += "_2" * (field == "frame")
                message.header.stamp.sec += 37 * (field == "stamp")
                message.data = message.data[: 100 if field == "data" else None]
            yield topic, arrival_ns, message

    bag = write_bag(tmp_path / "bag", damaged(Bag.open(drive[0] / "bag")))
    assert emplan("prepare", "bag", bag, "-o", tmp_path / "set") == status
    assert said in "".join(capsys.readouterr())


def test_drive_records_another_rig_and_look(emplan, tmp_path):
    town, routes = write_map(tmp_path, [8])
    options = "--expert", "--map", town, "--route-file", routes, "--videos", 0, "--record", "-o", tmp_path / "out"
    assert emplan("drive", *options, "--look", "fog") == 2
    assert emplan("drive", *options, "--rig", RIG, "--look", "night") == 0
    bag = Bag.open(tmp_path / "out/bags")
    image = next(bag.messages(["/sim/camera_1/image"]))[2]
    assert (image.width, image.height) == (160, 112) and np.mean(image.data) < 70
    assert bag.topics["/sim/lidar/points"].count == (bag.topics["/sim/odometry"].count + 1) // 2
