import csv
import re
from dataclasses import replace
from functools import partial

import av
import joblib
import numpy as np
import pytest
from mcap.reader import make_reader

from emplan_ros.core.observation import Command
from emplan_ros.core.plan import PLAN_TIMES, WAYPOINT_TIMES
from emplan_ros.core.tables import table_writer
from emplan_ros.dataset import Dataset
from emplan_ros.logs.bags.reader import Bag
from emplan_ros.messages.basic import to_header, to_path
from emplan_ros.messages.plans import from_plan
from emplan_ros.planning.pilot import Pilot
from emplan_ros.planning.planner import Planner
from emplan_ros.policy.checkpoint import Checkpoint, TrainingRun
from emplan_ros.runs.replay.background import in_background
from emplan_ros.runs.replay.outputs import plans_writer
from test.logs.bags.drives import FRONT, ORIGIN, START_NS, YAWS, circle, drive, new, straight, write_bag


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def at(seconds):
    return START_NS + round(seconds * 1e9)


def test_errors_are_those_of_the_known_motion(replay, network, tmp_path):
    network.drifts = [0.2]
    summary = replay(write_bag(tmp_path / "bag", drive(6, straight(5, 0.5))))
    [found] = summary["checkpoints"]
    assert (found["plans"], found["scored"], found["unplanned_frames"], found["stops"]) == (13, 5, {}, {})
    along, across = 0.25 * WAYPOINT_TIMES**2, 0.2 * WAYPOINT_TIMES
    assert found["errors"]["mean_displacement_m"] == pytest.approx(np.hypot(along, across).mean(), abs=1e-3)
    expected = {"displacement_m": np.hypot(4, 0.8), "along_m": 4, "across_m": 0.8, "heading_deg": 0}
    assert found["errors"]["at_4s"] == pytest.approx(expected, abs=1e-3)
    assert summary["constant_velocity"]["mean_displacement_m"] == pytest.approx(along.mean(), abs=1e-3)
    later = WAYPOINT_TIMES[:-1]
    assert found["jump_m"]["max"] == pytest.approx(np.hypot(0.0625 + 0.25 * later, 0.1).mean(), abs=1e-3)
    assert found["comfortable_share"]["driven"] == 1

    table = rows(tmp_path / "out" / "plans.csv")
    assert list(table[0]) == ["stamp_ns", "t", "x", "y", "yaw", "speed"]
    assert [int(row["stamp_ns"]) for row in table] == [at(number / 2) for number in range(13) for _ in PLAN_TIMES]
    first = np.array([[float(row[key]) for key in "txy"] for row in table[:9]])
    np.testing.assert_allclose(first, np.outer(PLAN_TIMES, [1, 5, 0.2]) + [0, *ORIGIN], atol=1e-4, rtol=0)  # noqa: RUF005
    with av.open(tmp_path / "out" / "video.mp4") as video:
        assert [frame.time for frame in video.decode()] == [number / 2 for number in range(13)]
    with (tmp_path / "out" / "plans.mcap").open("rb") as file:
        written = make_reader(file).get_summary()
    assert {"nav_msgs/msg/Path", "visualization_msgs/msg/MarkerArray"} <= {
        each.name for each in written.schemas.values()
    }
    assert set(written.statistics.channel_message_counts.values()) == {13}


def test_a_turn_is_measured_across_the_driven_heading_and_commanded_from_hindsight(replay, network, tmp_path):
    bag = write_bag(tmp_path / "bag", drive(5, circle(5, -30)))
    summary = replay(bag, "--no-video")
    angle = 20 / 30
    expected = {"along_m": 30 * np.sin(angle) - 20 * np.cos(angle), "heading_deg": np.degrees(angle)}
    expected["across_m"] = 20 * np.sin(angle) - 30 * (1 - np.cos(angle))
    assert {key: summary["constant_velocity"]["at_4s"][key] for key in expected} == pytest.approx(expected, abs=1e-2)
    assert summary["driven_lateral_acceleration"]["max"] == pytest.approx(25 / 30, abs=1e-2)
    assert set(network.commands[:-2]) == {Command.RIGHT}  # though the bag ends less than 20 m on
    assert "hindsight" in summary["caveats"][0]
    network.commands.clear()
    assert not replay(bag, "--no-video", "--no-hindsight")["caveats"]
    assert set(network.commands) == {Command.FORWARD}


