import json
import os
import shutil
from types import SimpleNamespace

import av
import numpy as np
import pytest
from scipy import stats

from emplan_ros.core.plan import WAYPOINT_TIMES
from emplan_ros.runs.replay import many
from test.logs.bags.drives import drive, straight, write_bag
from test.runs.replay.test_replay import at, rows

ERROR = (WAYPOINT_TIMES**2 / 2).mean()  # of keeping the speed, for each m/s² of the drive's acceleration


def add(folder, name, acceleration, start_s):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    return write_bag(folder / name, drive(5, straight(5, acceleration), start_ns=at(start_s)))


@pytest.fixture
def week(tmp_path):
    """Three drives, one of them in two bags; a copy; a bag with no camera; and a file that is no bag."""
    folder = tmp_path / "week"
    for name, acceleration, start_s in [
        ("mon/a", 0.1, 0),
        ("mon/b", 0.3, 6),
        ("tue/a", 0.4, 100),
        ("=<b> #é", 0.9, 200),
    ]:
        add(folder, name, acceleration, start_s)
    shutil.copytree(folder / "tue/a", folder / "tue/copy")
    write_bag(folder / "blind", drive(1, yaws={}))
    (folder / "damaged.mcap").write_bytes(b"not a bag")
    return folder


def test_one_summary_has_a_row_a_bag_intervals_over_drives_and_clips(replay, network, week, tmp_path):
    summary, out = replay(week, "--workers", 1), tmp_path / "out"
    found = {row["bag"]: row["displacement_m"] / ERROR for row in summary["bags"]}
    assert found == pytest.approx({"mon/a": 0.1, "mon/b": 0.3, "tue/a": 0.4, "=<b> #é": 0.9}, abs=1e-3)
    drives = ERROR * np.array([0.2, 0.4, 0.9])
    low, high = stats.t.interval(0.95, 2, drives.mean(), stats.sem(drives))
    expected = {"mean": drives.mean(), "low": max(low, 0), "high": high, "drives": 3}
    assert summary["over_drives"]["displacement_m"] == pytest.approx(expected, abs=1e-2)
    causes = {each["bag"]: each["cause"] for each in summary["left_out"]}
    assert causes["tue/copy"] == "a copy of tue/a"
    assert ("no camera" in causes["blind"], "not an MCAP" in causes["damaged.mcap"], len(causes)) == (True, True, 3)
    assert [each["bag"] for each in summary["worst"]] == ["=<b> #é", "tue/a", "mon/b", "mon/a"]
    for each in summary["worst"]:
        with av.open(out / each["clip"]) as clip:
            assert 5 <= len(list(clip.decode())) <= 9
        assert (out / each["folder"] / "report.html").exists()
    table = rows(out / "bags.csv")
    assert (len(table), table[0]["bag"]) == (7, "'=<b> #é")
    assert "<b> #é" not in (out / "report.html").read_text("utf-8")
    replay(week, "--workers", 1, "--fail-above", 99, status=1)  # since two bags could not be judged


def test_vehicles_that_record_at_the_same_time_make_separate_drives(replay, network, tmp_path):
    for name, acceleration, start_s in [("van/a", 0.1, 0), ("van/b", 0.3, 5.5), ("cart", 0.6, 2)]:
        add(tmp_path / "fleet", name, acceleration, start_s)
    drives = {row["bag"]: row["drive"] for row in replay(tmp_path / "fleet", "--workers", 1)["bags"]}
    assert drives["van/a"] == drives["van/b"] != drives["cart"]


def test_a_linked_bag_keeps_its_own_name_and_the_terminal_names_the_worst(replay, network, tmp_path, capsys):
    add(tmp_path / "week", "monday", 0.1, 0)
    (tmp_path / "week/tuesday").symlink_to(add(tmp_path / "disk", "0412", 0.5, 100))
    assert [row["bag"] for row in replay(tmp_path / "week", "--workers", 1)["bags"]] == ["monday", "tuesday"]
    assert "Worst moment 1: tuesday at" in capsys.readouterr().out


def test_it_resumes_and_takes_only_what_is_new_or_has_grown(replay, network, tmp_path, capsys):
    folder = tmp_path / "week"
    for day in range(3):
        add(folder, f"day{day}", 0.1, 100 * day)
    network.interrupt_at = 15
    replay(folder, "--workers", 1, status=130)
    network.interrupt_at, network.commands = None, []
    assert (replay(folder, "--workers", 1)["resumed"], len(network.commands)) == (1, 22)
    add(folder, "day3", 0.1, 300)
    shutil.rmtree(folder / "day0")
    write_bag(folder / "day0", drive(6))
    assert (replay(folder, "--workers", 1, "--fail-above", 1)["resumed"], len(network.commands)) == (2, 22 + 11 + 13)
    replay(folder, "--speed-limit", 3, status=2)
    assert "speed_limit" in capsys.readouterr().err


def test_an_error_of_ours_in_one_bag_fails_the_command_but_not_the_rest(replay, network, tmp_path, monkeypatch):
    for day in range(2):
        add(tmp_path / "week", f"day{day}", 0.1, 100 * day)
    whole = many.replay
    monkeypatch.setattr(
        many, "replay", lambda bag, *rest, **more: [][0] if bag.name == "day0" else whole(bag, *rest, **more)
    )
    summary = replay(tmp_path / "week", "--workers", 1, status=1)
    assert ([row["bag"] for row in summary["bags"]], summary["left_out"][0]["cause"][:10]) == (["day1"], "IndexError")


def test_a_bag_that_kills_its_process_is_listed(monkeypatch):
    monkeypatch.setattr(many, "_run", lambda task: os._exit(1) if task.name == "b" else (task.name, None))
    failures = dict(many._run_all([SimpleNamespace(name=name) for name in "abc"], 2))
    assert {name: bool(failure) for name, failure in failures.items()} == {"a": False, "b": True, "c": False}


def test_workers_give_the_figures_of_a_single_replay(replay, emplan, tmp_path, untrained_weights):
    bags = [add(tmp_path / "week", f"day{day}", 0.2 * day, 100 * day) for day in range(2)]
    together = replay(tmp_path / "week", "--workers", 2)["bags"][1]["displacement_m"]
    assert emplan("replay", bags[1], "--weights", untrained_weights, "--no-video", "-o", tmp_path / "one") == 0
    alone = json.loads((tmp_path / "one/summary.json").read_text())["checkpoints"][0]["errors"]["mean_displacement_m"]
    assert together == pytest.approx(alone, abs=1e-3)
