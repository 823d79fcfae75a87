import json
import shutil

import numpy as np
import pytest

from emplan_ros.core.geometry import to_local
from emplan_ros.core.observation import Command
from emplan_ros.core.plan import WAYPOINT_TIMES
from emplan_ros.dataset import Dataset
from emplan_ros.logs.bags.identity import Identity
from emplan_ros.runs.prepare_bag import split_by_drive
from test.logs.bags.drives import START_NS, circle, drive, straight, write_bag


@pytest.fixture
def prepare(emplan, tmp_path):
    def run(*arguments):
        assert emplan("prepare", "bag", *arguments, "-o", tmp_path / "set", "--workers", 1) == 0
        problems = json.loads((tmp_path / "set" / "summary.json").read_text())["problems"]
        return list(Dataset(tmp_path / "set")), "\n".join(f"{each['where']}: {each['cause']}" for each in problems)

    return run


def test_labels_are_the_driven_path_and_none_is_made_up(prepare, tmp_path, capsys):
    samples, _ = prepare(write_bag(tmp_path / "bag", drive(6, circle(), rate_hz=10)))
    truth = np.array([circle()(time)[:3] for time in WAYPOINT_TIMES])
    assert [int(np.isfinite(sample.expert[:, 0]).sum()) for sample in samples] == [8] * 5 + [7, 6, 5, 4, 3, 2, 1]
    for sample in samples:
        known = np.isfinite(sample.expert[:, 0])
        np.testing.assert_allclose(sample.expert[known], truth[known], atol=1e-3)
    np.testing.assert_allclose(samples[2].status, [*np.eye(4)[Command.LEFT], 5, 0, 0, 25 / 30], atol=1e-3)
    assert samples[0].strip.shape == (96, 384, 3)
    assert "train imitation, and not NC" in capsys.readouterr().out


def test_reversing_and_jumps_are_left_out(prepare, tmp_path):
    def jumping(time):
        return 5 * time, 3 * (time > 6.2), 0, 5, 0

    there_and_back = write_bag(tmp_path / "back", drive(10, straight(6, -1)))
    samples, problems = prepare(there_and_back, write_bag(tmp_path / "jump", drive(12, jumping, start_ns=0)))
    assert "reversing" in problems
    assert "jump: 8 of its moments: a jump or gap" in problems
    for sample in samples:
        known = sample.expert[np.isfinite(sample.expert[:, 0])]
        assert np.abs(known[:, 1]).max() < 1e-3
        assert np.diff(known[:, 0], prepend=0).min() > -0.3
    assert len({sample.log for sample in samples}) == 2


def test_parked_time_is_thinned_but_pulling_away_is_kept(prepare, tmp_path):
    def waiting(time):
        return straight(0, 2)(max(time - 20, 0))

    samples, problems = prepare(write_bag(tmp_path / "bag", drive(25, waiting)))
    standing = [sample for sample in samples if sample.status[4] == 0]
    assert sum(sample.expert[1, 0] < 0.2 for sample in standing) == 4  # one in five seconds
    assert sum(sample.expert[1, 0] > 0.2 for sample in standing) == 2  # at 19.5 s and 20 s
    assert "thinned" in problems


def test_the_parts_of_one_drive_stay_in_one_split_when_each_is_named():
    minute = 60 * 10**9
    starts = {(day, part): START_NS + day * 10**14 + part * minute for day in range(3) for part in range(4)}
    bags = {key: Identity("bag", f"{key[1]}{key[0]}", start, start + minute - 10**8) for key, start in starts.items()}
    splits = split_by_drive(list(bags.values())[::-1], 0.3)
    assert {(day, splits[bag]) for (day, _), bag in bags.items()} == {(0, "val"), (1, "train"), (2, "train")}


def test_a_folder_is_split_by_drive_and_what_is_unusable_is_listed(prepare, tmp_path):
    for day in range(3):
        write_bag(tmp_path / "bags" / f"day {day}" / "run", drive(2, start_ns=START_NS + day * 10**14))
    shutil.copytree(tmp_path / "bags" / "day 0", tmp_path / "bags" / "spare")
    write_bag(tmp_path / "bags" / "blind", drive(2, yaws={}))
    write_bag(tmp_path / "bags" / "loose", (each for each in drive(3, start_ns=0) if each[0] != "/tf_static"))
    samples, problems = prepare(tmp_path / "bags", "--validation", 0.5)
    splits = {(sample.log, sample.split) for sample in samples}
    assert len(splits) == 3
    assert {split for _, split in splits} == {"train", "val"}
    assert len({sample.token for sample in samples}) == len(samples) == 12
    for problem in ("blind: no camera", "a copy of run", "waiting for a transform"):
        assert problem in problems


def test_the_strip_takes_the_size_of_the_preset_or_the_weights(prepare, emplan, tmp_path, untrained_weights):
    bag = write_bag(tmp_path / "bag", drive(1))
    assert prepare(bag, "--preset", "paper")[0][0].strip.shape == (256, 1024, 3)
    assert emplan("prepare", "bag", bag, "--weights", untrained_weights, "-o", tmp_path / "set") == 2
    assert emplan("prepare", "bag", bag, "--weights", untrained_weights, "-o", tmp_path / "small") == 0
    assert Dataset(tmp_path / "small").manifest.strip_size == (384, 96)


def test_real_bags(prepare, shared):
    from emplan_ros.logs.bags.reader import Bag

    samples, _ = prepare(shared("data/bags"))
    assert len(samples) == 29  # one of 30 is thinned out of a wait
    assert {sample.split for sample in samples} == {"train"}
    poses = {}
    for _, _, message in Bag.open(shared("data/bags/nuplan_left_turn")).messages(["/odom"]):
        pose, stamp = message.pose.pose, message.header.stamp
        heading = 2 * np.arctan2(pose.orientation.z, pose.orientation.w)
        poses[round(stamp.sec % 100 + stamp.nanosec * 1e-9, 2)] = np.array([pose.position.x, pose.position.y, heading])
    np.testing.assert_allclose(samples[5].expert[-1], to_local(poses[3.0], poses[7.0]), atol=0.02)
