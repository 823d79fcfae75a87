import threading

import numpy as np
import pytest
from rosbags.highlevel import AnyReader

from emplan_ros.core.errors import InputError
from emplan_ros.core.observation import Command
from emplan_ros.core.rig import standard_rig
from emplan_ros.sensors import strip
from emplan_ros.sensors.calibration import Calibration, CameraSettings
from emplan_ros.sensors.observer import Observer
from emplan_ros.sensors.picture import Picture
from test.sensors.drive import START, Run, calibrated, messages_of, script, without
from test.sensors.messages import CAMERAS, RIG, SIZE, TOPICS, CompressedImage, compressed, header, photograph, pinhole

LEFT, FRONT, RIGHT = TOPICS


def shift(messages, seconds):
    for message in messages:
        message.header = header(message.header.stamp.sec + message.header.stamp.nanosec / 1e9 + seconds, "map")


def indices(frames):
    """Which of its frames each camera gave."""
    return [int(part.picture.data[0, 0, 0]) for part in frames.parts.values()]


def test_a_healthy_drive_gives_every_set_and_no_fault():
    observer = calibrated()
    run = Run(observer, script(phases=(0.016, 0.008, 0)))
    assert [indices(frames) for frames in run.sets.values()] == [[index] * 3 for index in range(20)]
    assert not run.faults and not observer.skipped and not observer.resets
    observation = observer.observe(run.sets[1.008], Command.LEFT)
    assert np.allclose(observation.ego.pose - [5e5, 4e6, 0], [10.08, 0, 0], atol=1e-6)
    assert observation.status == pytest.approx([1, 0, 0, 0, 10, 0, 0, 0], abs=1e-9)


@pytest.mark.parametrize("name", ["nuplan_street", "nuplan_left_turn"])
def test_a_real_bag_gives_every_set(shared, name):
    with AnyReader([shared(f"data/bags/{name}")]) as bag:
        observer = Observer(standard_rig(), (384, 96), [topic for topic in bag.topics if "compressed" in topic])
        sets = []
        for each, arrival, data in bag.messages([each for each in bag.connections if each.topic != "/tf"]):
            sets += filter(None, [observer.add(each.topic, bag.deserialize(data, each.msgtype), arrival)])
            assert not (sets and observer.faults(arrival))
    assert len(sets) == 16 and not observer.skipped and "front" in sets[0].front.camera.name
    assert observer.observe(sets[-1], Command.FORWARD).strip.shape == (96, 384, 3)


@pytest.mark.parametrize("rates", [(10, 10, 10), (30, 10, 20), (10, 30, 15), (12, 11, 10), (2, 30, 30)])
@pytest.mark.parametrize("seed", range(4))
def test_free_running_cameras_give_a_tight_set_for_each_slowest_frame(rates, seed):
    phases = np.random.default_rng(seed).random(3) / rates
    observer = calibrated()
    run = Run(observer, script(4, rates=rates, phases=phases))
    assert len(run.between(1.5, 3.499)) >= 2 * min(rates) - 1
    assert not [fault for arrival, fault in run.faults if 1.5 < arrival < 4]
    for t in run.between(1.5, 3.5):
        assert np.ptp(indices(run.sets[t]) / np.array(rates) + phases) <= 0.6 * sum(1 / np.sort(rates)[1:])


@pytest.mark.parametrize(("rate", "jitter_s"), [(10, 0.01), (30, 0.008), (30, 0.015)])
def test_free_running_cameras_that_are_stamped_on_receipt_are_no_fault(rate, jitter_s):
    random = np.random.default_rng(0)
    events = script(300 / rate, rates=[rate] * 3, phases=(0.5 / rate, 0, 0.48 / rate))
    for event in (event for event in events if event[1] != "/odom"):
        delay = min(random.exponential(jitter_s), 0.9 / rate)
        event[0] += delay
        shift([event[2]], delay)
    run = Run(calibrated(), sorted(events, key=lambda event: event[0]))
    assert len(run.sets) > 240 and not [fault for arrival, fault in run.faults if arrival > 1]


def test_lost_frames_never_mix_moments_and_each_frame_is_accounted_for():
    random = np.random.default_rng(0)
    events = [event for event in script(10) if event[1] == "/odom" or not 0.3 < event[0] < 9.9 or random.random() > 0.2]
    heard = set()
    observer = calibrated()
    observer.on_skip = lambda *skip: heard.add(skip)
    run = Run(observer, events)
    arrived = [{message.data[0] for message in messages_of(events, topic)} for topic in TOPICS]
    assert [indices(frames) for frames in run.sets.values()] == [[i] * 3 for i in sorted(set.intersection(*arrived))]
    assert observer.skipped == {"no partner": sum(map(len, arrived)) - 3 * len(run.sets)} == {"no partner": len(heard)}


