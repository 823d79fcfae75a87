"""What cannot be right is refused by every command that reads a bag, with its source named."""

import numpy as np
import pytest

from emplan_ros.messages.basic import to_path
from test.logs.bags.drives import FRONT, ORIGIN, START_NS, drive, new, straight, write_bag


def black_with_noise(topic, arrival_ns, message):
    if topic.endswith("/image"):
        message.data[:] = np.random.default_rng(arrival_ns).integers(0, 6, len(message.data))


def unit_focal_length(topic, _, message):
    if topic == "/front/camera_info":
        message.k[[0, 4]] = 1


def crossed(topic, _, message):
    if topic in ("/left/image", "/right/image"):
        message.header = new(
            "std_msgs/Header", stamp=message.header.stamp, frame_id="right" if "left" in topic else "left"
        )


def swapped_mounts(topic, _, message):
    if topic == "/tf_static":
        message.transforms[0].child_frame_id, message.transforms[2].child_frame_id = "right", "left"


def half_a_second_off(topic, arrival_ns, message):
    if topic == "/left/image":
        message.header.stamp.sec, message.header.stamp.nanosec = divmod(arrival_ns + 500_000_000, 10**9)


def north_east_down(topic, _, message):
    if topic == "/odom":
        message.pose.pose.orientation.x, message.pose.pose.orientation.w = 1.0, 0.0


def freezing(topic, arrival_ns, message):
    if topic == "/odom" and arrival_ns >= START_NS + 4.5e9:
        message.pose.pose.position.x, message.twist.twist.linear.x = ORIGIN[0] + 22.5, 0.0


def going_grey(topic, arrival_ns, message):
    if topic == FRONT and arrival_ns >= START_NS + 0.3e9:
        message.data[:] = np.random.default_rng(arrival_ns).integers(126, 131, len(message.data))


@pytest.fixture
def statuses(emplan, tmp_path, untrained_weights, capsys):
    """Of doctor, replay and prepare, each of which must say the words."""

    def run(messages, words, commands=("doctor", "replay", "prepare")):
        bag, found = write_bag(tmp_path / "bag", messages), []
        options = {"replay": ["--no-video", "--device", "cpu"], "prepare": ["--workers", 1], "doctor": []}
        for command in commands:
            verb = [command, "bag"] if command == "prepare" else [command]
            found.append(
                emplan(*verb, bag, "--weights", untrained_weights, *options[command], "-o", tmp_path / command)
            )
            assert words in "".join(capsys.readouterr()), command
        return found

    return run


def spoilt(spoil, seconds):
    for arrival in drive(seconds, rate_hz=10):
        spoil(*arrival)
        yield arrival


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (black_with_noise, "/image: its picture shows nothing"),
        (unit_focal_length, f"{FRONT}: no lens has fx = 1 "),
        (crossed, "/left/image: its images are of right"),
        (swapped_mounts, "/left/image, /right/image: by their names"),
        (half_a_second_off, "/left/image: on arrival, its stamps are +0.50 s"),
        (north_east_down, "/odom: the z axis of map is not the car's up"),
    ],
)
def test_a_bag_that_is_wrong_throughout(statuses, spoil, words):
    assert statuses(spoilt(spoil, 1), words) == [1, 2, 2]


@pytest.mark.parametrize(
    ("spoil", "words"),
    [(freezing, "/odom: its speed leapt from 5.0 to 0.0 m/s"), (going_grey, f"{FRONT}: its picture shows nothing")],
)
def test_a_bag_that_goes_wrong_is_used_up_to_there(statuses, spoil, words):
    assert statuses(spoilt(spoil, 5), words) == [1, 0, 0]


def test_a_route_behind_the_car(statuses):
    ahead, behind = (np.array([[*ORIGIN, 0], [ORIGIN[0] + far, ORIGIN[1], 0]]) for far in (90, -90))
    routes = [("/route", START_NS + at, to_path(new, 0, "map", line)) for at, line in ((0, ahead), (10**9, behind))]
    messages = sorted([*routes, *drive(2)], key=lambda arrival: arrival[1])
    assert statuses(messages, "/route: the route runs against", ["doctor", "replay"]) == [1, 0]


@pytest.mark.parametrize(("speed", "words"), [(30, "does 30.0 m/s"), (-4, "reverses at 4.0 m/s")])
def test_a_speed_that_the_weights_do_not_know(statuses, speed, words):
    assert statuses(drive(1, straight(speed)), f"weights: the car {words}", ["doctor", "replay"]) == [1, 0]
