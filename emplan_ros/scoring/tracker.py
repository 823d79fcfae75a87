"""NAVSIM's controller: how a car drives a plan.

Batches are float64 with time first, [steps, cars]. Speed does not depend on steering, so it is simulated first; all
of the steering law but the car's own pose is then known for every step at once, and little is left to do in sequence.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from emplan_ros.core.geometry import Array, wrap
from emplan_ros.core.plan import PLAN_TIMES
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.scoring.bicycle import CarState, Number, accelerate, library, turn
from emplan_ros.scoring.scene import DT, STEPS

MOVES = STEPS - 1
LOOK_AHEAD = 10  # steps
STOPPING_SPEED = 0.2

# The look-ahead's step j covers `a + b j` metres, and the steps after it `a (9 - j) + b _LATER[j]`. So curvature at
# step j turns the car by a polynomial in (a, b), and shifts it by one in (a a, a b, b b), with these coefficients.
_J = np.arange(LOOK_AHEAD)
_LATER = _J.sum() - _J.cumsum()
_EFFECTS = np.array([np.ones(LOOK_AHEAD), _J, _J[::-1], _LATER + _J * _J[::-1], _J * _LATER])
_OF_STEERING = _EFFECTS.sum(1).tolist()
_OF_STEERING_RATE = (_EFFECTS @ _J * DT).tolist()


class Tracker:
    """The controller for one car. The plan is [41, 3] poses, 0.1 s apart, in the frame of the car's state."""

    def __init__(self, plan: Array | Tensor, vehicle: Vehicle = Vehicle()) -> None:
        self._wheelbase = vehicle.wheelbase
        self._targets = _targets(torch.as_tensor(plan).double().T[..., None])[..., 0].T.tolist()

    def command(self, state: CarState, step: int) -> tuple[float, float]:
        """Acceleration and steering rate, `step` tenths of a second into the plan."""
        speed, *path = self._targets[min(max(step, 0), MOVES - 1)]
        acceleration = float(_acceleration(state.speed, speed))
        law = _steering_law(state.speed, acceleration, speed, path, self._wheelbase)
        return acceleration, float(_steering_rate(law, *state[:3], state.steering))


def to_plans(trajectories: Array | Tensor) -> Tensor:
    """[..., 8, 3] poses in the ego frame as float64 [..., 41, 3] plans from the origin, with unwrapped headings."""
    poses = torch.as_tensor(trajectories).double()
    moves = poses.diff(dim=-2, prepend=torch.zeros_like(poses[..., :1, :]))
    moves[..., 2] = wrap(moves[..., 2])
    plans: Tensor = torch.tensordot(_matrices(poses.device).interpolation, moves, dims=([1], [-2]))
    return plans.movedim(0, -2)


def speed_step(speed: Number, acceleration: Number, target: Number) -> tuple[Number, Number, Number]:
    """The next speed and acceleration, and the command that led to them."""
    command = _acceleration(speed, target)
    return *accelerate(speed, acceleration, command), command


def pose_step(pose: Sequence[Number], law: Number, travel: Number, vehicle: Vehicle) -> Sequence[Number]:
    """The next (x, y, heading, steering)."""
    x, y, heading, steering = pose
    return turn(x, y, heading, steering, travel, _steering_rate(law, x, y, heading, steering), vehicle, DT)


def track(
    plans: Tensor,
    start: Tensor,
    vehicle: Vehicle,
    steps: tuple[Callable[..., Number], Callable[..., Number]] = (speed_step, pose_step),
) -> Tensor:
    """Drive [3, 41, cars] plans from the origin, with [3, cars] initial speed, acceleration and steering.

    Returns [5, 41, cars]: x, y, unwrapped heading, speed, acceleration. Until the actuators answer, a car carries on as
    it began; from then on it has no delay, as under a follower that looks ahead by that much.
    """
    targets, late = _targets(plans), round(vehicle.actuator_delay / DT)
    speed, acceleration, steering = _rows(start)
    speeds, accelerations, commands = [speed], [acceleration], []
    for step, target in enumerate(_rows(targets[0])):
        if step < late:
            speed, command = (speed + acceleration * DT).clip(0), acceleration
        else:
            speed, acceleration, command = steps[0](speed, acceleration, target)
        speeds.append(speed)
        accelerations.append(acceleration)
        commands.append(command)

    all_speeds = _stack(speeds)
    laws = _steering_law(all_speeds[:-1], _stack(commands), targets[0], targets[1:].unbind(), vehicle.wheelbase)
    poses = [(*_rows(torch.zeros_like(start)), steering)]
    for travel, *law in zip(_rows(all_speeds[:-1] * DT), *map(_rows, laws), strict=True):
        if len(poses) <= late:
            x, y, heading, steering = poses[-1]
            poses.append(turn(x, y, heading, steering, travel, 0.0, vehicle, DT))
        else:
            poses.append(steps[1](poses[-1], law, travel, vehicle))
    columns = [_stack([pose[axis] for pose in poses]) for axis in range(3)]
    return torch.stack([*columns, all_speeds, _stack(accelerations)])


def _acceleration(speed: Number, target: Number) -> Number:
    error = target - speed
    return library(speed).where(_stopping(speed, target), error * 0.5, error * (10 / 11))


