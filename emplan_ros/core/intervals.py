"""A mean over scenes, and how sure it is."""

from typing import NamedTuple

import numpy as np

from emplan_ros.core.geometry import Array

RESAMPLES = 2000


class Estimate(NamedTuple):
    mean: float
    interval: tuple[float, float] | None  # 95%; there is none from a single log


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
