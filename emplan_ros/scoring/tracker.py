"""NAVSIM's controller: how a car drives a plan."""

import math
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from emplan_ros.core.geometry import Array, wrap
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.scoring.arrays import Values, as_type, library, to_array, upload
from emplan_ros.scoring.bicycle import Body, CarState, next_state, wrapped
from emplan_ros.scoring.compiled import compiled, inlined, vectorised
from emplan_ros.scoring.scene import DT, STEPS

if TYPE_CHECKING:
    from torch import Tensor

MOVES = STEPS - 1
LOOK_AHEAD = 10  # steps
STOPPING_SPEED = 0.2

# A car's `motion` is an array with these rows, and a column for each step. The pose is the rear axle's.
X, Y, HEADING, SPEED, COS, SIN, ACCELERATION, YAW_RATE = range(8)
MOTION_ROWS = 8
# The rows of a plan's `profile`.
_SPEED, _CURVATURE, _COS, _SIN, _SPARE = range(5)
PROFILE_ROWS = 5


def _speed_fit() -> Array:
    """[40, 40] from distances covered to smooth speeds."""
    # NAVSIM meant to penalise jerk, but all its terms except the last penalise acceleration.
    accelerations = np.diff(np.eye(MOVES), axis=0) / DT
    penalty = np.vstack([accelerations[:-2], accelerations[-1] - accelerations[-2]])
    return DT * np.linalg.inv(DT**2 * np.eye(MOVES) + 1e-4 * penalty.T @ penalty)


_SPEED_FIT = _speed_fit()


class Tracker:
    """The controller for one car. The plan is [41, 3] poses, 0.1 s apart, in the frame of the car's state."""

    def __init__(self, plan: "Array | Tensor", vehicle: Vehicle = Vehicle()) -> None:
        self._wheelbase = vehicle.wheelbase
        self._plan = to_array(plan).astype(float, order="C")
        self._profile = np.empty((PROFILE_ROWS, MOVES))
        _fit_profile(self._plan, self._profile)

    def command(self, state: CarState, step: int) -> tuple[float, float]:
        """Acceleration and steering rate, `step` tenths of a second into the plan."""
        acceleration, rate = _command(self._plan, self._profile, state, min(max(step, 0), MOVES - 1), self._wheelbase)
        return float(acceleration), float(rate)


def to_plans(trajectories: "Array | Tensor") -> "Tensor":
    """[..., 8 or 40, 3] poses in the ego frame as float64 [..., 41, 3] plans from the origin, headings unwrapped."""
    import torch

    plans: Tensor = as_plans(torch.as_tensor(trajectories))
    return plans


def as_plans(trajectories: Values) -> Values:
    """The same, in the library of the trajectories."""
    xp, poses = library(trajectories), as_type(trajectories, "float64")
    origin = xp.zeros_like(poses[..., :1, :])
    moves = poses - xp.concatenate([origin, poses[..., :-1, :]], -2)
    moves[..., 2] = wrap(moves[..., 2])
    if poses.shape[-2] == MOVES:
        return xp.concatenate([origin, moves.cumsum(-2)], -2)
    matrix = _interpolation(poses.shape[-2], None if xp is np else poses.device)
    return (moves.reshape(*moves.shape[:-2], -1) @ matrix).reshape(*moves.shape[:-2], STEPS, 3)


@cache
def _interpolation(poses: int, device: Any) -> Values:
    """From the flattened moves between so many poses to the flattened plan. Without a device, an array."""
    matrix = np.kron(np.clip(np.arange(STEPS) * poses / MOVES - np.arange(poses)[:, None], 0, 1), np.eye(3))
    return matrix if device is None else upload(matrix, device)