def test_a_route_and_commands_in_the_bag_are_followed(replay, network, tmp_path):
    leftwards = to_path(new, 0, "map", np.array([[*ORIGIN, 0], [*(ORIGIN + 200), 0]]))
    trail = to_path(new, 0, "map", np.array([[*ORIGIN, 0], [*(ORIGIN - 200), 0]]))
    extra = [("/route", at(-1), leftwards), ("/slam/path", at(-1), trail)]
    extra.append(("/command", at(0.7), new("emplan_ros/Command", value=Command.RIGHT)))
    summary = replay(write_bag(tmp_path / "bag", [*extra, *drive(1)]), "--no-video")
    assert network.commands == [Command.LEFT, Command.LEFT, Command.RIGHT]
    assert (summary["commands"], summary["caveats"]) == ("/route, /command", [])


def test_decisions_in_the_bag_are_obeyed(replay, network, tmp_path):
    stop = new("emplan_ros/Decision", header=to_header(new, at(0.5), ""), speed=3)
    replay(write_bag(tmp_path / "bag", [("/decision", at(0.7), stop), *drive(3)]), "--no-video")
    written = Bag.open(tmp_path / "out" / "plans.mcap").messages(["/planner/output/plan"])
    stopping = [from_plan(message).speeds[-1] < 0.1 for _, _, message in written]
    assert stopping == [False, False] + [True] * (len(stopping) - 2)  # a STOP holds when its sender falls silent


def test_the_plans_are_those_of_the_nodes_pilot_stops_included(replay, tmp_path, untrained_weights):
    def dead(topic, arrival_ns):
        return topic == FRONT and at(1) < arrival_ns < at(2)

    messages = [each for each in drive(4, rate_hz=10) if not dead(*each[:2])]
    replay(write_bag(tmp_path / "bag", messages), "--no-video")
    pilot = Pilot(Planner(Checkpoint.load(untrained_weights), "cpu"), [f"/{name}/image" for name in sorted(YAWS)])
    expected = [plan for topic, arrival_ns, message in messages if (plan := pilot.step(topic, message, arrival_ns))]
    written = Bag.open(tmp_path / "out" / "plans.mcap").messages(["/planner/output/plan"])
    plans = [from_plan(message) for _, _, message in written]
    assert [(plan.stamp_ns, plan.stop) for plan in plans] == [(plan.stamp_ns, plan.stop) for plan in expected]
    assert any("stale" in plan.stop for plan in plans)
    assert not all(plan.stop for plan in plans)
    np.testing.assert_allclose([plan.poses for plan in plans], [plan.poses for plan in expected], atol=1e-6, rtol=0)


def test_report_lists_every_unplanned_frame_and_keeps_names_as_text(replay, network, tmp_path):
    yaws = {"<b>left": 55, "front": 0, "right": -55, "rear": 180}
    messages = [each for each in drive(6, yaws=yaws, jpeg=True) if each[:2] != ("/right/image/compressed", at(1))]
    next(each[2] for each in messages if each[:2] == ("/front/image/compressed", at(3))).data[:2] = 0
    late_transforms = [*messages[1:], ("/tf_static", at(6), messages[0][2])]
    network.drifts = [0.1]
    summary = replay(write_bag(tmp_path / "<script>é #1", late_transforms))
    lost = {(int(row["stamp_ns"]), row["topic"], row["cause"]) for row in rows(tmp_path / "out" / "unplanned.csv")}
    assert lost == {
        (at(1), "/<b>left/image/compressed", "no partner"),
        (at(1), "/front/image/compressed", "no partner"),
        (at(3), "/<b>left/image/compressed", "no partner"),
        (at(3), "/front/image/compressed", "undecodable"),
        (at(3), "/right/image/compressed", "no partner"),
    }
    assert summary["checkpoints"][0]["plans"] == 11
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;é #1" in page
    assert "<script>é" not in page
    assert "/<b>left" not in page
    assert not re.search("src=.(?!data:)|href=.(?!data:|#)", page)


