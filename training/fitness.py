"""Working out a checkpoint's `Fitness`, after training or an evaluation."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from emplan_ros.core.geometry import Array
from emplan_ros.core.plan import WAYPOINT_TIMES
from emplan_ros.core.stamps import SECOND
from emplan_ros.dataset import Dataset
from emplan_ros.policy.checkpoint import Checkpoint, TrainingRun
from emplan_ros.policy.fitness import Fitness, HeldOutError
from emplan_ros.policy.onnx_policy import PlanningWeights

if TYPE_CHECKING:
    from emplan_ros.logs.bags.identity import Identity

_MOVING = 0.5  # m/s
_RATE_HZ = 2.0  # of NAVSIM's and the simulator's samples
_TOP_PERCENTILE = 99.5  # a few faster samples teach nothing


class Judged(NamedTuple):
    """Samples of one dataset, and the mean distance of each one's plan from the expert's path."""

    dataset: Dataset
    rows: Array
    errors_m: Array
    stands_for: float = 1.0  # so many samples each, where only some were planned


def trained_fitness(trained_on: Sequence[TrainingRun], datasets: Sequence[Dataset], start: Checkpoint) -> Fitness:
    """Of weights that went on from `start`. What it had shown on held-out drives no longer holds."""
    speeds = np.concatenate([_speeds(dataset) for dataset in datasets])
    known = start.top_speed_mps if start.heads else 0.0
    top_speed = round(max(float(np.percentile(speeds, _TOP_PERCENTILE)), known), 2)
    # A careful driver's bags never leave the lane. NAVSIM's and the simulator's maps judge paths that do.
    taught = any(each.manifest.kind != "bag" or each.manifest.settings.get("turn") for each in datasets)
    return Fitness(top_speed, _real_seconds(trained_on), None, taught or (bool(start.heads) and _knew_way_back(start)))


def tested_fitness(checkpoint: Checkpoint, parts: Iterable[Judged]) -> Fitness:
    """By the real samples that the weights have not seen, or else by the simulated ones."""
    top_speed = checkpoint.top_speed_mps
    untested = Fitness(top_speed, _real_seconds(checkpoint.trained_on), None, _knew_way_back(checkpoint))
    table = np.concatenate([np.empty((0, 6)), *(_table(part, checkpoint) for part in parts)])
    real = bool(table[:, 0].any())
    _, speeds, seconds, errors, baselines, views = table[table[:, 0] == real].T
    if not len(errors):
        return untested
    faster = speeds > top_speed
    if real and seconds[faster].sum() >= 10 and errors[faster].mean() < baselines[faster].mean():
        top_speed = max(float(np.percentile(speeds, _TOP_PERCENTILE)), top_speed)
    figures = seconds[speeds > _MOVING].sum(), errors.mean(), baselines.mean(), np.median(views)
    held_out = HeldOutError(real, *(round(float(each), 3) for each in figures))
    return replace(untested, top_speed_mps=round(top_speed, 2), held_out=held_out)


def seen_in_training(dataset: Dataset, checkpoint: PlanningWeights) -> Array:
    """For each sample, whether the weights were trained on its log."""
    trained = {log for run in checkpoint.trained_on for log in run.logs}
    if dataset.manifest.kind == "bag":  # which may have been renamed or cut since
        known, here = _bags(trained), _bags(set(dataset.logs))
        trained |= {str(bag) for bag in here for other in known if bag.digest == other.digest or bag.overlaps(other)}
    return np.array([log in trained for log in dataset.logs], bool)


def made_for_training(dataset: Dataset) -> Array:
    """For each sample, whether it may be turned, or told the speed that is to come. Either would flatter a test."""
    settings = dataset.manifest.settings
    if dataset.manifest.kind != "bag" or not (settings.get("turn") or settings.get("segmenter")):
        return np.zeros(len(dataset), bool)
    return np.isin(dataset.logs, list(set(Dataset(dataset.folder, "train").logs)))


def _table(part: Judged, checkpoint: Checkpoint) -> Array:
    """A row for each unseen sample: whether it is real, its speed, seconds, error, constant velocity's, and view."""
    dataset, rows, manifest = part.dataset, part.rows, part.dataset.manifest
    real_logs = {str(bag) for bag in _bags(set(dataset.logs if manifest.kind == "bag" else ())) if bag.is_real}
    real = np.array([manifest.kind == "navsim" or log in real_logs for log in dataset.logs], bool)[rows]
    speeds = _speeds(dataset)[rows]
    experts = dataset.experts()[np.cumsum(dataset.has("expert"))[rows] - 1]
    baselines = np.nanmean(np.hypot(experts[..., 0] - np.outer(speeds, WAYPOINT_TIMES), experts[..., 1]), 1)
    # `rate` is the most, so this errs low. Samples further apart than a second do not vouch for the time between.
    seconds = np.full(len(rows), part.stands_for / max(manifest.settings.get("rate", _RATE_HZ), 1.0))
    table = np.column_stack([real, speeds, seconds, part.errors_m, baselines, np.full(len(rows), _view(dataset, rows))])
    return np.asarray(table[~(seen_in_training(dataset, checkpoint) | made_for_training(dataset))[rows]])


def _view(dataset: Dataset, rows: Array) -> float:
    """The share of the strip that is not black, in a few samples."""
    few = rows[:: len(rows) // 9 + 1]
    return float(np.median([dataset[int(row)].strip[..., :3].any(-1).mean() for row in few] or [0]))


def _knew_way_back(checkpoint: Checkpoint) -> bool:
    return checkpoint.fitness.knows_way_back if checkpoint.fitness else True


def _real_seconds(trained_on: Sequence[TrainingRun]) -> float:
    """A log that several runs used counts once."""
    bags = _bags({log for run in trained_on if run.source == "bag" for log in run.logs})
    lengths = {bag.digest: bag.end_ns - bag.start_ns for bag in sorted(bags, key=lambda bag: bag.end_ns) if bag.is_real}
    navsim = max((run.samples for run in trained_on if run.source == "navsim"), default=0)
    return round(sum(lengths.values()) / SECOND + navsim / _RATE_HZ, 1)


def _bags(logs: set[str]) -> list["Identity"]:
    if not logs:  # Other data is trained on without the bags' libraries.
        return []
    from emplan_ros.logs.bags.identity import Identity

    return list(filter(None, map(Identity.parse, logs)))


def _speeds(dataset: Dataset) -> Array:
    return np.asarray(np.hypot(*dataset.statuses()[:, 4:6].T))
