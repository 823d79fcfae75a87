"""Drivers brake for what SUMO does not see: the ego's real outline, where it is visibly heading, and people.

SUMO knows the ego only as a point in one lane, and would drive through the part of it that hangs into the next.
"""

import cmath
from collections.abc import Sequence

import numpy as np

from emplan_ros.core.geometry import Array
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.sim.state import Kind, State
from emplan_ros.sim.sumo import SIZES
from emplan_ros.sim.traffic import Car

_MARGIN_M, _STOP_SHORT_M = 0.25, 2.0
_BRAKING, _MOST_FOR_A_GUESS = 3.0, 5.0  # m/s²
_ALONG_THE_BODY = np.linspace(0, 1, 5)
_FORESEEN_S = np.array([0.5, 1.0, 1.5])  # a driver expects the ego to go straight on for so long


def brake_for_hazards(cars: Sequence[Car], state: State, vehicle: Vehicle) -> None:
    """Limit each car's speed for the next step."""
    if not cars:
        return
    ego, forward = complex(state.ego.x, state.ego.y), cmath.rect(1, state.ego.heading)
    crossing = (state.actors.kinds == Kind.PEDESTRIAN) & state.actors.on_road
    x, y, heading = state.actors.poses[crossing].T
    walkers, strides = x + 1j * y, np.exp(1j * heading) * state.actors.speeds[crossing]
    # The middles of the circles that cover the car.
    radius = min(vehicle.width, vehicle.length) / 2
    body = ego + forward * (_ALONG_THE_BODY * (vehicle.length - radius) + radius / 2 - vehicle.rear)
    ahead = body[-1] + forward * state.ego.speed * _FORESEEN_S

    paths = np.array([car.path for car in cars])
    reaches = np.array([SIZES[car.kind][1] + vehicle.width for car in cars]) / 2 + _MARGIN_M
    groups = [body, walkers, np.concatenate([ahead, walkers + 1.5 * strides, walkers + 3 * strides])]
    gaps = np.array([_first_touch(paths, points, reaches) for points in groups]).T.tolist()
    for car, (to_body, to_person, to_guess) in zip(cars, gaps, strict=True):
        alike = cmath.rect(1, car.heading - state.ego.heading).real
        pace = state.ego.speed * alike if alike > 0.7 else 0.0
        if to_body == 0 and ((ego - car.path[0]) * cmath.rect(1, -car.heading)).real < -vehicle.front * max(alike, 0):
            to_body = np.inf  # its nose is past the ego, so it draws away
        speed = min(_safe_speed(to_body, pace), _safe_speed(to_person, 0.0))
        # One that is already on that road, or cannot stop before it, had better clear it.
        if car.kind != Kind.AMBULANCE and car.speed**2 < 2 * _MOST_FOR_A_GUESS * to_guess:
            speed = min(speed, _safe_speed(to_guess, pace))
        car.blocked = to_body < 3 * _STOP_SHORT_M
        car.limit(speed)


def _first_touch(paths: Array, points: Array, reaches: Array) -> Array:
    """[cars] metres along each path to where it first comes within reach of a point."""
    gaps = np.full(len(paths), np.inf)
    if len(points):
        near = np.abs(paths[:, :1] - points).min(1) < paths.shape[1] + reaches
        touches = np.abs(paths[near, :, None] - points).min(2) < reaches[near, None]
        gaps[near] = np.where(touches.any(1), touches.argmax(1), np.inf)
    return gaps


def _safe_speed(gap: float, pace: float) -> float:
    """Behind something that moves at `pace`. Nearer than it should be, a driver drops back."""
    spare = gap - _STOP_SHORT_M
    return float((pace**2 + 2 * _BRAKING * spare) ** 0.5) if spare > 0 else max(pace - 3, 0)