def test_report_compares_two_checkpoints_and_the_gate_holds_both(replay, network, tmp_path, untrained_weights, capsys):
    bag = write_bag(tmp_path / "bag", drive(5))
    network.drifts = [0.1, 0.3]
    summary = replay(bag, "--weights", untrained_weights, "--fail-above", 0.5, status=1)
    assert "0.675 m is above 0.5 m" in capsys.readouterr().err
    expected = {"moments": 3, "first_better": 3, "second_better": 0, "first_minus_second_m": -0.45}
    assert summary["comparison"] == pytest.approx(expected, abs=1e-3)
    assert "Where the second is worse" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert len(rows(tmp_path / "out" / "plans_second.csv")) == 11 * 9
    replay(bag, "--fail-above", 0.7, "--no-video")
    left = {path.name for path in (tmp_path / "out").glob("[!.]*")}
    assert left == {"plans.csv", "plans.mcap", "unplanned.csv", "report.html", "summary.json"}


def test_the_gate_is_not_passed_by_parking_or_by_scoring_nothing(replay, network, tmp_path):
    parked = write_bag(tmp_path / "parked", drive(40, lambda time: straight(0, 1)(max(time - 35, 0))))
    errors = replay(parked, "--fail-above", 0.5, "--no-video", status=1)["checkpoints"][0]["errors"]
    assert errors["mean_displacement_m"] < 0.5
    assert replay(write_bag(tmp_path / "short", drive(2)), "--fail-above", 99, status=1)["constant_velocity"] is None


def test_a_bag_that_was_trained_on_is_marked_whatever_its_name(replay, emplan, network, tmp_path, untrained_weights):
    assert emplan("prepare", "bag", write_bag(tmp_path / "bag", drive(2)), "-o", tmp_path / "set") == 0
    run = TrainingRun("bag", tuple(set(Dataset(tmp_path / "set").logs)), 4, 1)
    replace(Checkpoint.load(untrained_weights), trained_on=(run,)).save(tmp_path / "fitted")
    for start_s, trained, words in [
        (0, True, "trained on this bag"),
        (1, False, "same drive"),
        (99, False, "hindsight"),
    ]:
        bag = write_bag(tmp_path / f"copy {start_s}", drive(2, start_ns=at(start_s)))
        summary = replay(bag, "--no-video", weights=tmp_path / "fitted")
        assert summary["checkpoints"][0]["trained_on_this_bag"] == trained
        assert words in summary["caveats"][-1]


def test_a_clock_that_is_set_back_does_not_mix_two_drives(replay, network, tmp_path):
    again = [(topic, arrival_ns + 5_100_000_000, message) for topic, arrival_ns, message in drive(5, straight(9))]
    [found] = replay(write_bag(tmp_path / "bag", [*drive(5), *again]), "--no-video")["checkpoints"]
    assert (found["scored"], found["errors"]["mean_displacement_m"]) == (6, 0)


def test_an_interrupted_replay_keeps_its_plans_and_can_go_on(replay, network, tmp_path):
    bag = write_bag(tmp_path / "bag", drive(6))
    network.interrupt_at = 4
    summary = replay(bag, status=130)
    assert not summary["complete"]
    assert len(rows(tmp_path / "out" / "plans.csv")) == 4 * 9
    network.interrupt_at = None
    replay(bag, "--start", summary["caveats"][0].split("--start ")[1].split("`")[0], "--duration", 1.2)
    assert {int(row["stamp_ns"]) for row in rows(tmp_path / "out" / "plans.csv")} == {at(2), at(2.5)}


def encoded_as(encoding):
    for topic, arrival_ns, message in drive(2):
        yield topic, arrival_ns, replace(message, encoding=encoding) if topic == FRONT else message


def without(name):
    return (each for each in drive(2) if each[0] != name)


def doubled(name, copy):
    return (each for arrival in drive(2) for each in [arrival, *[(copy, *arrival[1:])] * (arrival[0] == name)])


