"""The plans that a live node left in the bag, and the parameters that make a replay like it."""

import ast
from pathlib import Path

import pytest

import emplan_ros
from emplan_ros.core.plan import WAYPOINT_TIMES
from emplan_ros.logs.bags.reader import Bag
from emplan_ros.logs.bags.types import PLAN_START, typestore
from emplan_ros.logs.bags.writer import BagWriter
from emplan_ros.planning import pilot
from emplan_ros.runs.replay.settings import NODE_PARAMETERS
from test.logs.bags.drives import drive, new, write_bag
from test.runs.replay.test_replay import at, rows


def recorded(tmp_path, topic):
    """The last replay's plans, as if a node had published them 80 ms after their frames."""
    written = Bag.open(tmp_path / "out" / "plans.mcap").messages([topic])
    return [(topic, arrival_ns + 80_000_000, message) for _, arrival_ns, message in written]


def together(*parts):
    return sorted((each for part in parts for each in part), key=lambda each: each[1])


@pytest.mark.parametrize("topic", ["/planner/output/plan", "/planner/output/path"])
def test_they_are_scored_and_held_against_the_replay(replay, network, tmp_path, topic):
    network.drifts = [0.4]
    replay(write_bag(tmp_path / "alone", drive(6)), "--no-video")
    plans = recorded(tmp_path, topic)
    bag = write_bag(tmp_path / "bag", together(drive(6), plans[:3], plans[4:]))
    same = replay(bag, "--no-video")["live"]
    assert (same["plans"], same["scored"], same["matched"], same["only_replayed"], same["different"]) == (
        12,
        4,
        12,
        1,
        0,
    )
    assert same["delay_ms"]["median"] == 80
    network.drifts = [0.1]
    other = replay(bag)["live"]
    assert other["errors"]["mean_displacement_m"] == pytest.approx(0.4 * WAYPOINT_TIMES.mean(), abs=1e-3)
    assert other["difference_m"]["max"] == pytest.approx(0.3 * WAYPOINT_TIMES.mean(), abs=1e-3)
    assert other["different"] == 12
    assert "Where the replay differs from the live node" in (tmp_path / "out" / "report.html").read_text("utf-8")
    assert replay(bag, "--no-video", "--live", "none")["live"] is None


def test_a_plan_of_another_release_is_read_with_its_stop(replay, network, tmp_path):
    replay(write_bag(tmp_path / "alone", drive(5)), "--no-video")
    with BagWriter(tmp_path / "bag") as bag:
        for topic, arrival_ns, message in together(drive(5), recorded(tmp_path, "/planner/output/plan")):
            if topic != "/planner/output/plan":
                bag.write(topic, arrival_ns, message)
                continue
            start = new("emplan_ros/PlanStart", header=message.header, waypoints=message.waypoints, stop="</script>")
            data = bytes(typestore().serialize_cdr(start, PLAN_START)) + bytes(range(40))
            bag.write_cdr(topic, "emplan_ros/msg/Plan", arrival_ns, data[:50] if arrival_ns < at(0.5) else data)
    live = replay(tmp_path / "bag", "--no-video")["live"]
    assert (live["plans"], live["stops"], live["unreadable"]) == (10, 10, 1)
    assert (tmp_path / "out" / "report.html").read_text("utf-8").count("</script>") == 2


def test_every_parameter_of_the_node_that_changes_plans_is_a_setting():
    source = ast.parse((Path(emplan_ros.__file__).parent / "nodes/planner.py").read_text("utf-8"))  # needs no ROS
    [settings] = [each for each in source.body if isinstance(each, ast.ClassDef) and each.name.endswith("Settings")]
    parameters = {each.target.id for each in settings.body if isinstance(each, ast.AnnAssign)}
    only_for_starting = {"simulator", "autostart", "ignore_traffic_lights"}
    assert parameters - {"weights", "cameras", "calibration", "device", "threads"} - only_for_starting == {
        *NODE_PARAMETERS
    }


def test_the_speed_limit_and_the_lane_width_reach_the_planner(replay, network, tmp_path, monkeypatch):
    summary = replay(write_bag(tmp_path / "slow", drive(1)), "--no-video", "--speed-limit", 2)
    assert summary["parameters"] == {"speed_limit": 2}
    assert float(rows(tmp_path / "out" / "plans.csv")[-1]["speed"]) == pytest.approx(2, abs=0.01)
    widths, arbiter = [], pilot.DecisionArbiter
    monkeypatch.setattr(
        pilot, "DecisionArbiter", lambda planner, width: widths.append(width) or arbiter(planner, width)
    )
    replay(tmp_path / "slow", "--no-video", "--lane-width", 2.75)
    assert widths == [2.75]
