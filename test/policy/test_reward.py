from math import exp, log

import pytest
import torch

from emplan_ros.policy.reward import RewardWeights, log_scores, reward

RULES = torch.tensor([[0.9, 0.8, 0.5, 0.7, 0.6], [0.2, 0.4, 0.9, 0.9, 0.9]])
LOGITS = torch.cat([torch.tensor([[1.0], [0.0]]), RULES.logit()], 1)
IMITATION = exp(1) / (exp(1) + 1)


@pytest.mark.parametrize(
    ("heads", "expected"),
    [
        (
            ("imitation", "nc", "dac", "ep", "ttc", "comfort"),
            0.1 * log(IMITATION) + 0.5 * log(0.9) + 0.5 * log(0.8) + log((5 * 0.5 + 5 * 0.7 + 2 * 0.6) / 12),
        ),
        (("imitation",), 0.1 * log(IMITATION)),
        (("nc", "ep", "comfort"), 0.5 * log(0.9) + log((5 * 0.5 + 2 * 0.6) / 7)),
    ],
)
def test_the_reward_is_the_papers_over_the_trained_heads(heads, expected):
    assert reward(log_scores(LOGITS), RewardWeights(), heads)[0].item() == pytest.approx(expected, abs=1e-6)


def test_saturated_logits_still_rank_candidates():
    rewards = reward(log_scores(torch.tensor([[0.0] + [-200.0] * 5, [0.0] + [-300.0] * 5])), RewardWeights())
    assert rewards.isfinite().all()
    assert rewards[0] > rewards[1]


def test_the_floor_keeps_a_collision_finite_and_leaves_imitation_alone():
    scores = torch.tensor([[exp(-20), 0, 1, 1, 1, 1]])
    assert reward(scores.log(), RewardWeights(), floor=1e-3).item() == pytest.approx(-2 + 0.5 * log(1e-3))