@pytest.mark.parametrize(
    ("messages", "words"),
    [
        (partial(drive, 2, yaws={}), ["no camera", "/odom"]),
        (partial(without, "/odom"), ["no odometry"]),
        (partial(without, "/left/camera_info"), ["/left/image", "CameraInfo", "--calibration"]),
        (partial(without, "/tf_static"), ["transform between base_link and front"]),
        (partial(encoded_as, "nv99"), [FRONT, "nv99"]),
        (partial(drive, 2, yaws={"rear": 180}), ["road ahead"]),
        (partial(doubled, "/odom", "/gps/odom"), ["/gps/odom and /odom", "--odometry"]),
        (partial(doubled, FRONT, "/front/image_rect"), ["/front/image_rect", "--camera"]),
    ],
)
def test_an_unusable_bag_ends_in_one_message(replay, network, tmp_path, capsys, messages, words):
    replay(write_bag(tmp_path / "bag", messages()), status=2)
    said = capsys.readouterr().err
    assert all(word in said for word in [str(tmp_path / "bag"), *words]), said
    assert len(said.splitlines()) <= 2
    assert not (tmp_path / "out").exists()


def test_named_topics_settle_what_is_ambiguous(replay, network, tmp_path, capsys):
    bag = write_bag(tmp_path / "bag", doubled("/odom", "/gps/odom"))
    replay(bag, "--odometry", "/wheels", status=2)
    assert "It has these: /gps/odom, /odom" in capsys.readouterr().err
    summary = replay(bag, "--odometry", "/gps/odom", "--camera", FRONT, "--no-video")
    assert (summary["cameras"], summary["odometry"]) == ([FRONT], "/gps/odom")


def test_image_transports_zstd_copy_is_no_camera(replay, network, tmp_path):
    summary = replay(write_bag(tmp_path / "bag", doubled(FRONT, f"{FRONT}/zstd")), "--no-video")
    assert FRONT in summary["cameras"] and f"{FRONT}/zstd" not in summary["cameras"]


def test_other_results_are_not_overwritten(replay, network, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "summary.json").write_text('{"kind": "bag"}')
    replay(write_bag(tmp_path / "bag", drive(1)), status=2)
    assert (tmp_path / "out" / "summary.json").read_text() == '{"kind": "bag"}'


def test_other_peoples_bags_are_refused_with_the_true_cause(replay, shared, capsys):
    for bag in shared("data/other_bags").iterdir():
        if bag.suffix != ".txt":
            replay(bag, status=2)
            cause = {"rosbag2_empty": "no messages", "lichtblick_not_ros2.mcap": "not ROS"}.get(bag.name, "no camera")
            assert cause in capsys.readouterr().err


@pytest.mark.parametrize("own_process", [False, True])
def test_a_background_writer_writes_all_or_nothing(tmp_path, network, untrained_weights, own_process):
    pilot = Pilot(Planner(Checkpoint.load(untrained_weights), "cpu"), [FRONT])
    plans = [plan for topic, at_ns, message in drive(2, rate_hz=10) if (plan := pilot.step(topic, message, at_ns))]
    (tmp_path / "out").mkdir()
    with in_background(partial(plans_writer, tmp_path / "out" / "whole"), own_process) as write:
        for plan in plans:
            write(plan, plan.stamp_ns, plan.poses, b"", [])
    assert [int(row["stamp_ns"]) for row in rows(tmp_path / "out" / "whole.csv")[::9]] == [
        at(n / 10) for n in range(21)
    ]
    with (
        pytest.raises(AttributeError),
        in_background(partial(plans_writer, tmp_path / "out" / "no"), own_process) as write,
    ):
        write(None, 0, None, b"", [])
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"whole.csv", "whole.mcap"}


def test_the_workers_of_a_folder_can_write_as_they_would_beside_a_gpu(tmp_path):
    def work(path):
        with in_background(partial(table_writer, path, ["a"]), own_process=True) as write:
            write([[1]])

    joblib.Parallel(2)([joblib.delayed(work)(tmp_path / "a.csv")])
    assert rows(tmp_path / "a.csv") == [{"a": "1"}]


@pytest.mark.cuda
def test_cuda_gives_the_cpus_figures(replay, tmp_path):
    bag = write_bag(tmp_path / "bag", drive(5, jpeg=True))
    on_cpu, on_gpu = (replay(bag, "--device", device)["checkpoints"][0] for device in ("cpu", "cuda"))
    assert on_gpu["plans"] == on_cpu["plans"]
    assert on_gpu["errors"]["mean_displacement_m"] == pytest.approx(on_cpu["errors"]["mean_displacement_m"], rel=0.2)
    assert (tmp_path / "out" / "video.mp4").exists()