def _stopping(speed: Number, target: Number) -> Number:
    return (speed <= STOPPING_SPEED) & (target <= STOPPING_SPEED)


def _steering_law(
    speed: Number, acceleration: Number, target: Number, path: Sequence[Number], wheelbase: float
) -> tuple[Number, ...]:
    """The coefficients of `_steering_rate`: a one-step LQR on the errors foreseen after the look-ahead."""
    left_x, left_y, offset, heading, *curvature = path
    a, b = speed * DT, acceleration * DT**2
    aa, ab, bb = a * a, a * b, b * b

    def effect(weights: Sequence[Number]) -> tuple[Number, Number]:
        return aa * weights[2] + ab * weights[3] + bb * weights[4], a * weights[0] + b * weights[1]

    path_shift, path_turn = effect(curvature)
    steering_shift, steering_turn = effect([weight / wheelbase for weight in _OF_STEERING])
    rate_shift, rate_turn = effect([weight / wheelbase for weight in _OF_STEERING_RATE])
    gain = library(speed).where(_stopping(speed, target), 0.0, -1 / (rate_shift**2 + 10 * rate_turn**2 + 1))
    shift = (left_x, left_y, steering_turn * wheelbase, steering_shift, offset + path_shift)
    return heading, gain * rate_shift, *shift, gain * rate_turn * 10, steering_turn, path_turn


def _steering_rate(law: Sequence[Number], x: Number, y: Number, heading: Number, steering: Number) -> Number:
    path_heading, shift_gain, left_x, left_y, reach, steering_shift, offset, turn_gain, steering_turn, path_turn = law
    error = wrap(heading - path_heading)
    shift = x * left_x + y * left_y + error * reach + steering * steering_shift - offset
    return shift_gain * shift + turn_gain * wrap(error + steering * steering_turn - path_turn)


def _targets(plans: Tensor) -> Tensor:
    """[10, 40, cars] of [3, 41, cars] plans: the speed to aim at, then the `path` of `_steering_law`."""
    matrices = _matrices(plans.device)
    x, y, heading = plans[:, :-1]
    dx, dy, turns = plans.diff(dim=1)
    cos, sin = heading.cos(), heading.sin()
    speeds = matrices.speed_fit @ (dx * cos + dy * sin)
    curvatures = _fit_curvatures(speeds * DT, wrap(turns))
    path = torch.stack([speeds[matrices.ahead], -sin, cos, y * cos - x * sin, heading])
    return torch.cat([path, (matrices.curvature_effects @ curvatures).unflatten(0, (-1, MOVES))])


def _fit_curvatures(travel: Tensor, turns: Tensor) -> Tensor:
    """Minimise sum (travel K - turns)^2 + sum (K[k+1] - K[k])^2 + 1e-10 K[0]^2, a tridiagonal system.

    Elimination carries each pivot's excess over 1, so that the 1e-10 survives where the car stands still.
    """
    rows = _rows(torch.stack([travel * travel, travel * turns], dim=1))
    rows[0][0] += 1e-10
    pivots = []
    for step in range(1, MOVES):
        pivots.append(rows[step - 1][0] + 1)
        rows[step] += rows[step - 1] / pivots[-1]
    curvatures = [rows[-1][1] / rows[-1][0]]
    for row, pivot in zip(rows[-2::-1], pivots[::-1], strict=True):
        curvatures.append((row[1] + curvatures[-1]) / pivot)
    return _stack(curvatures[::-1])


def _rows(tensor: Tensor) -> list[Number]:
    """Views to loop over. On the CPU they are arrays, as a small operation costs NumPy a fifth of torch's time."""
    return list(tensor.numpy() if tensor.is_cpu else tensor)


def _stack(rows: Sequence[Number]) -> Tensor:
    return torch.stack(list(rows)) if isinstance(rows[0], Tensor) else torch.from_numpy(np.array(rows))


class _Matrices(NamedTuple):
    interpolation: Tensor  # [41, 8] from the moves between waypoints to poses
    speed_fit: Tensor  # [40, 40] from distances covered to smooth speeds
    ahead: Tensor  # [40] the step that each looks ahead to
    curvature_effects: Tensor  # [5 x 40, 40] _EFFECTS over each step's look-ahead


@cache
def _matrices(device: torch.device) -> _Matrices:
    interpolation = np.clip((DT * np.arange(STEPS)[:, None] - PLAN_TIMES[:-1]) / np.diff(PLAN_TIMES), 0, 1)

    # NAVSIM meant to penalise jerk, but all its terms except the last penalise acceleration.
    accelerations = np.diff(np.eye(MOVES), axis=0) / DT
    penalty = np.vstack([accelerations[:-2], accelerations[-1] - accelerations[-2]])
    speed_fit = DT * np.linalg.inv(DT**2 * np.eye(MOVES) + 1e-4 * penalty.T @ penalty)

    ahead = np.minimum(np.arange(MOVES)[:, None] + np.arange(LOOK_AHEAD + 1), MOVES - 1)
    effects = np.einsum("ej,kjm->ekm", _EFFECTS, np.eye(MOVES)[ahead[:, :-1]]).reshape(-1, MOVES)
    return _Matrices(*(torch.tensor(m, device=device) for m in (interpolation, speed_fit, ahead[:, -1], effects)))
