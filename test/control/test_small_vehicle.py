"""A cart whose commands take effect late, on either interface."""

from collections import deque
from dataclasses import replace

import numpy as np
import pytest

from emplan_ros.control.follower import Control, Follower, Limits
from emplan_ros.control.velocity import VelocityRamp
from emplan_ros.core.geometry import project
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.scoring.bicycle import CarState, advance
from test.control.test_follower import STEP_NS, along, corner, stop_at

CART = Vehicle(0.7, 1.0, 0.2, 0.8, max_steering_angle=0.5, actuator_delay=0.3)


def drive(planner, car, steps, twist=False, believed=CART, limits=None):
    follower, ramp, states = Follower(believed, limits), VelocityRamp(believed), []
    under_way = deque([(car.speed if twist else 0.0, 0.0)] * 3)
    for step in range(steps):
        follower.accept(step * STEP_NS, planner(step, car))
        control = follower.command(step * STEP_NS, np.array(car[:3]), car.speed)
        if twist:  # a base with a speed loop of its own
            under_way.append(ramp.step((step + 9) * STEP_NS, control, car.speed))
            speed, turn = under_way.popleft()
            acceleration, steering = (speed - car.speed) / 0.15, np.arctan(turn * CART.wheelbase / max(speed, 1e-3))
            car = car._replace(acceleration=acceleration)
        else:
            under_way.append((control.acceleration, control.steering_angle))
            acceleration, steering = under_way.popleft()
        car = advance(car, acceleration, (steering - car.steering) / 0.1, CART)
        states.append(car := car if car.speed > 0 else car._replace(speed=0.0, acceleration=0.0))
    return np.array(states)


@pytest.mark.parametrize("twist", [False, True])
def test_it_pulls_away_and_takes_a_tight_corner_without_weaving(twist):
    line = corner(4)
    states = drive(along(line, 3), CarState(*line[0]), 120, twist)
    assert project(line, states[:, :2])[1].max() < 0.35
    assert states[:, 3].max() < 3.4 and abs(states[-30:, 3] - 3).max() < 0.1 and abs(states[-20:, 5]).max() < 0.01


@pytest.mark.parametrize("twist", [False, True])
def test_it_stops_where_the_plan_does(twist):
    states = drive(lambda _, car: stop_at(6, car), CarState(speed=3), 50, twist)
    assert states[-1, 3] < 0.01 and states[-1, 0] == pytest.approx(6, abs=0.3)


def test_without_its_delay_the_follower_does_worse():
    line = corner(4)
    runs = [
        drive(along(line, 3), CarState(*line[0], 3), 100, believed=each)
        for each in (CART, replace(CART, actuator_delay=0))
    ]
    known, unknown = (project(line, states[:, :2])[1].max() for states in runs)
    assert known < 0.7 * unknown


def test_the_followers_own_top_speed_holds_whatever_is_planned():
    line = corner(40)
    assert drive(along(line, 8), CarState(*line[0]), 80, limits=Limits(max_speed=2))[:, 3].max() == pytest.approx(
        2, abs=0.1
    )


def test_a_twist_does_not_wind_up_while_the_base_is_held_back():
    ramp = VelocityRamp(CART)
    assert max(ramp.step(step * STEP_NS, Control(0, 1, 1), 0.0)[0] for step in range(100)) < 0.75
