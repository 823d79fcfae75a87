"""Comfort: v1's six checks, which v2 makes with the recent past in front, and v2's comparison of two plans."""

import math
from functools import cache

import numpy as np

from emplan_ros.core.geometry import Array
from emplan_ros.scoring.compiled import compiled, vectorised
from emplan_ros.scoring.scene import DT, STEPS, Scene
from emplan_ros.scoring.tracker import ACCELERATION, HEADING, YAW_RATE

BOUNDS = (  # name, unit, and the open interval to stay in
    ("longitudinal acceleration", "m/s^2", -4.05, 2.40),
    ("lateral acceleration", "m/s^2", -4.89, 4.89),
    ("jerk", "m/s^3", -8.37, 8.37),
    ("longitudinal jerk", "m/s^3", -4.13, 4.13),
    ("yaw acceleration", "rad/s^2", -1.93, 1.93),
    ("yaw rate", "rad/s", -0.95, 0.95),
)
MAX_GAP_S = 0.55  # between two scenes whose plans are compared
SERIES_ROWS = 6
_LIMITS = np.array([row[2:] for row in BOUNDS])
_MAX_CHANGES = np.array([0.7, 0.5, 0.1, 0.1])  # RMS of acceleration, jerk, yaw rate and yaw acceleration


def _savitzky_golay(window: int, degree: int, derivative: int) -> Array:
    """[window + 1, window] weights for the value at each sample of a window, and then at its middle."""
    times = DT * (np.arange(window) - np.append(np.arange(window), (window - 1) / 2)[:, None])
    fits = np.linalg.pinv(times[..., None] ** np.arange(degree + 1))
    return np.ascontiguousarray(fits[:, derivative] * math.factorial(derivative))


_SMOOTH, _SLOPE = _savitzky_golay(8, 2, 0), _savitzky_golay(15, 2, 1)
_SMOOTH_V1, _SLOPE_V1 = _savitzky_golay(STEPS, 2, 0), _savitzky_golay(STEPS, 2, 1)
_YAW_RATE, _YAW_ACCELERATION = _savitzky_golay(5, 2, 1), _savitzky_golay(5, 3, 2)


@compiled
def comfortable(
    motion: Array, lateral_at_start: float, history: Array, lever_m: float, v2: bool, series: Array, ranges: Array
) -> bool:
    """Also fills in the [6, 2] extremes. `history` is that of `Extended`, and `lever_m` leads to the car's centre."""
    heading, forward, lateral, magnitude = series[0], series[1], series[2], series[3]
    smoothed, out = series[4], series[5]
    past, count = len(history), len(history) + STEPS
    for at in range(past):
        heading[at], forward[at], lateral[at] = history[at, 0], history[at, 1], history[at, 2]
        magnitude[at] = math.sqrt(forward[at] ** 2 + lateral[at] ** 2)
    for step in range(STEPS):
        at, rate = past + step, motion[YAW_RATE, step]
        heading[at], forward[at], lateral[at] = motion[HEADING, step], motion[ACCELERATION, step], 0.0
        magnitude[at] = abs(forward[at])
        if v2 and step > 0:  # NAVSIM adds both terms of the centre's acceleration to the longitudinal part
            forward[at] += lever_m * (rate * rate + (rate - motion[YAW_RATE, step - 1]) / DT)
    lateral[past] = lateral_at_start  # the bicycle has none after the logged first step
    magnitude[past] = math.hypot(motion[ACCELERATION, 0], lateral_at_start)

    smooth, slope = (_SMOOTH, _SLOPE) if v2 else (_SMOOTH_V1, _SLOPE_V1)
    within = _check(0, smooth, forward, count, out, ranges) & _check(1, smooth, lateral, count, out, ranges)
    _filter(_SMOOTH, magnitude, count, smoothed)
    within &= _check(2, slope, smoothed, count, out, ranges)
    _filter(_SMOOTH, forward, count, smoothed)
    within &= _check(3, slope, smoothed, count, out, ranges)
    within &= _check(4, _YAW_ACCELERATION, heading, count, out, ranges)
    return within & _check(5, _YAW_RATE, heading, count, out, ranges)


@vectorised
def _filter(weights: Array, series: Array, count: int, out: Array) -> None:
    """As in SciPy, an even window is half a step late, except at the ends."""
    window = len(weights) - 1
    half, late = window // 2, 1 - window % 2
    for at in range(half):
        first = last = 0.0
        for sample in range(window):
            first += weights[at, sample] * series[sample]
            last += weights[window - 1 - at, sample] * series[count - window + sample]
        out[at], out[count - 1 - at] = first, last
    middle = out[half : count - half]
    for at in range(len(middle)):
        middle[at] = 0.0
    for sample in range(window):
        weight, samples = weights[window, sample], series[sample + late :]
        for at in range(len(middle)):
            middle[at] += weight * samples[at]


@compiled
def _check(number: int, weights: Array, series: Array, count: int, out: Array, ranges: Array) -> bool:
    _filter(weights, series, count, out)
    low = high = out[0]
    for at in range(count):
        low, high = min(low, out[at]), max(high, out[at])
    ranges[number, 0], ranges[number, 1] = low, high
    return bool(_LIMITS[number, 0] + 5e-9 < low and high < _LIMITS[number, 1] - 5e-9)  # NAVSIM rounds to 8 decimals


def comfort_signals(scene: Scene, states: Array) -> Array:
    """What `extended_comfort` compares: [..., 41, 2] acceleration and heading, from [..., 41, 4] `Scores.states`."""
    heading, speed = np.moveaxis(np.asarray(states, float)[..., 2:], -1, 0)
    acceleration = np.abs(np.diff(speed, prepend=0.0)) / DT
    acceleration[..., 0] = np.hypot(*scene.acceleration)
    return np.stack([acceleration, heading], -1)


def extended_comfort(earlier: Array, later: Array, gap_s: float = 0.5) -> Array:
    """EC, 0 or 1: whether the `comfort_signals` of two plans, made `gap_s` apart, agree where they overlap."""
    shift = round(gap_s / DT)
    change = (later[..., : STEPS - shift, :] - earlier[..., shift:, :])[..., [0, 0, 1, 1]]  # the filters are linear
    changes = np.sqrt(np.square(np.einsum("fij,...jf->...fi", _two_frame_filters(STEPS - shift), change)).mean(-1))
    return np.asarray((changes <= _MAX_CHANGES).all(-1), float)


@cache
def _two_frame_filters(count: int) -> Array:
    """[4, count, count] matrices, for the series of _MAX_CHANGES."""
    matrices = np.empty((4, count, count))
    for weights, matrix in zip((_SMOOTH, _SLOPE, _YAW_RATE, _savitzky_golay(5, 2, 2)), matrices, strict=True):
        _filter(weights, np.eye(count), count, matrix)
    matrices[1] = matrices[1] @ matrices[0]
    return matrices
