from dataclasses import replace

import numpy as np
import pytest

from emplan_ros.core.faults import Code, Fault
from emplan_ros.core.geometry import arc_lengths
from emplan_ros.core.observation import Command, EgoState
from emplan_ros.core.pace import speeds_along
from emplan_ros.core.plan import PLAN_TIMES, Candidates, Plan
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.planning.safety.guard import Guard, undrivable

SECOND = 10**9


def fault(text, code=Code.STALE):
    return (Fault(code, "", text),)


def on_circle(metres, radius):
    turned = np.asarray(metres) / radius
    return np.stack([radius * np.sin(turned), radius * (1 - np.cos(turned)), turned], -1)


def ego_at(metres, speed, radius):
    return EgoState(on_circle(metres, radius), np.array([speed, 0.0]), np.array([0.0, speed**2 / radius]))


def plan_of(poses, speed, scores=(0.9,) * 6):
    candidates = Candidates(poses[None, 1:], np.array([scores]), np.zeros(1))
    ego = EgoState(poses[0], np.array([speed, 0.0]), np.zeros(2))
    return Plan(0, ego, Command.FORWARD, poses, speeds_along(poses, speed), candidates, 0)


def cruise(speed=10.0, radius=50.0, **options):
    return plan_of(on_circle(speed * PLAN_TIMES, radius), speed, **options)


def stopping(plan=None, **options):
    guard = Guard(**options)
    assert guard.review(plan or cruise(), 0)
    guard.halt(fault("a fault"), 0)
    return guard


def test_a_stop_brakes_along_the_last_good_bend():
    stop = stopping().stop(0, 0, ego_at(2, 10, 50))
    np.testing.assert_allclose(np.hypot(stop.poses[:, 0], stop.poses[:, 1] - 50), 50, atol=0.07)
    np.testing.assert_allclose(stop.speeds, [10, 8, 6, 4, 2, 0, 0, 0, 0], atol=1e-9)
    assert arc_lengths(stop.poses)[-1] == pytest.approx(12.5, abs=0.05)
    assert stop.stop == "a fault" and not undrivable(stop, Vehicle())


def test_a_car_that_does_not_brake_is_told_to_brake_harder_for_the_same_place():
    guard = stopping()
    first, later = guard.stop(0, 0, ego_at(0, 10, 50)), guard.stop(SECOND // 2, SECOND // 2, ego_at(5, 10, 50))
    np.testing.assert_allclose(later.poses[-1], first.poses[-1], atol=1e-6)
    assert later.speeds[1] < first.speeds[1]


def test_a_stop_is_never_longer_than_a_good_plan_that_was_already_stopping():
    times = np.minimum(PLAN_TIMES, 10 / 6)
    braking = plan_of(on_circle(10 * times - 3 * times**2, 50), 10)
    np.testing.assert_allclose(stopping(braking).stop(0, 0, braking.ego).poses[-1], braking.poses[-1], atol=1e-6)


def test_without_odometry_the_stop_runs_on_in_time():
    guard, ego = stopping(), ego_at(0, 10, 50)
    first, later = guard.stop(0, 0, ego), guard.stop(SECOND, 0, ego)
    np.testing.assert_allclose(later.poses[:-2], first.poses[2:])
    assert not guard.stop(60 * SECOND, 0, ego).speeds.any()


@pytest.mark.parametrize("speed", [0.0, -1.0, 8.0, 40.0])
def test_after_a_relocalisation_the_stop_keeps_the_cars_own_curve(speed):
    guard = stopping()
    guard.reset()
    stop = guard.stop(0, 0, ego_at(500, speed, -400))
    np.testing.assert_allclose(np.hypot(stop.poses[:, 0], stop.poses[:, 1] + 400), 400, atol=0.1)
    np.testing.assert_allclose(stop.poses[0, :2], on_circle(500, -400)[:2], atol=1e-6)
    assert stop.speeds[0] == max(speed, 0)


def test_each_new_fault_restarts_the_healthy_second():
    guard = stopping()
    guard.halt(fault("another"), SECOND // 2)
    assert not guard.review(cruise(), SECOND) and guard.faults == fault("another")
    assert guard.review(cruise(), 3 * SECOND // 2) and not guard.faults


def test_faults_before_the_first_plan_are_only_start_up():
    guard = Guard(manual_resume=True)
    guard.halt(fault("waiting"), 0)
    assert guard.review(cruise(), 0)


def test_a_hold_needs_no_resume_but_does_not_end_a_stop_that_does():
    guard = Guard(manual_resume=True)
    assert guard.review(cruise(), 0)
    guard.halt(fault("cancelled", Code.NO_ROUTE), 0)
    assert not guard.review(cruise(), SECOND // 2) and guard.review(cruise(), SECOND)
    guard.halt(fault("stale"), SECOND)
    guard.halt(fault("cancelled", Code.NO_ROUTE), SECOND)
    assert not guard.review(cruise(), 9 * SECOND) and guard.stops == {"no-route": 1, "stale": 1}


def test_a_resume_does_not_carry_over_to_the_next_fault():
    guard = stopping(manual_resume=True)
    assert not guard.review(cruise(), SECOND) and not guard.resume()
    guard.halt(fault("again"), SECOND)
    assert not guard.review(cruise(), 9 * SECOND) and guard.awaits_resume


@pytest.mark.parametrize(
    ("threshold", "nc", "dac", "safe"),
    [(0.3, 0.5, 0.5, False), (0.2, 0.5, 0.5, True), (None, 0, 0, True), (0.3, np.nan, np.nan, True)],
)
def test_unsafe_means_nc_times_dac_below_a_calibrated_threshold(threshold, nc, dac, safe):
    assert Guard(threshold).review(cruise(scores=(1, nc, dac, 1, 1, 1)), 0) == safe


@pytest.mark.parametrize(
    ("plan", "words"),
    [
        (replace(cruise(), speeds=np.full(9, np.inf)), "not finite"),
        (plan_of(on_circle(20 * PLAN_TIMES, 1e4), 0), "accelerates"),
        (plan_of(np.outer(PLAN_TIMES, [0, 4, 0]), 0), "sideways"),
        (cruise(2, radius=1), "full lock"),
        (cruise(20, radius=20), "corners"),
        (cruise(-2), "reverses"),
    ],
)
def test_impossible_plans_are_named(plan, words):
    assert words in undrivable(plan, Vehicle()).text


def test_no_real_drive_is_undrivable_even_with_a_networks_noise(shared):
    drives = np.load(shared("data/navsim_real/vocabulary_8192.npy"))
    noise = np.random.default_rng(0).normal(size=(len(drives), 8, 3)) * [0.1, 0.1, 0.02]
    for drive, error in zip(drives, noise, strict=True):
        plan = plan_of(np.vstack([np.zeros(3), drive[4::5] + error]), drive[0, 0] / 0.1)
        assert not undrivable(plan, Vehicle())


@pytest.mark.parametrize(("top", "speed", "driven"), [(11, 13.5, True), (11, 30, False), (2, 3.5, True), (2, 5, False)])
def test_well_above_the_weights_top_speed_the_plan_is_a_stop(top, speed, driven):
    guard = Guard(top_speed_mps=top)
    assert guard.review(cruise(speed, radius=1e4), 0) == driven
    assert [each.code for each in guard.faults] == ([] if driven else ["too-fast"])