@compiled
def drive(plan: Array, state: CarState, body: Body, profile: Array, motion: Array) -> None:
    """Fill in the `motion` of a car that follows a [41, 3] plan. Its heading is not wrapped.

    Until the actuators answer, the car carries on as it began. From then on it has no delay, as under a follower that
    looks ahead by that much.
    """
    _fit_profile(plan, profile)
    for step in range(STEPS):
        motion[X, step], motion[Y, step], motion[HEADING, step] = state.x, state.y, state.heading
        motion[COS, step], motion[SIN, step] = math.cos(state.heading), math.sin(state.heading)
        motion[SPEED, step], motion[ACCELERATION, step] = state.speed, state.acceleration
        motion[YAW_RATE, step] = state.speed * math.tan(state.steering) / body.wheelbase
        acceleration, rate = _command(plan, profile, state, min(step, MOVES - 1), body.wheelbase)
        if step < body.delay_steps:
            acceleration, rate = state.acceleration, 0.0
        state = next_state(state, acceleration, rate, body, DT)
        if step < body.delay_steps:
            state = CarState(state.x, state.y, state.heading, max(state.speed, 0.0), state.acceleration, state.steering)


@inlined
def _command(plan: Array, profile: Array, state: CarState, step: int, wheelbase: float) -> tuple[float, float]:
    """The steering rate is a one-step LQR on the errors foreseen after the look-ahead."""
    target = profile[_SPEED, min(step + LOOK_AHEAD, MOVES - 1)]
    if state.speed <= STOPPING_SPEED and target <= STOPPING_SPEED:
        return (target - state.speed) * 0.5, 0.0
    acceleration = (target - state.speed) * (10 / 11)
    offset = (state.y - plan[step, 1]) * profile[_COS, step] - (state.x - plan[step, 0]) * profile[_SIN, step]
    error = wrapped(state.heading - plan[step, 2])
    curvature, curvature_rate = state.steering / wheelbase, DT / wheelbase
    offset_gain = error_gain = 0.0  # what a unit of steering rate adds to each
    for ahead in range(LOOK_AHEAD):
        travel = (state.speed + acceleration * (ahead * DT)) * DT
        offset += travel * error
        error += travel * (curvature - profile[_CURVATURE, min(step + ahead, MOVES - 1)])
        offset_gain += travel * error_gain
        error_gain += travel * (ahead * curvature_rate)
    cost = offset_gain * offset_gain + 10 * error_gain * error_gain + 1
    return acceleration, -(offset_gain * offset + 10 * error_gain * wrapped(error)) / cost


@compiled
def _fit_profile(plan: Array, profile: Array) -> None:
    """Smooth speeds, and the K that minimise sum (travel K - turn)^2 + sum (K[k+1] - K[k])^2 + 1e-10 K[0]^2."""
    for step in range(MOVES):
        cos, sin = math.cos(plan[step, 2]), math.sin(plan[step, 2])
        profile[_COS, step], profile[_SIN, step] = cos, sin
        profile[_SPARE, step] = (plan[step + 1, 0] - plan[step, 0]) * cos + (plan[step + 1, 1] - plan[step, 1]) * sin
    _fit_speeds(profile[_SPARE], profile[_SPEED])

    # The system is tridiagonal. Carrying each pivot's excess over 1 keeps the 1e-10 where the car stands still.
    excess, carried, pivot = 1e-10, 0.0, 1.0
    for step in range(MOVES):
        travel = profile[_SPEED, step] * DT
        excess = excess / pivot + travel * travel
        carried = carried / pivot + travel * wrapped(plan[step + 1, 2] - plan[step, 2])
        pivot = excess + 1
        profile[_CURVATURE, step], profile[_SPARE, step] = carried, pivot
    profile[_CURVATURE, MOVES - 1] /= excess
    for step in range(MOVES - 2, -1, -1):
        profile[_CURVATURE, step] = (profile[_CURVATURE, step] + profile[_CURVATURE, step + 1]) / profile[_SPARE, step]


@vectorised
def _fit_speeds(distances: Array, speeds: Array) -> None:
    for step in range(MOVES):
        speed = 0.0
        for other in range(MOVES):
            speed += _SPEED_FIT[step, other] * distances[other]
        speeds[step] = speed
