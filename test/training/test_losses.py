"""Each loss against values worked out from its equation, in plain floats."""

import math

import pytest
import torch
from pytest import approx
from torch import tensor

from emplan_ros.training import losses
from emplan_ros.training.learner import rate_factor
from emplan_ros.training.recipe import Kto

ALL = torch.ones(1, 8, dtype=torch.bool)


def paths(*poses):
    """[1, N, 8, 3] paths that each stay at one pose."""
    return tensor(poses, dtype=torch.float32)[None, :, None].repeat(1, 1, 8, 1)


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


def test_distance_is_the_mean_over_known_waypoints_and_ignores_heading():
    poses, expert = paths((3, 4, 1)), torch.zeros(1, 8, 3)
    poses[0, 0, 4:, :2] = tensor([6.0, 8])
    assert losses.distances(poses, expert, ALL).item() == approx(7.5)
    assert losses.distances(poses, expert, torch.arange(8)[None] < 4).item() == approx(5)


def test_map_loss():
    logits = tensor([[0.8, 0.25], [0.2, 0.75]]).log().view(1, 2, 1, 2)
    expected = (0.2**2 * -math.log(0.8) + 0.75**2 * -math.log(0.25)) / 2
    assert losses.map_loss(logits, torch.zeros(1, 1, 2, dtype=torch.uint8)).item() == approx(expected)
    expected = (0.2**2 * -math.log(0.8) + 9 * 0.25**2 * -math.log(0.75)) / 2
    assert losses.map_loss(logits, torch.tensor([[[0, 1]]]), people=9).item() == approx(expected)


def test_the_nearest_anchor_wins_and_headings_wrap():
    anchors = paths((5, 0, 0), (1, 0, 0), (9, 0, 0))[0]
    poses = paths((0, 0, 3.1), (2, -1, -3.1), (0, 0, 0)).requires_grad_()
    expert = paths((0, 0, 3.1))[0]
    loss = losses.trajectory_loss(poses, anchors, expert, ALL)
    assert loss.item() == approx((2 + 1 + (2 * math.pi - 6.2)) / 3)
    weighted = losses.trajectory_loss(poses, anchors, expert, ALL, heading_m=6)
    assert weighted.item() == approx((2 + 1 + 6 * (2 * math.pi - 6.2)) / 3, abs=1e-5)
    loss.backward()
    assert poses.grad.abs().sum((2, 3)).bool().tolist() == [[False, True, False]]
    assert losses.trajectory_loss(poses, anchors, expert, ALL, winners=2).item() == approx(loss.item() / 2)


def test_waypoints_beyond_the_recording_are_not_regressed():
    poses = paths((3, 0, 0))
    poses[0, 0, 2:] = 100
    assert losses.trajectory_loss(poses, poses[0], torch.zeros(1, 8, 3), torch.arange(8)[None] < 2).item() == approx(1)


def test_a_good_candidate_pulls_its_nearest_poor_neighbour():
    poses = paths((0, 0, 0), (0, 3, 0), (0, 6, 0), (0, 1, 0)).requires_grad_()
    known = tensor([[True, True, True, False]])
    loss = losses.high_scoring_loss(poses, tensor([[1, 0.2, 0, 0]]), known, count=2)
    loss.backward()
    assert loss.item() == approx(1)
    assert poses.grad.abs().sum((2, 3)).bool().tolist() == [[False, True, False, False]]
    for pdms in (torch.zeros(1, 4), torch.ones(1, 4)):
        assert losses.high_scoring_loss(poses, pdms, known, count=2).item() == 0


@pytest.mark.parametrize("temperature", [1.0, 0.5])
def test_imitation_loss(temperature):
    near = sigmoid(2 / temperature)
    target = losses.imitation_target(tensor([[1.0, 3.0]]), temperature)
    expected = -near * math.log(0.25) - (1 - near) * math.log(0.75)
    assert losses.imitation_loss(tensor([[0, math.log(3)]]), target).item() == approx(expected)


