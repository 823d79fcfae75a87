import queue
import threading
from dataclasses import replace

import numpy as np
import pytest

from emplan_ros.behavior.pipeline import BehaviorPipeline
from emplan_ros.behavior.prompt import MAX_INSTRUCTION_CHARACTERS
from emplan_ros.core.decision import PathState, SpeedState
from emplan_ros.core.errors import InputError
from emplan_ros.core.observation import Command
from emplan_ros.core.verdict import Outcome, Verdict
from emplan_ros.logs.bags.types import typestore
from emplan_ros.messages.car import POINTS, CarMessages
from emplan_ros.messages.factory import bag_factory
from emplan_ros.nodes.decode_scheduler import DecodeScheduler
from emplan_ros.sensors.picture import Picture
from emplan_ros.sensors.strip import StripBuilder
from emplan_ros.sim.rig import behavior_rig, rear_camera, sim_rig
from test.behavior.scripted import ScriptedAdvisor, checkpoint
from test.sensors.messages import photograph, pinhole, tiles

CAMERAS = (*sim_rig().cameras, rear_camera())
SPEED, LIDAR = 10.0, (1.0, 0.0, 2.0)


class Drive:
    """Along the x axis, 1 m left of a route that ends at x = 1090. A picture's top tells when it was taken."""

    def __init__(self, cameras=CAMERAS, **config):
        self.advisor, self.cameras = ScriptedAdvisor(checkpoint(**config)), cameras
        self.messages = CarMessages(bag_factory(typestore()), cameras, LIDAR)
        self.pipeline = BehaviorPipeline(self.advisor, self.messages.image_topics)
        self.now_ns = 0
        for topic, message in self.messages.constants(0, np.array([[900.0, -1], [1090, -1]])):
            self.pipeline.step(topic, message, 0)

    def readings(self, seconds):
        self.now_ns, grey = round(seconds * 1e9), round(seconds * 30) % 256
        images = [tiles(camera.height, camera.width, grey) for camera in self.cameras]
        for image in images:
            image[:8] = grey
        return self.messages.readings(self.now_ns, np.array([SPEED * seconds, 0, 0]), SPEED, 0, images)

    def play(self, start, end, rate_hz=10, lost=()):
        """The seconds of the decisions."""
        times = np.arange(round(start * rate_hz), round(end * rate_hz)) / rate_hz
        readings = (each for time in times for each in self.readings(time) if each[0] not in lost)
        decisions = filter(None, (self.pipeline.step(*each, self.now_ns) for each in readings))
        return [round(decision.stamp_ns / 1e9, 2) for decision in decisions]

    def jobs(self, start, end):
        readings = (each for time in np.arange(start * 10, end * 10) / 10 for each in self.readings(time))
        return list(filter(None, (self.pipeline.add(*each, self.now_ns) for each in readings)))

    def faults(self):
        return " ".join(map(str, self.pipeline.faults(self.now_ns)))

    def gaps(self):
        """Between the frames of each percept, in seconds, by their pixels."""
        greys = [[int(strip[0, 0, 0]) for strip in percept.strips] for percept in self.advisor.percepts]
        return np.diff(greys) % 256 / 30


def test_the_simulated_cameras_are_the_views_pixel_for_pixel():
    images = np.random.default_rng(0).integers(0, 256, (4, 96, 128, 3), np.uint8)
    strip = StripBuilder(behavior_rig(), (512, 96), CAMERAS)(list(images))
    assert np.array_equal(strip, np.hstack(images))


@pytest.mark.parametrize("cameras", [CAMERAS, [pinhole(str(yaw), yaw, 800, 720, 400) for yaw in (0, 60, 180, -60)]])
def test_each_view_shows_its_own_directions(cameras):
    builder = StripBuilder(behavior_rig(), (512, 96), cameras)
    truth = np.hstack([photograph(camera) for camera in behavior_rig().cameras])
    assert builder.coverage.panels == (1, 1, 1, 1)
    assert np.abs(builder([photograph(camera) for camera in cameras]).astype(int) - truth).max() <= 2


