"""What the follower believes, and when it may move the vehicle."""

from dataclasses import replace

import numpy as np
import pytest

from emplan_ros.control.interlock import Mode
from emplan_ros.control.supervisor import Supervisor
from emplan_ros.core.faults import Code, Fault
from emplan_ros.core.observation import Command, EgoState
from emplan_ros.core.plan import NO_CANDIDATES, PLAN_TIMES, Plan
from emplan_ros.sensors.calibration import Calibration
from test.sensors.messages import odometry

STEP_NS, FRAME = 10**8, odometry(0, (0, 0, 0), (0, 0, 0)).header.frame_id
STOP = (Fault(Code.STALE, "/camera", "stale"),)


class Vehicle:
    """It rolls on at one speed whatever it is told, and its plans ask for more."""

    def __init__(self, speed=3.0, auto_engage=False):
        self.supervisor = Supervisor(Calibration(base_frame="base_link"), auto_engage=auto_engage)
        self.interlock, self.speed, self.x, self.now_ns = self.supervisor.interlock, speed, 0.0, 100 * 10**9
        self.step()

    def step(self, plans=lambda plan: [plan], late_s=0.0):
        self.now_ns, self.x = self.now_ns + STEP_NS, self.x + self.speed / 10
        poses = np.outer(self.speed * PLAN_TIMES + PLAN_TIMES**2, [1, 0, 0]) + np.array([self.x, 0, 0])
        ego = EgoState(poses[0], np.array([self.speed, 0]), np.zeros(2), FRAME)
        self.clock_ns = self.now_ns + round(late_s * 1e9)
        self.supervisor.on_odometry(odometry(self.now_ns / 1e9, (self.x, 0, 0), (self.speed, 0, 0)), self.clock_ns)
        for plan in plans(Plan(self.now_ns, ego, Command.FORWARD, poses, PLAN_TIMES, NO_CANDIDATES, 0)):
            self.supervisor.on_plan(plan)
        return self.supervisor.order(self.clock_ns).control.acceleration

    def engage(self):
        return self.interlock.engage(self.supervisor.fault(self.clock_ns))


def moved(plan, offset):
    return replace(plan, poses=plan.poses + offset)


UNTRUSTED = {
    "all 3 s old": ("late", {"late_s": 3}),
    "all 3 s ahead": ("clock", {"late_s": -3}),
    "not finite": ("undecodable", {"plans": lambda plan: [moved(plan, np.nan)]}),
    "no plan at all": ("undecodable", {"plans": lambda plan: [None]}),
    "in no frame": ("off-plan", {"plans": lambda plan: [replace(plan, ego=replace(plan.ego, frame_id=""))]}),
    "from 5 m aside": ("off-plan", {"plans": lambda plan: [moved(plan, [0, 5, 0])]}),
    "from 30 m ahead": ("off-plan", {"plans": lambda plan: [moved(plan, [30, 0, 0])]}),
    "facing back": ("off-plan", {"plans": lambda plan: [moved(plan, [0, 0, np.pi])]}),
    "from the future": ("stale", {"plans": lambda plan: [replace(plan, stamp_ns=plan.stamp_ns + 30 * STEP_NS)]}),
}


@pytest.mark.parametrize("case", UNTRUSTED)
def test_input_that_cannot_be_right_brakes_at_once_and_needs_another_engage(case):
    (code, spoilt), car = UNTRUSTED[case], Vehicle()
    assert car.step() < 0 and car.engage() is None and car.step() > 0
    assert car.step(**spoilt) <= -4 and car.supervisor.fault(car.clock_ns).code == code
    assert car.engage()
    assert max(car.step() for _ in range(12)) <= -4
    assert car.engage() is None and car.step() > 0


def test_a_second_planner_moves_nothing_over_a_stop_even_through_one_relay():
    car = Vehicle(auto_engage=True)
    for _ in range(5):
        assert car.step(lambda plan: [replace(plan, faults=STOP), plan]) < 0
        assert car.step() < 0
    assert [car.step() > 0 for _ in range(7)][-1]
    car.supervisor.planners = 2
    assert car.step() <= -4 and car.supervisor.fault(car.clock_ns).code == "rival"


def test_an_older_plan_does_not_replace_a_newer_one():
    car = Vehicle(auto_engage=True)

    def overtaken(plan):
        return [replace(plan, poses=plan.poses[[0] * 9]), replace(plan, stamp_ns=plan.stamp_ns - STEP_NS)]

    assert car.step(overtaken) < 0


def test_disengaging_brakes_to_rest_and_an_override_lets_go_at_once():
    car = Vehicle(0.5)
    car.engage()
    car.interlock.disengage()
    assert car.step() <= -4 and car.interlock.mode == Mode.STOPPING
    car.speed = 0.0
    assert car.step() < 0 and car.interlock.mode == Mode.DISENGAGED
    assert car.engage() is None
    car.interlock.override(True)
    assert car.interlock.mode == Mode.DISENGAGED and "override" in car.engage()
    car.interlock.override(False)
    assert car.step() < 0 and car.engage() is None


def test_an_emergency_stop_outlasts_its_button_and_its_release_engages_nothing():
    car = Vehicle(auto_engage=True)
    car.interlock.button(True)
    assert car.step() == -7 and "still true" in car.interlock.release(at_rest=True)
    car.interlock.button(False)
    car.interlock.override(True)
    car.interlock.override(False)
    assert car.step() == -7 and "latched" in car.engage() and "at rest" in car.interlock.release(at_rest=False)
    assert car.interlock.release(at_rest=True) is None and car.step() < 0
    assert car.engage() is None and car.step() > 0


@pytest.mark.parametrize(("speed", "stalls"), [(0.0, True), (0.1, False)])
def test_odometry_that_stands_while_the_vehicle_is_told_to_go_ends_the_drive(speed, stalls):
    car = Vehicle(speed)
    assert car.engage() is None and min(car.step() for _ in range(19)) > 0
    assert ([car.step() for _ in range(9)][-1] < 0) == stalls
    assert ("no movement" in car.interlock.cause) == stalls
