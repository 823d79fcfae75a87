from dataclasses import replace

import numpy as np
import pytest
import torch

from emplan_ros.core.errors import InputError
from emplan_ros.core.observation import Command, EgoState, Observation
from emplan_ros.core.plan import WAYPOINT_TIMES
from emplan_ros.planning.planner import Planner
from emplan_ros.policy.checkpoint import Checkpoint

UTM = np.array([664_000.25, 3_999_000.5, np.pi / 2])


def observation(seconds=0.0, speed=10.0):
    ego = EgoState(UTM + np.array([0, speed * seconds, 0]), np.array([speed, 0]), np.zeros(2))
    return Observation(int(seconds * 1e9), np.zeros((96, 384, 3), np.uint8), ego, Command.FORWARD)


def straight(speed, left=0.0):
    return np.c_[speed * WAYPOINT_TIMES, np.full(8, left), np.zeros(8)].astype(np.float32)


@pytest.fixture(scope="module")
def real_planner(untrained_weights):
    return Planner(replace(Checkpoint.load(untrained_weights), heads=("imitation", "dac")), "cpu")


@pytest.fixture
def offer(real_planner, monkeypatch):
    """The planner, once its network has been told which candidates and rewards to give."""

    def with_candidates(poses, rewards):
        outputs = np.stack(poses), np.full((len(poses), 6), 0.5), np.array(rewards)
        monkeypatch.setattr(real_planner.inference, "network", lambda strip, status: outputs)
        return real_planner

    real_planner.reset()
    return with_candidates


def test_the_best_candidate_is_planned_in_the_odometry_frame(offer):
    plan = offer([straight(5), straight(10, left=0.125)], [-1, -0.5]).plan(observation())

    np.testing.assert_allclose(plan.poses[[0, -1]], [UTM, [664_000.125, 3_999_040.5, np.pi / 2]], atol=1e-6, rtol=0)
    np.testing.assert_allclose(plan.speeds, 10)
    assert plan.chosen == 1


def test_untrained_heads_are_not_reported(real_planner):
    scores = real_planner.plan(observation()).candidates.scores
    assert np.isfinite(scores).all(0).tolist() == [True, False, True, False, False, False]


def test_near_equal_candidates_do_not_flicker_but_a_better_one_wins(offer):
    poses = [straight(10, left=2), straight(10, left=-2)]
    rewards = [(-0.5, -0.505), (-0.505, -0.5), (-0.51, -0.5), (-0.6, -0.5), (-0.5, -0.505)]
    assert [offer(poses, r).plan(observation(0.1 * i)).chosen for i, r in enumerate(rewards)] == [0, 0, 0, 1, 1]
    assert offer(poses, rewards[0]).plan(observation(5.0)).chosen == 0


def test_a_speed_limit_is_reached_by_comfortable_braking(offer):
    plan = offer([straight(10)], [0]).plan(observation(), speed_limit=7)
    np.testing.assert_allclose(plan.speeds[[0, 2, 5, 8]], [10, 8.5, 7, 7], atol=0.01)


def test_the_plan_stops_at_the_goal(offer):
    plan = offer([straight(4)], [0]).plan(observation(speed=4), goal_distance=7)
    assert plan.poses[-1, 1] - UTM[1] == pytest.approx(7, abs=0.01)
    assert plan.speeds[-1] == pytest.approx(0, abs=0.01)
    assert np.diff(plan.speeds).min() > -0.8


def test_a_goal_too_near_to_stop_at_gets_hard_braking_not_an_impossible_plan(offer):
    plan = offer([straight(10)], [0]).plan(observation(), goal_distance=0)
    assert plan.poses[-1, 1] - UTM[1] == pytest.approx(10**2 / (2 * 4), abs=0.01)


def test_output_that_is_not_finite_is_never_a_plan(offer):
    with pytest.raises(FloatingPointError):
        offer([straight(10), straight(5)], [0, np.nan]).plan(observation())


@pytest.mark.parametrize("device", ["gpu", f"cuda:{torch.cuda.device_count()}"])
def test_a_device_that_is_not_there_is_refused(real_planner, device):
    with pytest.raises(InputError, match=device):
        Planner(real_planner.checkpoint, device)
