"""The limits are those of Autoware's planning validator, recomputed here from the points alone."""

import numpy as np
import pytest

from emplan_ros.control.trajectory import densify
from emplan_ros.core.geometry import arc_lengths, project, to_world, wrap
from emplan_ros.core.plan import PLAN_TIMES
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.planning.safety.guard import undrivable
from test.planning.test_guard import cruise, ego_at, on_circle, plan_of, stopping


def lateral_accelerations(poses, speeds):
    """Of circles through points over a metre apart. The first two points are given the curvature at the third."""
    places, kept = poses[:, 0] + 1j * poses[:, 1], [0]
    for index, place in enumerate(places):
        kept += [index] * int(abs(place - places[kept[-1]]) > 1)
    a, b, c = places[kept[:-2]], places[kept[1:-1]], places[kept[2:]]
    curvatures = 2 * ((b - a).conj() * (c - a)).imag / abs((b - a) * (c - b) * (c - a))
    return np.pad(curvatures[len(curvatures) > 1 :], (1 + (len(curvatures) > 1), 1), "edge") * speeds[kept] ** 2


def assert_valid(poses, speeds, car_speed):
    steps = np.diff(poses[:, :2], axis=0)
    lengths, directions = np.hypot(*steps.T), np.arctan2(steps[:, 1], steps[:, 0])
    curvatures = wrap(np.diff(directions)) / ((lengths[1:] + lengths[:-1]) / 2)
    assert np.isfinite(poses).all() and len(poses) >= 3 and lengths.min() > 1e-4
    assert np.abs(wrap(directions - poses[:-1, 2])).max() < 0.3
    assert np.abs(curvatures).max() <= 1
    assert np.abs(curvatures * speeds[1:-1] ** 2).max() <= 9.8
    assert np.abs(lateral_accelerations(poses, speeds)).max() <= 9.8
    assert np.abs(np.diff(speeds**2) / (2 * lengths)).max() <= 9.8
    assert lengths.sum() >= car_speed**2 / 6 + 2
    assert speeds[-1] == 0 and not speeds[speeds.argmin() :].any()


def test_any_plan_that_the_guard_lets_through_is_within_the_validators_limits():
    random, checked = np.random.default_rng(0), 0
    for _ in range(400):
        speed = random.choice([0, 0.5, 3, 10, 30])
        speeds = np.maximum(speed + np.cumsum(random.uniform(-3, 2, 8)), 0)
        poses = on_circle(np.cumsum([0, *speeds / 2]), random.choice([-1, 1]) * 10 ** random.uniform(0.7, 3))
        poses[1:] += random.normal(size=(8, 3)) * [0.15, 0.15, 0.05]
        plan = plan_of(to_world(np.array([664e3, 4e6, random.uniform(-3, 3)]), poses), speed)
        if not undrivable(plan, Vehicle()):
            trajectory, checked = densify(plan), checked + 1
            assert_valid(trajectory.poses, trajectory.speeds, speed)
            np.testing.assert_allclose(trajectory.poses[trajectory.times == 0], plan.poses[:1], rtol=0, atol=1e-9)
    assert checked > 200


def test_it_passes_through_the_waypoints_on_time():
    plan = cruise(10, radius=30)
    trajectory = densify(plan)
    np.testing.assert_allclose(trajectory.poses[1:42:5], plan.poses, atol=0.06)
    np.testing.assert_allclose(trajectory.curvatures[:39], 1 / 30, rtol=0.02)


@pytest.mark.parametrize("period_s", [1 / 30, 0.05, 0.095, 0.2])
@pytest.mark.parametrize("age_s", [-0.02, 0.002, 0.04])
def test_at_speed_one_trajectory_follows_another_with_no_forward_shift(period_s, age_s):
    """The validator compares the starts of the car's segments, while the car is on the first of the new one."""
    last = densify(cruise(30, radius=1e6)).poses[:, 0]
    new = last + 30 * period_s
    car = 30 * (period_s + age_s) + cruise(30, radius=1e6).poses[0, 0]
    on_last, on_new = (max(np.searchsorted(line, car) - 1, 0) for line in (last, new))
    assert on_new > 0 or new[0] - last[on_last] <= 1


def test_a_stop_has_its_first_zero_at_the_place_to_stop():
    stop = stopping().stop(0, 0, ego_at(0, 10, 50))
    trajectory = densify(stop)
    assert_valid(trajectory.poses, trajectory.speeds, 10)
    assert arc_lengths(trajectory.poses[1:])[trajectory.speeds[1:].argmin()] == pytest.approx(12.5, abs=0.1)
    assert project(stop.poses, trajectory.poses[(trajectory.speeds > 0) & (trajectory.times >= 0)])[1].max() < 0.1


def test_pulling_away_has_no_zero_to_hold_the_car_and_waiting_has_nothing_else():
    def after(seconds):
        return densify(plan_of(on_circle(0.5 * np.maximum(PLAN_TIMES - seconds, 0) ** 2, 1e3), 0)).speeds

    assert after(0)[:41].min() >= 0.25
    assert not after(2).any()
