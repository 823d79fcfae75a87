"""What is fitted on validation scenes once training has ended: the reward's weights and the `unsafe` threshold."""

import itertools
from collections.abc import Collection

import torch

from emplan_ros.policy.reward import RewardWeights
from emplan_ros.training.validation import Outcomes

MIN_EXAMPLES = 20
MAX_FALSE_STOPS = 0.01
IMITATION_WEIGHTS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)
RULE_WEIGHTS = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0)


def tune_reward(
    outcomes: Outcomes, weights: RewardWeights, heads: Collection[str]
) -> tuple[RewardWeights, dict[str, float | bool]]:
    """Search on the first half of the scenes, and keep what is found only if it also wins on the second.

    Only the ratios of the four weights move the choice, so that of quality stays as it is.
    """

    def pdms(scenes: Outcomes, trial: RewardWeights) -> float:
        return 100 * scenes.chosen(scenes.pdms, trial, heads).mean().item()

    middle = len(outcomes.pdms) // 2
    if middle < MIN_EXAMPLES:
        return weights, {"kept": False}
    searched, held_out = outcomes.select(slice(middle)), outcomes.select(slice(middle, None))
    grid = itertools.product(IMITATION_WEIGHTS, RULE_WEIGHTS, RULE_WEIGHTS, [weights.quality])
    best = max([weights, *itertools.starmap(RewardWeights, grid)], key=lambda trial: pdms(searched, trial))
    gain = pdms(held_out, best) - pdms(held_out, weights)
    return best if gain > 0 else weights, {"kept": gain > 0, "held_out_pdms_gain": round(gain, 3)}


def unsafe_threshold(
    outcomes: Outcomes, weights: RewardWeights, heads: Collection[str]
) -> tuple[float | None, dict[str, float]]:
    """The predicted NC x DAC that best parts unsafe candidates from safe ones, and how well it does.

    It is lowered until it stops at most 1% of the safe plans that would be driven. None without enough of each kind.
    """
    predicted = outcomes.logs[..., 1:3].sum(-1).exp()
    unsafe = (outcomes.rules[..., :2] < 1).any(-1)
    known = unsafe | outcomes.rules[..., :2].isfinite().all(-1)
    driven_known = outcomes.chosen(known, weights, heads)
    driven, driven_unsafe = (outcomes.chosen(values, weights, heads)[driven_known] for values in (predicted, unsafe))
    predicted, unsafe = predicted[known], unsafe[known]
    if min(int(unsafe.sum()), int((~driven_unsafe).sum())) < MIN_EXAMPLES:
        return None, {}
    ranked, order = predicted.sort()
    # Raising the threshold past a candidate mends one error if that is unsafe, and makes one if it is safe.
    mended = torch.where(unsafe[order], 1, -1).cumsum(0)
    parting = ranked[min(int(mended.argmax()) + 1, len(ranked) - 1)]
    threshold = torch.minimum(parting, driven[~driven_unsafe].quantile(MAX_FALSE_STOPS, interpolation="lower"))
    groups = {
        "unsafe_candidates_caught": predicted[unsafe],
        "unsafe_plans_caught": driven[driven_unsafe],
        "safe_plans_stopped": driven[~driven_unsafe],
    }
    shares = {name: round((group < threshold).float().mean().item(), 4) for name, group in groups.items() if len(group)}
    return threshold.item(), shares
