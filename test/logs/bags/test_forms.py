"""Video and bare poses give the observations of pictures and odometry."""

from functools import partial

import numpy as np
import pytest

from emplan_ros.core.errors import InputError
from emplan_ros.core.observation import Command
from emplan_ros.core.rig import standard_rig
from emplan_ros.core.stamps import stamp_ns
from emplan_ros.logs.bags.inputs import Choices, find_inputs
from emplan_ros.logs.bags.reader import Bag, find_bags
from emplan_ros.logs.bags.recording import Recording
from emplan_ros.messages.basic import to_header, to_pose, to_tf
from emplan_ros.sensors.observer import Observer
from test.logs.bags.drives import START_NS, circle, drive, new, write_bag
from test.logs.bags.forms import as_video, without_odometry
from test.sensors.encoding import X264, X265


@pytest.fixture
def observe(tmp_path_factory):
    def run(messages):
        """Observations by tenths of a second, and the codes of the faults that came after the first."""
        bag = Bag.open(write_bag(tmp_path_factory.mktemp("forms") / "bag", messages))
        inputs = find_inputs(bag, Choices())
        new_observer = partial(Observer, standard_rig(), (96, 24), inputs.cameras)
        recording = Recording.survey(bag, inputs, new_observer)
        observer, seen, faults = recording.connect(new_observer()), {}, set()
        for topic, arrival_ns, message in recording.messages():
            if frames := observer.add(topic, message, arrival_ns):
                seen[(frames.stamp_ns - START_NS) // 10**8] = observer.observe(frames, Command.FORWARD)
            faults |= {(str(fault.code), fault.source) for fault in observer.faults(arrival_ns) if seen}
        return seen, faults

    return run


def bend():
    return list(drive(2.5, circle(8, 40), rate_hz=10))


@pytest.mark.parametrize("encoder", [X264, X265], ids=["h264", "h265"])
@pytest.mark.parametrize("form", ["compressed", "ffmpeg", "foxglove"])
def test_video_gives_every_frame(observe, form, encoder):
    (truth, _), (seen, faults) = observe(bend()), observe(as_video(bend(), form, encoder))
    assert (list(seen), faults) == (list(range(26)), set())
    for tick in (0, 7, 25):
        grey, own, other = (
            each.pixels @ [0.3, 0.59, 0.11] for each in (seen[tick], truth[tick], truth[tick - 1 if tick else 1])
        )
        assert np.abs(grey - own).mean() < np.abs(grey - other).mean() / 3


def test_a_late_start_and_a_lost_packet_are_faults_until_the_next_key_frame(observe):
    messages = as_video(bend(), "ffmpeg")
    lost = {("/front/image/ffmpeg", START_NS + tick * 10**8) for tick in (0, 1, 14)}
    seen, faults = observe(each for each in messages if each[:2] not in lost)
    assert list(seen) == [10, 11, 12, 13, *range(20, 26)]
    assert ("undecodable", "/front/image/ffmpeg") in faults


def test_video_with_no_key_frame_is_refused_by_name(observe):
    messages = as_video(bend(), "foxglove", g="100")
    with pytest.raises(InputError, match="/front/image/foxglove: its video has had no key frame"):
        observe(each for each in messages if each[:2] != ("/front/image/foxglove", START_NS))


@pytest.mark.parametrize("form", ["tf", "PoseStamped", "PoseWithCovarianceStamped"])
def test_a_bare_pose_gives_the_motion_in_every_frame(observe, form):
    goal = new("geometry_msgs/PoseStamped", header=to_header(new, START_NS, "map"))
    (truth, _), (seen, faults) = (
        observe(bend()),
        observe([("/goal_pose", START_NS, goal), *without_odometry(bend(), form)]),
    )
    assert (list(seen), faults) == (list(range(26)), set())
    for tick in range(7, 26):
        assert seen[tick].ego.pose == pytest.approx(truth[tick].ego.pose, rel=0, abs=1e-6)
        assert seen[tick].status == pytest.approx(truth[tick].status, abs=0.1)


def with_other_frames(messages):
    """A wheel that turns, and a localiser that keeps correcting the odometry."""
    for number, (topic, arrival_ns, message) in enumerate(messages):
        yield topic, arrival_ns, message
        for parent, child in [("base_link", "wheel"), ("earth", "map")] * (topic == "/front/image"):
            yield "/tf", arrival_ns, to_tf(new, stamp_ns(message), parent, child, to_pose(new, np.full(3, number)))


@pytest.mark.parametrize("form", ["tf", "PoseStamped"])
@pytest.mark.parametrize("base", ["base_link", "egovehicle"])
def test_of_all_that_moves_on_tf_only_the_vehicle_counts(observe, form, base):
    messages = bend()
    for _, _, message in messages:
        for mount in getattr(message, "transforms", []):
            mount.header.frame_id = base
        if hasattr(message, "twist"):
            message.child_frame_id = base
    messages = with_other_frames(without_odometry(messages, form))
    if (form, base) == ("PoseStamped", "egovehicle"):  # nothing says whose pose it is
        with pytest.raises(InputError, match="between base_link and front"):
            observe(messages)
    else:
        seen, faults = observe(messages)
        assert (len(seen), faults, seen[20].ego.frame_id) == (26, set(), "map")
        assert seen[20].ego.velocity == pytest.approx([8, 0], abs=0.05)


def test_tf_that_does_not_move_the_vehicle_is_no_odometry(observe):
    with pytest.raises(InputError, match="no odometry, since /tf does not move base_link"):
        observe(with_other_frames(each for each in bend() if each[0] != "/odom"))


@pytest.mark.parametrize("logged_ns", [0, START_NS - 600 * 10**9])
def test_latched_messages_that_were_logged_long_before_do_not_start_the_bag(tmp_path, logged_ns):
    messages = list(drive(2))
    early = [(topic, logged_ns + number, message) for number, (topic, _, message) in enumerate([messages[0]] * 2)]
    bag = Bag.open(
        write_bag(tmp_path / "bag", [*early, ("/left/camera_info", logged_ns + 2, messages[2][2]), *messages[1:]])
    )
    assert bag.span_ns == (START_NS, START_NS + 2 * 10**9)
    assert [arrival_ns for _, arrival_ns, _ in bag.messages(["/tf_static"])] == [START_NS] * 2


def test_a_damaged_file_and_a_replays_results_do_not_hide_or_add_bags(tmp_path):
    good = (write_bag(tmp_path / "made", drive(1)) / "made.mcap").read_bytes()
    (tmp_path / "week/results").mkdir(parents=True)
    files = {"run_1.mcap": b"not a bag", "run_2.mcap": good, "results/plans.mcap": good, "results/.emplan-replay": b""}
    for name, content in files.items():
        (tmp_path / "week" / name).write_bytes(content)
    assert [bag.name for bag in find_bags(tmp_path / "week")] == ["run_1.mcap", "run_2.mcap"]
