"""The six comfort checks."""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor

from emplan_ros.core.geometry import Array
from emplan_ros.scoring.scene import DT, STEPS

BOUNDS = (  # name, unit, and the open interval to stay in
    ("longitudinal acceleration", "m/s^2", -4.05, 2.40),
    ("lateral acceleration", "m/s^2", -4.89, 4.89),
    ("jerk", "m/s^3", -8.37, 8.37),
    ("longitudinal jerk", "m/s^3", -4.13, 4.13),
    ("yaw acceleration", "rad/s^2", -1.93, 1.93),
    ("yaw rate", "rad/s", -0.95, 0.95),
)


def comfort(heading: Tensor, acceleration: Tensor, lateral_at_start: Tensor) -> tuple[Tensor, Tensor]:
    """From float64 [41, cars] series: whether each car is comfortable, and [cars, 6, 2] extremes of the BOUNDS."""
    filters, bounds = _constants(heading.device)
    lateral = torch.zeros_like(acceleration)  # the bicycle has none after the logged first step
    lateral[0] = lateral_at_start
    magnitude = acceleration.abs()
    magnitude[0] = torch.hypot(acceleration[0], lateral_at_start)
    series = filters @ torch.stack([acceleration, lateral, magnitude, acceleration, heading, heading])
    low, high = series.amin(1).round(decimals=8), series.amax(1).round(decimals=8)
    return ((low > bounds[:, :1]) & (high < bounds[:, 1:])).all(0), torch.stack([low.T, high.T], dim=-1)


def savitzky_golay(window: int, degree: int, derivative: int) -> Array:
    """The filter as a [41, 41] matrix. As in SciPy, an even window is half a step late, except at the ends."""
    matrix, half = np.zeros((STEPS, STEPS)), window // 2
    for step in range(STEPS):
        first = min(max(step - (window - 1) // 2, 0), STEPS - window)
        at = first + (window - 1) / 2 if half <= step < STEPS - half else step
        times = (np.arange(first, first + window) - at) * DT
        fit = np.linalg.pinv(np.vander(times, degree + 1, increasing=True))
        matrix[step, first : first + window] = fit[derivative] * math.factorial(derivative)
    return matrix


@cache
def _constants(device: torch.device) -> tuple[Tensor, Tensor]:
    smooth, jerk = savitzky_golay(STEPS, 2, 0), savitzky_golay(STEPS, 2, 1) @ savitzky_golay(8, 2, 0)
    filters = np.stack([smooth, smooth, jerk, jerk, savitzky_golay(5, 3, 2), savitzky_golay(5, 2, 1)])
    return torch.tensor(filters, device=device), torch.tensor(np.array([row[2:] for row in BOUNDS]), device=device)
