"""A result that flatters, or is lost."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest

from emplan_ros.policy.checkpoint import Checkpoint, TrainingRun
from test.logs.bags.drives import FRONT, drive, straight, write_bag
from test.logs.bags.forms import as_video
from test.runs.replay.test_replay import at, rows


@pytest.mark.parametrize(
    ("topic", "first_s", "last_s"), [(FRONT, 1, 99), (FRONT, 0, 6), ("/left/image", 2, 7), ("/odom", 5, 99)]
)
def test_the_gate_is_not_passed_on_the_part_before_or_after_a_sensor_died(
    replay, network, tmp_path, capsys, topic, first_s, last_s
):
    alive = (each for each in drive(12) if each[0] != topic or not at(first_s) <= each[1] < at(last_s))
    summary = replay(write_bag(tmp_path / "bag", alive), "--fail-above", 99, "--no-video", status=1)
    assert summary["checkpoints"][0]["scored"]
    assert "could be judged" in capsys.readouterr().err
    assert any("could be judged" in caveat for caveat in summary["caveats"])


def test_nor_on_what_a_jumping_localisation_leaves(replay, network, tmp_path):
    jumping = drive(14, lambda time: (5 * time, 9 * (time > 5), 0, 5, 0))
    summary = replay(write_bag(tmp_path / "bag", jumping), "--fail-above", 99, "--no-video", status=1)
    assert summary["checkpoints"][0]["judged_share"] < 0.7


@pytest.mark.parametrize("options", [(), ("--rate", 0.4), ("--start", 2, "--duration", 3)])
def test_a_whole_drive_with_one_lost_frame_passes(replay, network, tmp_path, options):
    bag = write_bag(tmp_path / "bag", (each for each in drive(12) if each[:2] != (FRONT, at(3))))
    assert replay(bag, "--fail-above", 99, "--no-video", *options)["checkpoints"][0]["judged_share"] == 1


KILLED = """
import os, sys
from emplan_ros.cli import main
from emplan_ros.runs.replay import run
run.write_summary = lambda *_: os._exit(9)
main(sys.argv[1:])
"""


def test_a_replay_that_is_killed_or_interrupted_leaves_the_earlier_results(
    replay, network, tmp_path, untrained_weights
):
    def results():
        return {path.name: path.read_bytes() for path in (tmp_path / "out").glob("[!.]*.*")}

    replay(write_bag(tmp_path / "monday", drive(2)))
    before, bag = results(), write_bag(tmp_path / "tuesday", drive(3, straight(8)))
    arguments = ["replay", bag, "--weights", untrained_weights, "-o", tmp_path / "out", "--no-video"]
    assert subprocess.run([sys.executable, "-c", KILLED, *arguments], check=False).returncode == 9
    assert results() == before
    network.interrupt_at = len(network.commands) + 2
    replay(bag, status=130)
    assert results() == before
    assert json.loads((tmp_path / "out/interrupted/summary.json").read_text())["checkpoints"][0]["plans"] == 2
    assert not list((tmp_path / "out").glob(".partial*"))


def test_a_topic_is_no_formula(replay, network, tmp_path):
    messages = [
        (topic.replace("/left", "=1+1"), *rest) for topic, *rest in drive(2) if (topic, rest[0]) != (FRONT, at(1))
    ]
    replay(write_bag(tmp_path / "bag", messages), "--no-video")
    assert {row["topic"] for row in rows(tmp_path / "out" / "unplanned.csv")} == {"'=1+1/image", "/right/image"}


def test_times_count_from_the_drive_when_the_transforms_were_logged_at_zero(replay, network, tmp_path):
    messages = [(topic, 0 if topic == "/tf_static" else arrival_ns, each) for topic, arrival_ns, each in drive(6)]
    replay(write_bag(tmp_path / "bag", messages), "--start", 1, "--duration", 1, "--no-video")
    assert {int(row["stamp_ns"]) for row in rows(tmp_path / "out" / "plans.csv")} == {at(1), at(1.5), at(2)}


def test_video_is_planned_from_a_start_between_its_key_frames(replay, network, tmp_path):
    bag = write_bag(tmp_path / "bag", as_video(drive(2, rate_hz=10), "foxglove"))
    [found] = replay(bag, "--start", 1.25, "--no-video")["checkpoints"]
    assert (found["plans"], found["unplanned_frames"], found["stops"]) == (8, {}, {})


def test_weights_that_know_only_the_simulator_are_marked(replay, network, tmp_path, untrained_weights):
    bag = write_bag(tmp_path / "bag", drive(1))
    assert "only to the simulator" in replay(bag, "--no-video", weights="sim")["caveats"][-1]
    real = replace(Checkpoint.load(untrained_weights), trained_on=(TrainingRun("navsim", ("log",), 1, 1),))
    real.save(tmp_path / "real")
    assert "simulator" not in str(replay(bag, "--no-video", weights=tmp_path / "real")["caveats"])
