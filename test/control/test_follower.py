import numpy as np
import pytest

from emplan_ros.control.follower import Follower, Limits
from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import arc_lengths, interpolate, project, to_world
from emplan_ros.core.plan import PLAN_TIMES
from emplan_ros.scoring.bicycle import CarState, advance

STEP_NS = 100_000_000


def actuate(car, control):
    """The scorer's bicycle under a command, with brakes that hold it at rest."""
    moved = advance(car, control.acceleration, (control.steering_angle - car.steering) / 0.1)
    return moved if moved.speed > 0 else moved._replace(speed=0.0, acceleration=0.0)


def drive(planner, car, steps, delay=0, limits=None):
    """The states, as rows, of a car whose plans arrive `delay` steps late. `planner` may return None."""
    follower, states, plans = Follower(limits=limits), [car], []
    for step in range(steps):
        plans.append(planner(step, car))
        if step >= delay and plans[step - delay] is not None:
            follower.accept((step - delay) * STEP_NS, plans[step - delay])
        elif step == 0:
            follower.accept(0, plans[0])
        car = actuate(car, follower.command(step * STEP_NS, np.array(car[:3]), car.speed))
        states.append(car)
    return np.array(states)


def straight(car, distances):
    return to_world(np.array(car[:3]), np.outer(distances, [1, 0, 0]))


def stop_at(x, car):
    """Carry on, and brake at 3 m/s², or harder if need be, to stand at x."""
    covered, speed = [0.0], car.speed
    for _ in range(200):
        left = max(x - car.x - covered[-1], 1e-9)
        speed = max(speed - 0.02 * (speed**2 / (2 * left) if speed**2 > 6 * left else 0), 0)
        covered.append(covered[-1] + min(0.02 * speed, left))
    return straight(car, covered[::25])


def along(line, speed, random=None):
    """A planner that returns to the line within 10 m, with the errors of a network if `random` is given."""
    arcs = arc_lengths(line)

    def planner(_, car):
        start, ahead = project(line, np.array(car[:2]))[0], speed * PLAN_TIMES
        poses = interpolate(start + ahead, arcs, line)
        poses += (np.array(car[:3]) - poses[0]) * np.clip(1 - ahead / 10, 0, 1)[:, None]
        if random:
            poses[1:] += random.normal(size=3) * [0.07, 0.07, 0.015] * PLAN_TIMES[1:, None]
            poses[1:] += random.normal(size=(8, 3)) * [0.03, 0.03, 0.01]
        return poses

    return planner


def corner(radius, origin=(0, 0)):
    headings = np.clip((np.arange(0, 150, 0.5) - 10) / radius, 0, np.pi / 2)
    return np.column_stack([origin + 0.5 * np.cumsum([np.cos(headings), np.sin(headings)], 1).T, headings])


@pytest.mark.parametrize("delay", [0, 3])
def test_stops_where_the_plan_stops(delay):
    x, _, _, speed, *_ = drive(lambda _, car: stop_at(25, car), CarState(speed=10), 70, delay).T
    assert speed[-1] == 0
    assert x[-1] == pytest.approx(25, abs=0.3)
    assert (np.diff(x) >= 0).all()


def test_pulls_away_on_a_gentle_start_that_is_replanned_each_step():
    states = drive(lambda _, car: straight(car, car.speed * PLAN_TIMES + 0.15 * PLAN_TIMES**2), CarState(), 40)
    assert states[-1, 3] == pytest.approx(0.3 * 4, abs=0.15)


def test_stands_still_on_a_noisy_plan_to_stand_still():
    random = np.random.default_rng(0)

    def planner(_, car):
        return np.vstack([car[:3], car[:3] + random.normal([0.03, 0, 0], [0.03, 0.03, 0.01], (8, 3))])

    assert not drive(planner, CarState(), 60).any()


@pytest.mark.parametrize("distances", [np.maximum(PLAN_TIMES - 1, 0) ** 2, -2 * PLAN_TIMES], ids=["wait", "reverse"])
def test_does_not_move_on_a_plan_to_wait_a_second_or_to_reverse(distances):
    assert not drive(lambda _, car: straight(car, distances), CarState(), 10).any()


@pytest.mark.parametrize(("radius", "speed", "delay"), [(7, 3, 0), (12, 6, 2), (40, 11, 1)])
def test_tracks_noisy_plans_round_a_corner_far_from_the_origin(radius, speed, delay):
    line = corner(radius, origin=(5e5, 4e6))
    states = drive(along(line, speed, np.random.default_rng(1)), CarState(*line[0], speed), 80, delay)
    assert project(line, states[:, :2])[1].max() < 0.35
    assert np.abs(states[:, 3] - speed).max() < 0.3
    assert np.abs(np.diff(states[:, 5])).max() < 0.06


def test_stops_along_the_last_plan_when_plans_stop_coming():
    line = corner(30)
    planner = along(line, 10)
    states = drive(lambda step, car: planner(step, car) if step < 10 else None, CarState(*line[0], 10), 50)
    assert states[14, 3] > 9.8
    assert states[-1, 3] == 0
    assert project(line, states[:, :2])[1].max() < 0.3


@pytest.mark.parametrize(("every", "delay", "late_steps"), [(1, 1, 6), (5, 2, 9), (5, 5, 12), (10, 4, 15)])
def test_slow_plans_are_followed_smoothly_until_the_next_is_overdue(every, delay, late_steps):
    def planner(step, car):
        return straight(car, 8 * PLAN_TIMES) if step % every == 0 and step <= 100 else None

    speeds = drive(planner, CarState(speed=8), 120, delay)[:, 3]
    assert np.abs(speeds[70 : 100 + late_steps] - 8).max() < 0.2
    assert speeds[100 + late_steps + 4] < 7.6


def test_a_timeout_that_is_set_holds_however_slow_the_plans():
    def planner(step, car):
        return None if step % 5 else straight(car, 8 * PLAN_TIMES)

    assert drive(planner, CarState(speed=8), 50, 2, Limits(plan_timeout=0.4))[-1, 3] < 7


def test_brakes_without_a_plan_or_a_pose_and_after_the_clock_jumps_back():
    follower, pose, cruise = Follower(), np.zeros(3), straight(CarState(), 5 * PLAN_TIMES)
    follower.accept(0, cruise * np.nan)
    assert follower.command(0, pose, 5).acceleration <= -4
    follower.accept(100 * STEP_NS, cruise)
    assert follower.command(100 * STEP_NS, pose, 5).acceleration == pytest.approx(0)
    assert follower.command(100 * STEP_NS, pose * np.nan, 5).acceleration <= -4
    assert follower.command(0, pose, 5).acceleration <= -4


def test_keeps_its_limits():
    follower = Follower(limits=Limits(max_acceleration=1, max_braking=5, max_steering_angle=0.1, max_steering_rate=0.2))
    controls = []
    for step in range(10):
        follower.accept(step * STEP_NS, np.outer(PLAN_TIMES, [10, 10, 0]))
        controls.append(follower.command(step * STEP_NS, np.zeros(3), 2 if step else 40))
    steering, _, acceleration = np.array(controls).T
    assert steering == pytest.approx(np.minimum(0.02 * np.arange(1, 11), 0.1))
    assert acceleration.tolist() == [-5] + [1] * 9
    with pytest.raises(InputError, match="positive"):
        Limits(max_braking=-3)