@pytest.mark.parametrize("rate_hz", [2, 10, 30])
def test_frames_are_half_a_second_apart_and_only_those_are_decoded(rate_hz, monkeypatch):
    decoded, sample = [], Picture.sample
    monkeypatch.setattr(Picture, "sample", lambda *arguments: decoded.append(1) or sample(*arguments))
    drive = Drive(frames=3)
    assert drive.play(100, 102.5, rate_hz) == [101, 101.5, 102]
    assert drive.gaps() == pytest.approx(np.full((3, 2), 0.5))
    assert len(decoded) == 5 * len(CAMERAS) and not drive.faults()


def test_the_status_is_of_the_route():
    drive = Drive()
    drive.play(100, 100.6)
    assert drive.advisor.percepts[0].status == pytest.approx([*np.eye(4)[Command.FORWARD], SPEED, 1, 85])


def test_a_slow_model_skips_decisions_but_not_frames():
    drive = Drive()
    for job in drive.jobs(100, 104)[::3]:
        drive.pipeline.run(job)
    assert drive.gaps() == pytest.approx(np.full((3, 1), 0.5))


def test_a_silent_rear_camera_ends_decisions_until_there_is_a_new_history():
    drive = Drive()
    assert drive.play(100, 101) == [100.5]
    assert drive.play(101, 102, lost=["/sim/rear/image"]) == [] and "/sim/rear/image: stale" in drive.faults()
    assert drive.play(102, 102.5) == [] and "1.50 s apart" in drive.faults()
    assert drive.play(102.5, 103) == [102.5] and not drive.faults()
    assert drive.gaps() == pytest.approx(np.full((2, 1), 0.5))


@pytest.mark.parametrize("resumed", [95, 105])
def test_no_decision_or_history_survives_a_jump_in_time(resumed):
    drive = Drive()
    job = drive.pipeline.run(*drive.jobs(100, 101))
    assert drive.play(resumed, resumed + 1) == [resumed + 0.5]
    assert drive.pipeline.finish(replace(job, now_ns=drive.now_ns), drive.now_ns) is None
    assert drive.gaps() == pytest.approx(np.full((2, 1), 0.5))


def test_a_decision_that_took_too_long_is_withheld():
    drive = Drive()
    job = drive.jobs(100, 103)[0]
    assert "too long" in drive.pipeline.faults(drive.now_ns, job)[0].text
    assert drive.pipeline.finish(drive.pipeline.run(job), drive.now_ns) is None and "too long" in drive.faults()


def test_without_a_view_behind_there_is_no_decision():
    drive = Drive(CAMERAS[:3])
    assert drive.play(100, 102) == [] and "0% of the model's rear view" in drive.faults()


def test_a_failure_is_a_fault_until_the_next_decision():
    drive = Drive()
    drive.pipeline.instruct("crash")
    assert drive.play(100, 101) == [] and drive.faults() == "inference: RuntimeError: CUDA error: out of memory"
    with pytest.raises(InputError, match="no decision"):
        drive.pipeline.explain()
    drive.pipeline.instruct(" LEFT_CHANGE\nSTOP ")
    with pytest.raises(InputError, match="Shorten"):
        drive.pipeline.instruct("x" * (MAX_INSTRUCTION_CHARACTERS + 1))
    assert drive.play(101, 101.5) == [101] and not drive.faults()
    why = drive.pipeline.explain()
    assert (why.decision.path, why.decision.speed) == (PathState.LEFT_CHANGE, SpeedState.STOP)
    assert why.text == "I was told LEFT_CHANGE STOP"


