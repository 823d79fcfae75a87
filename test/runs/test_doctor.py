import json

import cv2
import pytest

from emplan_ros.core.rig import standard_rig
from emplan_ros.logs.bags.inputs import Choices, find_inputs
from emplan_ros.logs.bags.reader import Bag
from emplan_ros.runs.doctor import Examination, TopicStats
from emplan_ros.sensors.calibration import Calibration
from test.logs.bags.drives import FRONT, START_NS, drive, write_bag


@pytest.fixture
def doctor(emplan, tmp_path, untrained_weights):
    def examine(messages):
        bag = write_bag(tmp_path / "bag", messages)
        status = emplan("doctor", bag, "--weights", untrained_weights, "-o", tmp_path / "out")
        return status, json.loads((tmp_path / "out/summary.json").read_bytes())

    return examine


def test_a_healthy_bag_gets_its_figures_a_picture_and_the_launch_command(doctor, capsys):
    status, summary = doctor((topic, at + 30_000_000, message) for topic, at, message in drive(2, rate_hz=10))
    assert (status, summary["problems"], summary["sets"]) == (0, [], 21)
    left = summary["topics"]["/left/image"]
    assert (left["rate_hz"], left["delay_ms"], left["dropped"]) == (10, 30, 0)
    assert left["calibration"] == "64x40 pinhole, 70 deg wide, at (1.60, 0.00, 1.80) m, yaw 55 deg, pitch 0 deg"
    assert cv2.imread(summary["picture"]).shape == (96, 384, 3)
    assert "cameras:=/front/image,/left/image,/right/image odometry:=/odom" in capsys.readouterr().out


@pytest.mark.parametrize("reads_classes", [False, True])
def test_one_camera_is_too_few_only_for_weights_that_learnt_on_one_rig(tmp_path, reads_classes):
    bag = Bag.open(write_bag(tmp_path / "bag", drive(1, rate_hz=10, yaws={"front": 0})))
    inputs = find_inputs(bag, Choices())
    examination = Examination(inputs, standard_rig(), (384, 96), Calibration(), reads_classes=reads_classes)
    examination.read(bag, 10)
    summary = examination.report(tmp_path)
    assert summary["sets"] and any("add cameras" in text for text in summary["advice"]) != reads_classes


def test_a_message_that_is_stamped_late_is_not_missing():
    stamps_ms = [10 * step + 7 * (step % 10 == 5) for step in range(100) if step != 50]
    assert TopicStats([stamp * 10**6 for stamp in stamps_ms]).figures()["dropped"] == 1


def without_every_fourth_frame(topic, at, _):
    return topic != FRONT or (at - START_NS) // 10**8 % 4 != 3


def on_another_clock(topic, _, message):
    if topic == FRONT:
        message.header.stamp.sec -= 37
    return True


def in_kilometres_an_hour(topic, _, message):
    if topic == "/odom":
        message.twist.twist.linear.x *= 3.6
    return True


@pytest.mark.parametrize(
    ("keep", "words"),
    [
        (without_every_fourth_frame, f"{FRONT}: 5 of 21 messages are missing"),
        (on_another_clock, f"{FRONT}: its stamps are on another clock"),
        (in_kilometres_an_hour, "publish the twist in m/s"),
        (lambda topic, *_: topic != "/left/camera_info", "waiting for its CameraInfo on /left/camera_info"),
        (lambda topic, *_: topic != "/tf_static", "waiting for a transform between base_link and left"),
        (lambda topic, at, _: topic != FRONT or at < START_NS + 10**9, f"{FRONT}: stale"),
    ],
)
def test_each_problem_is_named(doctor, keep, words):
    status, summary = doctor(each for each in drive(2, rate_hz=10) if keep(*each))
    assert status == 1 and any(words in problem for problem in summary["problems"])


def test_a_real_lidar_is_described_and_drawn(shared, emplan, tmp_path, capsys):
    assert emplan("doctor", shared("data/drives/kitti_town"), "--seconds", 3, "-o", tmp_path) == 0
    said = capsys.readouterr().out
    assert all(words in said for words in ("fixed to the vehicle at (-0.", "points:=/lidar/points", "the default car"))
    assert cv2.imread(str(tmp_path / "lidar.png")).shape == (800, 800, 3)
