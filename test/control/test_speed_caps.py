"""Trajectories against Autoware's own speeds, looked up here by place as its controller does."""

from dataclasses import replace

import numpy as np
import pytest

from emplan_ros.control.speed_caps import Limit, LimitRamp, Reference
from emplan_ros.control.trajectory import densify
from emplan_ros.core.geometry import arc_lengths, project
from emplan_ros.core.plan import PLAN_TIMES
from test.control.test_trajectory import assert_valid
from test.planning.test_guard import on_circle, plan_of

STATIONS = np.arange(-5, 120, 0.5)


def cruising(speed, radius=1e6, start=0.0, stamp_ns=0):
    poses = on_circle(start + speed * PLAN_TIMES, radius)
    plan = plan_of(poses, speed)
    return replace(plan, stamp_ns=stamp_ns)


def test_it_is_nowhere_faster_than_the_reference_and_stays_valid():
    random = np.random.default_rng(0)
    for _ in range(200):
        speed, radius = random.uniform(1, 14), random.choice([-60, 90, 1e6])
        begins = speed**2 / 16 + random.uniform(0, 30)
        allowed = np.full(len(STATIONS), 15.0)
        allowed[(begins < STATIONS) & (begins + 10 > STATIONS)] = random.uniform(1, 8)
        allowed[begins + random.uniform(0, 60) < STATIONS] = 0
        line = on_circle(STATIONS, radius)[:, :2]
        trajectory = densify(cruising(speed, radius), Reference(line, allowed))
        there = allowed[np.searchsorted(arc_lengths(line), project(line, trajectory.poses)[0] - 0.05) - 1]
        assert (trajectory.speeds <= there + 1e-6).all()
        assert trajectory.speeds[1] == pytest.approx(speed, abs=0.1)
        assert_valid(trajectory.poses, trajectory.speeds, speed)


def test_it_brakes_comfortably_up_to_a_red_light_and_waits_there():
    red = Reference(on_circle(STATIONS, 1e6)[:, :2], 15.0 * (STATIONS < 18))
    trajectory = densify(cruising(7), red)
    assert trajectory.accelerations.min() > -3.1
    assert 15 < trajectory.poses[trajectory.speeds.argmin(), 0] <= 18.05
    poses = on_circle(18.1 + PLAN_TIMES**2, 1e6)
    assert not densify(plan_of(poses, 0), red).speeds.any()


def test_a_reference_that_allows_more_changes_nothing():
    plan, free = cruising(9, 80), Reference(on_circle(STATIONS, 80)[:, :2], np.full(len(STATIONS), 20.0))
    np.testing.assert_allclose(densify(plan, free).speeds, densify(plan).speeds)


def test_a_limit_is_reached_at_the_braking_that_it_names():
    trajectory = densify(cruising(8), None, Limit(5, 8, 1.0))
    np.testing.assert_allclose(trajectory.speeds[1:41], np.maximum(8 - trajectory.times[1:41], 5), atol=0.01)


def test_the_comfortable_stop_runs_by_the_clock_though_the_vehicle_does_not_brake():
    ramp = LimitRamp()
    assert ramp.limit(cruising(4), 20, 1.0).now == 4
    limits = [ramp.limit(cruising(4, stamp_ns=step * 10**8), 0, 1.0) for step in range(1, 46)]
    assert [limits[0].now, limits[20].now] == pytest.approx([4, 2])
    assert not densify(cruising(4), None, limits[-1]).speeds.any()
    assert densify(cruising(4), None, ramp.limit(cruising(4), 20, 1.0)).speeds[1] == pytest.approx(4)