@pytest.mark.parametrize(("rates", "limit"), [((30, 30, 30), 10), ((30, 10, 30), None), ((10, 30, 30), None)])
def test_only_frames_that_make_a_set_are_decoded_and_never_by_the_caller(monkeypatch, rates, limit):
    threads, started, decoded = [], [], threading.Event()
    start = strip.StripPart.start
    monkeypatch.setattr(strip, "_WORTH_A_THREAD", 0)
    monkeypatch.setattr(strip.StripPart, "start", lambda part: (started.append(part), start(part)))
    monkeypatch.setattr(Picture, "sample", lambda *_: (threads.append(threading.current_thread()), decoded.set()))
    observer = calibrated(max_rate_hz=limit)
    run = Run(observer, script(3, rates=rates))
    used = [part for t in run.between(0.5, 3) for part in run.sets[t].parts.values()]
    assert len(used) == 75 and set(started[-60:]) <= set(used) | set(started[-3:])
    assert observer.skipped["faster than needed"] > 90 and not run.faults
    assert decoded.wait(30) and threading.current_thread() not in threads


def test_a_camera_outside_the_view_is_not_waited_for():
    observer = calibrated([*CAMERAS, pinhole("/rear/image", 180)])
    run = Run(observer, script())
    assert len(run.sets) == 20 and not run.faults


def test_it_says_what_it_is_waiting_for():
    faults = Observer(RIG, SIZE, [FRONT]).faults(0)
    assert [fault.code for fault in faults] == ["waiting"] * 3
    assert "/front/camera_info" in str(faults[0]) and str(faults[2]).startswith("odometry")


def assert_interrupted(events, kind, topic, by):
    """A fault from 1 s to 2 s is named by the time `by`, gives no set, and leaves no trace."""
    observer = calibrated()
    run = Run(observer, events)
    named = [arrival for arrival, fault in run.faults if fault.code == kind and topic in str(fault)]
    assert 1 <= named[0] <= by and max(arrival for arrival, _ in run.faults) < 2.1
    assert not run.between(1.1, 1.9) and len(run.between(0, 0.9)) == 10 and len(run.between(2.1, 3)) == 9
    return observer


@pytest.mark.parametrize("topic", [*TOPICS, "/odom"])
def test_a_dead_sensor(topic):
    observer = assert_interrupted(without(script(3), topic, 1, 2), "stale", topic, by=1.23)
    assert observer.skipped["no odometry" if topic == "/odom" else "no partner"] >= 9


def test_stale_is_relative_to_the_period():
    assert not Run(calibrated(), script(4, rates=(2, 2, 2))).faults
    run = Run(calibrated(), without(script(4, rates=(2, 2, 2)), LEFT, 2))
    assert run.faults[0][0] == pytest.approx(1.525 + 1.25, abs=0.02)


def test_a_frozen_camera():
    events = script(3)
    last, *repeats = messages_of(events, RIGHT, 0.9, 2)
    for message in repeats:
        message.data = last.data
    assert assert_interrupted(events, "frozen", RIGHT, by=1.13).skipped["frozen"] == 10


def test_identical_frames_are_fine_while_standing_but_stopping_cures_no_frozen_camera():
    for moved in (False, True):
        events = script(3, speed=0)
        for message in messages_of(events, FRONT):
            message.data = messages_of(events, FRONT)[0].data
        for message in messages_of(events, "/odom"):  # noise, which a long wait would add up
            message.twist.twist.linear.x = 0.095
        for message in messages_of(events, "/odom", 0, 0.5 * moved):
            message.twist.twist.linear.x = 1.0
        assert len(Run(calibrated(), events).between(1, 3)) == (0 if moved else 20)


def test_a_driver_that_repeats_its_last_message_is_stale():
    events = script(3)
    last, *repeats = messages_of(events, LEFT, 0.9, 2)
    for message in repeats:
        vars(message).update(vars(last))
    assert_interrupted(events, "stale", LEFT, by=1.21)


def test_an_undecodable_camera():
    events = script(3)
    for message in messages_of(events, LEFT, 1, 2):
        message.data = message.data[:-1]
    assert_interrupted(events, "undecodable", LEFT, by=1.03)