@pytest.mark.parametrize("gamma", [0.0, 2.0])
def test_rule_losses_and_their_masks(gamma):
    def focal(t, p=0.8):
        return abs(t - p) ** gamma * -(t * math.log(p) + (1 - t) * math.log(1 - p))

    rules = tensor([[[1, 1, 0.3, 1, 0], [0.5, 1, 0.9, 0, 0], [1, 0, 0, 1, 0], [1, 1, 1, 1, 1]]])
    found = losses.rule_losses(torch.full((1, 4, 5), math.log(4)), rules, tensor([[True, True, True, False]]), gamma)
    one_failure = (2 * focal(1) + focal(0)) / 3
    expected = [(2 * focal(1) + focal(0.5)) / 3, one_failure, focal(0.3), one_failure, focal(0)]
    assert found[0].tolist() == approx(expected, rel=1e-5)


def test_the_focal_loss_is_least_at_a_fractional_target():
    p = torch.linspace(0.01, 0.99, 99)
    logits = p.logit().view(-1, 1, 1).expand(-1, 1, 5)
    found = losses.rule_losses(logits, torch.full_like(logits, 0.7), torch.ones(99, 1, dtype=torch.bool), 2.0)
    assert p[found[:, 2].argmin()].item() == approx(0.7)


def test_reward_loss():
    found = losses.reward_loss(tensor([[-0.5, -4, 9]]), tensor([[-1.0, -1, 0]]), tensor([[True, True, False]]))
    assert found.item() == approx((0.5 * 0.5**2 + 3 - 0.5) / 2)


def test_the_three_sets_hold_only_the_labelled_among_the_nearest():
    true = tensor([[-0.5, -0.7, -1.1, -0.1, -0.1, -5, -0.8, -0.1]])
    sets = losses.preference_sets(true, torch.arange(8.0)[None], torch.arange(8)[None] != 3, Kto(nearest=0.5))
    assert [members[0].nonzero().flatten().tolist() for members in sets] == [[0], [2], [1]]


def kto_sets(*members):
    return tuple(tensor([[index in group for index in range(4)]]) for group in members)


def test_kto_loss():
    pi, reference = tensor([[0.4, 0.1, 0.3, 0.2]]), tensor([[0.2, 0.2, 0.2, 0.4]])
    z0 = (math.log(1.5) + math.log(0.5)) / 2
    expected = (2 * (1 - sigmoid(0.5 * (math.log(2) - z0))) + 3 * (1 - sigmoid(0.5 * (z0 - math.log(0.5))))) / 2
    settings = Kto(beta=0.5, desirable_weight=2, undesirable_weight=3)
    found = losses.kto_loss(pi.log() + 7, reference.log() - 1, kto_sets([0], [1], [2, 3]), settings)
    assert found.item() == approx(expected)


def test_a_kto_step_raises_the_desirable_and_lowers_the_undesirable():
    rewards = torch.zeros(1, 4, requires_grad=True)
    losses.kto_loss(rewards, rewards.detach(), kto_sets([0], [1], [2]), Kto()).backward()
    pi = (rewards - rewards.grad).softmax(1)[0]
    assert pi[0] > 0.25 > pi[1]


@pytest.mark.parametrize(("members", "expected"), [(([], [], []), 0), (([], [], [1]), 0), (([0], [], []), 0.5)])
def test_empty_sets_give_no_nan(members, expected):
    rewards = torch.zeros(1, 4, requires_grad=True)
    loss = losses.kto_loss(rewards, rewards.detach(), kto_sets(*members), Kto())
    loss.backward()
    assert loss.item() == expected
    assert rewards.grad.isfinite().all()


def test_the_rate_warms_up_and_follows_a_cosine():
    assert [rate_factor(step, 6, 1 / 3) for step in range(6)] == approx([0.5, 1, 1, 0.85355, 0.5, 0.14645], abs=1e-5)
    assert rate_factor(0, 1, 0) == rate_factor(0, 1, 1) == 1
