import torch

from emplan_ros.core.plan import HEADS
from emplan_ros.policy.reward import RewardWeights
from emplan_ros.training.calibration import tune_reward, unsafe_threshold
from emplan_ros.training.validation import Outcomes


def outcomes(imitation, predicted_nc, true_nc):
    """Scenes of two candidates, which differ only in these [S, 2] numbers."""
    scores, rules = torch.ones(len(true_nc), 2, 6), torch.ones(len(true_nc), 2, 5)
    scores[..., 0], scores[..., 1], rules[..., 0] = torch.as_tensor(imitation), torch.as_tensor(predicted_nc), true_nc
    return Outcomes(scores.log(), true_nc * 0, rules, true_nc, torch.ones(len(true_nc), dtype=torch.bool))


SECOND_IS_SAFE = torch.tensor([[0.0, 1]]).repeat(100, 1)


def test_the_threshold_parts_the_safe_from_the_unsafe():
    threshold, report = unsafe_threshold(outcomes(0.5, [0.3, 0.7], SECOND_IS_SAFE), RewardWeights(), HEADS)
    assert 0.3 < threshold <= 0.7001
    assert report == {"unsafe_candidates_caught": 1, "safe_plans_stopped": 0}


def test_the_threshold_stops_at_most_one_safe_plan_in_a_hundred():
    predicted = torch.tensor([[0.5, 0.9]]).repeat(100, 1)
    predicted[:10] = torch.tensor([0.1, 0.2])
    threshold, report = unsafe_threshold(outcomes(0.5, predicted, SECOND_IS_SAFE), RewardWeights(), HEADS)
    assert 0.1 < threshold <= 0.2001
    assert report["safe_plans_stopped"] == 0


def test_too_few_examples_calibrate_nothing():
    for true in (SECOND_IS_SAFE[:0], SECOND_IS_SAFE[:5], torch.ones(100, 2)):
        assert unsafe_threshold(outcomes(0.5, 0.5, true), RewardWeights(), HEADS)[0] is None


def test_tuned_weights_are_kept_only_if_they_win_on_scenes_that_the_search_never_saw():
    misled = outcomes([0.99, 0.01], [0.5, 0.6], SECOND_IS_SAFE)
    weights, report = tune_reward(misled, RewardWeights(), HEADS)
    assert report == {"kept": True, "held_out_pdms_gain": 100}
    assert misled.chosen(misled.pdms, weights, HEADS).all()
    fluke = outcomes([0.99, 0.01], [0.5, 0.6], torch.cat([SECOND_IS_SAFE, 1 - SECOND_IS_SAFE]))
    assert tune_reward(fluke, RewardWeights(), HEADS)[0] == RewardWeights()