def test_damage_that_only_decoding_shows():
    events, observer = script(0.1), calibrated()
    file = compressed(photograph(CAMERAS[0])).data
    event = next(event for event in events if event[1] == LEFT)
    event[2] = CompressedImage(header=event[2].header, format="jpeg", data=file[:-200])
    with pytest.raises(InputError, match=f"{LEFT}: the image cannot be decoded"):
        observer.observe(Run(observer, events).sets[0], Command.FORWARD)
    assert [fault.code for fault in observer.faults(10**8)] == ["undecodable"]


@pytest.mark.parametrize("field", ["position", "orientation", "linear"])
def test_non_finite_odometry(field):
    events = script(3)
    for message in messages_of(events, "/odom", 1, 2):
        (vars(message.pose.pose) | vars(message.twist.twist))[field].x = np.nan
    assert_interrupted(events, "non-finite", "/odom", by=1)


@pytest.mark.parametrize(
    ("seconds", "kind"), [(37, "clock"), (-900, "clock"), (-0.8, "late"), (0.9, "clock"), (0.5, "clock")]
)
def test_stamps_on_another_clock_are_named_and_a_time_offset_cures_them(seconds, kind):
    events = script()
    for topic in TOPICS:
        shift(messages_of(events, topic), seconds)
    run = Run(calibrated(), events)
    assert not run.sets and {fault.code for _, fault in run.faults} == {kind}
    calibration = Calibration(dict.fromkeys(TOPICS, CameraSettings(time_offset_s=-seconds)))
    assert len(Run(calibrated(calibration=calibration), events).between(0, 1.9)) == 20


@pytest.mark.parametrize("seconds", [-0.5, -0.3, 0.3, 0.5])
@pytest.mark.parametrize("topic", [LEFT, FRONT])
def test_one_camera_whose_stamps_are_off_by_whole_periods_is_named(topic, seconds):
    events = script(3)
    shift(messages_of(events, topic), seconds)
    run = Run(calibrated(), events)
    assert not run.sets and {fault.source for arrival, fault in run.faults if arrival < 3} == {topic}


def test_a_camera_that_takes_longer_on_the_way_and_a_passing_delay_are_no_fault():
    events = script(3)
    for event in events:
        event[0] += 0.15 * (event[1] == LEFT)
        event[0] = max(event[0], 1.15) if event[1] == "/odom" and event[0] > 1 else event[0]
    run = Run(calibrated(), sorted(events, key=lambda event: event[0]))
    assert len(run.sets) >= 28 and not [fault for arrival, fault in run.faults if 0.3 < arrival < 3]


def test_frames_that_a_wrong_twist_costs_are_counted_under_it():
    events, observer = script(), calibrated()
    for message in messages_of(events, "/odom"):
        message.twist.twist.linear.x = 0.0
    Run(observer, events)
    assert list(observer.skipped) == ["twist"]


def test_stamps_left_at_zero():
    events = script()
    for message in messages_of(events, LEFT):
        message.header = header(0)
    assert {fault.code for _, fault in Run(calibrated(), events).faults} == {"clock"}


@pytest.mark.parametrize("clock_loops_too", [False, True])
def test_a_looping_bag_gives_the_same_sets_again(clock_loops_too):
    observer = calibrated()
    first = Run(observer, script())
    second = Run(observer, [[arrival + (0 if clock_loops_too else 2.1), *rest] for arrival, *rest in script()])
    assert list(first.sets) == list(second.sets) and not second.faults
    assert {frames.resets for frames in second.sets.values()} == {1} and "back" in observer.reset_reason
    assert np.array_equal(first.sets[0].ego.acceleration, second.sets[0].ego.acceleration)


@pytest.mark.parametrize("jump", [3600, -100])
def test_a_clock_jump(jump):
    events, observer = script(), calibrated()
    shift([message for arrival, _, message in events if arrival >= 1], jump)
    run = Run(observer, events)
    assert len(run.sets) == 20 and observer.resets == 1 and not run.faults


def test_no_state_is_interpolated_across_a_relocalisation():
    events, observer = script(phases=(0.01, 0.01, 0.01)), calibrated()
    for message in messages_of(events, "/odom", 1.01):
        message.pose.pose.position.y += 3
    run = Run(observer, events)
    assert len(run.sets) == 19 and observer.resets == 1 and not run.faults
    for t, frames in run.sets.items():
        assert frames.ego.pose[1] == 4e6 + 3 * frames.resets and frames.resets == (t > 1)
        assert frames.stamp_ns == round((START + t) * 1e9)
