"""What evaluation measures in each scene, and its mean over a dataset."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import torch

from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import Array
from emplan_ros.core.plan import WAYPOINT_TIMES
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.dataset import Sample
from emplan_ros.policy.proposer import Proposer
from emplan_ros.scoring import explain, known_scores, score

Measures: TypeAlias = dict[str, Array]  # by "driver.measure", with a row for each scene

SCORES = {
    "nc": "NC",
    "dac": "DAC",
    "ep": "EP",
    "ttc": "TTC",
    "comfort": "Comfort",
    "pdms": "PDMS",
    "ddc": "DDC",
    "red_light": "Red light",
}
HORIZONS_S = (1, 2, 3, 4)
ERRORS = {**{f"error_{seconds}s_m": f"{seconds} s" for seconds in HORIZONS_S}, "ade_m": "Mean"}
RESAMPLES = 2000


class Estimate(NamedTuple):
    mean: float
    interval: tuple[float, float] | None  # 95%; there is none from a single log


def measure(
    proposer: Proposer, samples: Sequence[Sample], baselines: Sequence[str], vehicle: Vehicle, scored: bool
) -> Measures:
    """Scores from 0 to 100 if `scored`, NaN where a sample's scene does not tell, and errors where they have an expert.

    The drivers are `planner`, `best` (of its candidates, in hindsight), `constant_velocity`, and the `baselines`,
    which are fields of a sample.
    """
    device, every = proposer.policy.anchors.device, np.arange(len(samples))
    strips, status = (np.stack([getattr(sample, part) for sample in samples]) for part in ("strip", "status"))
    with torch.no_grad():
        poses, _, rewards = proposer(torch.from_numpy(strips).to(device), torch.from_numpy(status).to(device))
    candidates, rewards = poses.cpu().numpy(), rewards.cpu().numpy()
    finite = np.isfinite(candidates).all((1, 2, 3)) & np.isfinite(rewards).all(1)
    if not finite.all():
        raise InputError(f"The policy's output for {samples[finite.argmin()].token} is not finite. Train it again.")

    # Baselines follow the candidates, so that all are scored in one call, and a driver is an index.
    count = candidates.shape[1]
    others = {name: np.stack([getattr(sample, name) for sample in samples]) for name in baselines}
    others["constant_velocity"] = np.hypot(*status.T[4:6])[:, None, None] * np.outer(WAYPOINT_TIMES, [1, 0, 0])
    paths = np.concatenate([candidates, np.stack(list(others.values()), 1)], 1, dtype=np.float32)
    drivers = {"planner": rewards.argmax(1)} | {name: np.full_like(every, count + i) for i, name in enumerate(others)}
    found: Measures = {"planner.poses": paths[every, drivers["planner"]]}

    def record(values: Measures, best: Array, among: Sequence[str]) -> None:
        found["best.poses"] = paths[every, best]
        for driver, index in ({name: drivers[name] for name in among} | {"best": best}).items():
            found.update({f"{driver}.{name}": value[every, index] for name, value in values.items()})

    if "expert" in others:
        errors = np.linalg.norm(paths[..., :2] - others["expert"][:, None, :, :2], axis=-1)
        at_horizons = np.moveaxis(errors[..., np.isin(WAYPOINT_TIMES, HORIZONS_S)], -1, 0)
        mean = np.nanmean(errors, -1)  # a recording's last samples have only part of a future
        planners = [name for name in drivers if name != "expert"]
        record(dict(zip(ERRORS, [*at_horizons, mean], strict=True)), mean[:, :count].argmin(1), planners)
    if scored:
        values, causes = {name: np.full(paths.shape[:2], np.nan, np.float32) for name in SCORES}, [""] * len(samples)
        if scenes := {row: sample.scene for row, sample in enumerate(samples) if sample.scene is not None}:
            scores = score(list(scenes.values()), torch.from_numpy(paths[list(scenes)]).to(device), vehicle)
            for name, known in known_scores(list(scenes.values()), scores, vehicle)._asdict().items():
                values[name][list(scenes)] = 100 * getattr(scores, name).where(known, np.nan).cpu().numpy()
            for index, (row, scene) in enumerate(scenes.items()):
                causes[row] = " ".join(explain(scene, scores[index, int(drivers["planner"][row])]))
        pdms = np.nan_to_num(values["pdms"][:, :count], nan=-1)
        record(values, pdms.argmax(1), list(drivers))
        found["planner.cause"] = np.array(causes)
    return found


def estimate(values: Array, logs: Array, weights: Array | None = None) -> Estimate | None:
    """The mean of the values that are not NaN. Its interval resamples whole logs, whose scenes are much alike."""
    known = ~np.isnan(values)
    if not known.any():
        return None
    _, log = np.unique(logs[known], return_inverse=True)
    weights = np.ones(len(log)) if weights is None else weights[known]
    sums, counts = np.bincount(log, weights * values[known]), np.bincount(log, weights)
    mean = float(sums.sum() / counts.sum())
    if len(sums) < 2:
        return Estimate(mean, None)
    drawn = np.random.default_rng(0).integers(len(sums), size=(RESAMPLES, len(sums)))
    low, high = np.percentile(sums[drawn].sum(1) / counts[drawn].sum(1), [2.5, 97.5]).tolist()
    return Estimate(mean, (low, high))
