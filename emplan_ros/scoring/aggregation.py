"""From scenes to NAVSIM v2's figure for a split: extended comfort between neighbours, and the two stages' weights."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import Array, to_world
from emplan_ros.scoring.arrays import library, to_array
from emplan_ros.scoring.comfort import MAX_GAP_S, comfort_signals, extended_comfort
from emplan_ros.scoring.scene import Scene
from emplan_ros.scoring.scores import ExtendedScores, Scores

COLUMNS = ("nc", "dac", "ddc", "tlc", "ep", "ttc", "lk", "hc", "ec", "epdms")
STAGES = ("stage_one", "stage_two")
WEIGHT_VARIANCE = 0.1  # square metres
# What one trajectory in one scene leaves for this. `origin` is the car's x, y and heading in the map, and the time.
OUTCOME = np.dtype(
    [("scores", float, len(COLUMNS)), ("signals", float, (41, 2)), ("origin", float, 4), ("end", float, 2)]
)


class Group(NamedTuple):
    """Two logged scenes 0.5 s apart, and pairs of follow-ups: one 4 s after each."""

    now: str
    before: str
    follow_ups: list[tuple[str, str]]


class TwoStages(NamedTuple):
    """Tables with COLUMNS. Each group has two halves: its logged scenes, each with its own follow-ups."""

    scenes: Array
    starts: Array  # [halves] the row of each one's logged scene
    first: Array  # [halves, COLUMNS]
    second: Array  # the weighted means over the follow-ups

    @property
    def combined(self) -> Array:
        """By half. Its mean is the benchmark's figure."""
        return np.asarray(self.first[:, -1] * self.second[:, -1])


def table(scores: Scores | ExtendedScores, columns: Sequence[str] = COLUMNS) -> Array:
    """[..., columns], in which EC is NaN."""
    xp = library(scores.nc)
    values = [xp.full_like(scores.nc, np.nan) if name == "ec" else getattr(scores, name) for name in columns]
    return to_array(xp.stack(values, -1))


def outcomes(scenes: Sequence[Scene], scores: ExtendedScores, trajectories: Array, origins: Array) -> Array:
    """An OUTCOME for each scene, from the [scenes] scores of one trajectory in each."""
    found, states = np.empty(len(scenes), OUTCOME), to_array(scores.unfiltered.states)
    found["scores"], found["origin"] = table(scores), origins
    found["signals"] = [comfort_signals(scene, each) for scene, each in zip(scenes, states, strict=True)]
    found["end"] = [to_world(origin, poses[-1, :2]) for origin, poses in zip(origins, trajectories, strict=True)]
    return found


def one_stage(found: Array, logs: Sequence[str]) -> Array:
    """[scenes, COLUMNS]. Only a scene that closely follows another of its log has an EC."""
    scores, times = found["scores"].copy(), found["origin"][:, 3]
    order = np.lexsort([times, np.array(logs, str)]).tolist()
    for earlier, later in pairwise(order):
        if logs[earlier] == logs[later] and 0 < times[later] - times[earlier] <= MAX_GAP_S:
            _add_comfort(scores, found, earlier, later, [later])
    return np.asarray(scores)


def two_stages(found: Array, tokens: Sequence[str], groups: Sequence[Group]) -> TwoStages:
    scores, row = found["scores"].copy(), {token: number for number, token in enumerate(tokens)}
    for now, before in (pair for group in groups for pair in (group[:2], *group.follow_ups)):
        if missing := [token for token in (now, before) if token not in row]:
            raise InputError(f"Scene {missing[0]} has no score, so its group has none. Download the split again.")
        if not 0 < found["origin"][row[now], 3] - found["origin"][row[before], 3] <= MAX_GAP_S:
            raise InputError(f"Scene {now} does not closely follow {before}. Check the split's `reactive_all_mapping`.")
        _add_comfort(scores, found, row[before], row[now], [row[before], row[now]])

    starts, second = [], []
    for group in groups:
        for half, token in enumerate(group[:2]):
            follow_ups = [row[pair[half]] for pair in group.follow_ups]
            squared = np.square(found["origin"][follow_ups, :2] - found["end"][row[token]]).sum(1)
            weights = np.exp(-squared / (2 * WEIGHT_VARIANCE))
            starts.append(row[token])
            second.append(np.average(scores[follow_ups], 0, weights if weights.sum() > 1e-8 else None))
    return TwoStages(scores, np.array(starts), scores[starts], np.array(second))


def _add_comfort(scores: Array, found: Array, earlier: int, later: int, rows: list[int]) -> None:
    gap_s = found["origin"][later, 3] - found["origin"][earlier, 3]
    comfortable = extended_comfort(found["signals"][earlier], found["signals"][later], gap_s)
    scores[rows, -2] = comfortable
    scores[rows, -1] = (14 * found["scores"][rows, -1] + 2 * comfortable * scores[rows, :4].prod(1)) / 16