def test_two_sweeps_are_moved_to_the_moment_of_the_images():
    drive = Drive(lidar=True)
    assert drive.play(100, 100.9) == [] and "waiting for a first PointCloud2" in drive.faults()
    for start, end, ahead in ((100.9, 101.5, 20.0), (101.5, 102.5, 14.0)):  # a post, swept at 100.8 s and at 101.4 s
        drive.pipeline.step(POINTS, drive.messages.cloud(drive.now_ns, np.array([[ahead, 3, -1]])), drive.now_ns)
        decided = drive.play(start, end)
    assert decided == [101.5] and f"{POINTS}: its newest cloud is -0.60 s" in drive.faults()
    (percept,) = drive.advisor.percepts
    for cloud in (percept.cloud, percept.earlier_cloud):
        assert cloud[0] == pytest.approx([14 + LIDAR[0] - 0.1 * SPEED, 3, 1], abs=0.02)
    assert percept.cloud_ages_s == pytest.approx((0.1, 0.7))


@pytest.mark.parametrize("said", ["FOLLOW", "RIGHT_CHANGE"])
@pytest.mark.parametrize(
    ("lane", "along", "speed", "held"),
    [
        (1, 2, SPEED, True),
        (1, -8, SPEED + 5, True),
        (1, -8, SPEED, False),
        (1, 12, SPEED, False),
        (0, 2, SPEED, False),  # The car never left its lane. The route lies off, among parked cars.
    ],
)
def test_the_car_is_kept_out_of_the_routes_lane_while_a_vehicle_is_beside_it_there(said, lane, along, speed, held):
    drive = Drive(lidar=True)
    for topic, message in drive.messages.constants(0, np.array([[900.0, -3.5], [1090, -3.5]])):
        drive.pipeline.step(topic, message, 0)
    drive.pipeline.instruct(f"{said} KEEP")
    for time in np.arange(1000, 1011) / 10:
        drive.now_ns, x = round(time * 1e9), along + (speed - SPEED) * (time - 101)
        drive.pipeline.on_verdict(drive.now_ns, Verdict(None, Outcome.FOLLOWED, lane=lane))
        point = np.array([[x - LIDAR[0], -3.5, -1]])
        drive.pipeline.step(POINTS, drive.messages.cloud(drive.now_ns, point), drive.now_ns)
        decisions = [drive.pipeline.step(*each, drive.now_ns) for each in drive.readings(time)]
    (decision,) = filter(None, decisions)
    assert (decision.path.name, decision.speed.name) == ("LEFT_BORROW" if held else said, "KEEP")
    assert ("beside me" in drive.pipeline.explain().text) == held


def test_the_model_is_told_the_route_and_what_the_planner_would_do_while_that_is_fresh():
    drive = Drive()
    drive.pipeline.on_verdict(
        round(100.4e9), Verdict(None, Outcome.FOLLOWED, imitation_speeds=(9.0,) * 8, would_go=True)
    )
    drive.play(100, 101.6)
    fresh, _, stale = drive.advisor.percepts
    assert fresh.route[[0, 24, -1]] == pytest.approx(np.array([[-48, -1], [0, -1], [48, -1]]))
    assert fresh.planner_goes and fresh.imitation_speeds.tolist() == [9] * 8
    assert not stale.planner_goes and stale.imitation_speeds is None


def test_decisions_are_made_between_the_tokens_of_an_explanation():
    drive, events = Drive(), queue.Queue()
    jobs, asked = drive.jobs(100, 104), threading.Event()
    turns = DecodeScheduler(drive.pipeline, lambda job: events.put(job.decision.path))
    turns.ask(events.put)
    assert "no decision" in events.get(timeout=60)
    turns.offer(jobs.pop(0))
    assert events.get(timeout=60) == PathState.FOLLOW
    drive.pipeline.instruct("LEFT_CHANGE KEEP")
    drive.advisor.token = lambda: turns.offer(jobs.pop(0))
    turns.ask(lambda answer: (events.put(answer.text), asked.set()))
    assert asked.wait(60)
    turns.close()
    order = list(events.queue)
    assert order[:3] == [PathState.LEFT_CHANGE] * 3 and "I was told FOLLOW ACCELERATE" in order
