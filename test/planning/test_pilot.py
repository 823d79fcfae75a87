"""What is hard to arrange over DDS. test/nodes/test_safe_stop.py injects the ordinary faults."""

from dataclasses import replace

import numpy as np
import pytest

from emplan_ros.inference import cpu
from emplan_ros.logs.bags.types import typestore
from emplan_ros.messages.basic import to_path
from emplan_ros.messages.factory import bag_factory
from emplan_ros.planning.pilot import Pilot
from emplan_ros.planning.planner import Planner
from emplan_ros.planning.status import PilotStatus
from emplan_ros.sensors.calibration import Calibration
from test.planning.scripted import FIT, SPEED, ScriptedInference, checkpoint, picture
from test.sensors.messages import CAMERAS, TOPICS, camera_info, image, mount, odometry


@pytest.fixture
def pilot(monkeypatch):
    monkeypatch.setattr(cpu, "CpuInference", ScriptedInference)
    pilot = Pilot(Planner(checkpoint(), "cpu"), TOPICS, Calibration(base_frame="base_link"))
    for camera in CAMERAS:
        pilot.add(camera.name, camera_info(camera), 0)
        pilot.add("/tf_static", mount(camera), 0)
    return pilot


def arrivals(first, last, aside=lambda tick: 0, dead=lambda tick: False):
    """Odometry each 20 ms tick, and the frames of every fifth two ticks later."""
    for tick in range(first, last):
        seconds, now_ns = 100 + tick / 50, tick * 20_000_000
        yield "/odom", odometry(seconds, (SPEED * seconds, aside(tick), 0), (SPEED, 0, 0)), now_ns
        for camera in CAMERAS[dead(tick) :] if tick % 5 == 2 else ():
            yield camera.name, image(picture(camera, number=tick), seconds=seconds - 0.04), now_ns


def plans(pilot, messages):
    return [(arrival[2] / 1e9, plan) for arrival in messages if (plan := pilot.step(*arrival))]


def test_a_localisation_that_keeps_jumping_is_a_stop_and_not_silence(pilot):
    jumping = plans(pilot, arrivals(0, 150, aside=lambda tick: 5 * (tick // 2 % 2) if tick >= 50 else 0))
    stops = [(at, plan.stop) for at, plan in jumping if plan.stop]
    assert 1 < stops[0][0] <= 1.3 and "pose jumped, repeatedly" in stops[0][1]
    assert len(stops) >= 16


def test_a_relocalisation_does_not_excuse_a_dead_camera(pilot):
    given = plans(pilot, arrivals(0, 200, aside=lambda tick: 30 * (tick >= 100), dead=lambda tick: tick >= 50))
    assert all(plan.stop for at, plan in given if at > 1)
    assert given[-1][0] > 3.8 and given[-1][1].poses[:, 1] == pytest.approx(30)


def test_a_plan_from_before_a_jump_or_a_fault_is_never_driven(pilot):
    jobs = [job for arrival in arrivals(0, 50) if (job := pilot.add(*arrival))]
    assert not pilot.decide(jobs[-3]).stop
    assert "stale" in pilot.commit(pilot.infer(jobs[-2]), pilot.health(1_300_000_000)).stop
    pilot.add(*next(arrivals(65, 66, aside=lambda _: 30)))
    assert pilot.commit(pilot.infer(jobs[-1]), pilot.health(1_300_000_000)) is None


def test_a_receivers_clock_that_is_set_back_does_not_hold_a_stop_for_ever(pilot):
    early = [(topic, message, now_ns + 10**15) for topic, message, now_ns in arrivals(0, 100, dead=lambda t: t > 50)]
    assert plans(pilot, early)[-1][1].stop
    assert not plans(pilot, arrivals(100, 200))[-1][1].stop


def test_odometry_of_a_frame_that_tf_does_not_know_is_a_stop_and_not_silence(pilot):
    assert plans(pilot, arrivals(0, 50))
    stop = pilot.step("/odom", odometry(101, (SPEED * 101, 0, 0), (SPEED, 0, 0), child="gnss"), 10**9)
    assert "between gnss and base_link" in stop.stop and stop.speeds[-1] == 0


def test_a_device_too_slow_to_give_a_first_plan_is_named_between_its_attempts_too(pilot):
    first, *_ = [job for arrival in arrivals(0, 60) if (job := pilot.add(*arrival))]
    assert pilot.commit(pilot.infer(first), pilot.health(1_200_000_000, first)) is None
    monitor = PilotStatus(pilot)
    monitor.finished(first, 1.2)
    assert [fault.code for fault in monitor.summary().faults] == ["slow"]


def test_an_exception_on_an_input_is_a_logged_stop_until_that_input_is_taken(pilot, monkeypatch, caplog):
    assert plans(pilot, arrivals(0, 50))
    limit = bag_factory(typestore())("std_msgs/Float64", data=0.0)
    with monkeypatch.context() as broken:
        broken.setattr(pilot.navigator, "set_speed_limit", lambda *_: [][0])
        plans(pilot, [("/limit", limit, 10**9)] * 2)
    assert caplog.text.count("Traceback") == 1 and "IndexError" in caplog.text
    assert {(plan.faults[0].code, plan.faults[0].source) for _, plan in plans(pilot, arrivals(50, 150))} == {
        ("internal", "/limit")
    }
    pilot.step("/limit", limit, 3 * 10**9)
    assert not plans(pilot, arrivals(150, 220))[-1][1].stop and pilot.guard.stops == {"internal": 1}


def test_a_route_in_a_frame_of_the_car_is_refused(pilot):
    route = to_path(bag_factory(typestore()), 0, "base_link", np.array([[0, 0, 0], [9, 0, 0.0]]))
    assert "moves with the car" in plans(pilot, [*arrivals(0, 50), ("/route", route, 10**9)])[-1][1].stop


def test_under_control_a_slow_camera_is_a_stop(pilot):
    driver = Pilot(pilot.planner, TOPICS, control=True)
    for camera in CAMERAS:
        driver.add(camera.name, camera_info(camera), 0)
        driver.add("/tf_static", mount(camera), 0)
    driver.navigator.set_command("/command", 1)
    last = plans(driver, arrivals(0, 110, dead=lambda tick: tick % 25 != 2))[-1][1]
    assert [(fault.code, fault.source) for fault in last.faults] == [("slow", TOPICS[0])]


@pytest.mark.parametrize(("cameras", "stops"), [(TOPICS, False), (TOPICS[1:2], True)])
def test_under_control_the_cameras_must_cover_what_the_weights_were_tested_with(pilot, monkeypatch, cameras, stops):
    tested = replace(FIT.held_out, view=pilot.observer.coverage.view)
    monkeypatch.setattr(pilot.planner.checkpoint, "fitness", replace(FIT, held_out=tested))
    driver = Pilot(pilot.planner, cameras, control=True)
    for camera in CAMERAS:
        driver.add(camera.name, camera_info(camera), 0)
        driver.add("/tf_static", mount(camera), 0)
    driver.navigator.set_command("/command", 1)
    assert bool(plans(driver, arrivals(0, 50))) != stops
    assert ("were tested with" in str(driver.input_faults(10**9))) == stops
