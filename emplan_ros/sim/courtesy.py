"""Drivers brake for what SUMO does not see: the ego's real outline, the road that it is about to use, and people.

SUMO knows the ego only as a point in one lane, and would drive through the part of it that hangs into the next.
"""

import cmath
from collections.abc import Sequence

import numpy as np

from emplan_ros.core.geometry import Array
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.scoring.scene import DT
from emplan_ros.sim.course import Course
from emplan_ros.sim.state import Kind, State
from emplan_ros.sim.sumo import SIZES
from emplan_ros.sim.traffic import Car

_MARGIN_M, _STOP_SHORT_M = 0.25, 2.0
_BRAKING, _MOST_FOR_A_CLAIM = 3.0, 5.0  # m/s²
_ALONG_THE_BODY = np.linspace(0, 1, 5)
_CLAIM_S = 3.0
_INDICATING_M = 40.0  # before a lane change
_BLIND_M = 3.0  # front cameras do not see a vehicle alongside until its nose is this far ahead of the rear axle


def give_way(cars: Sequence[Car], state: State, course: Course, vehicle: Vehicle) -> None:
    """Limit each car's speed for the next step."""
    if not cars:
        return
    ego, forward = complex(state.ego.x, state.ego.y), cmath.rect(1, state.ego.heading)
    crossing = (state.actors.kinds == Kind.PEDESTRIAN) & state.actors.on_road
    x, y, heading = state.actors.poses[crossing].T
    walkers, strides = x + 1j * y, np.exp(1j * heading) * state.actors.speeds[crossing]
    body = ego + forward * (_ALONG_THE_BODY * vehicle.length - vehicle.rear)
    ahead, beside = _claims(state, course, vehicle)

    paths = np.array([car.path for car in cars])
    reaches = np.array([SIZES[car.kind][1] + vehicle.width for car in cars]) / 2 + _MARGIN_M
    groups = [body, walkers, np.concatenate([ahead, walkers + 1.5 * strides, walkers + 3 * strides]), beside]
    gaps = np.array([_first_touch(paths, points, reaches) for points in groups]).T.tolist()
    for car, (to_body, to_person, to_claim, to_beside) in zip(cars, gaps, strict=True):
        if min(to_body, to_person, to_claim, to_beside) == np.inf:
            car.blocked_s = 0.0
            car.limit(np.inf)
            continue
        if car.kind == Kind.AMBULANCE:  # it has the right of way
            to_claim = to_beside = np.inf
        alike = cmath.rect(1, car.heading - state.ego.heading).real
        pace = state.ego.speed * alike if alike > 0.7 else 0.0
        behind = alike > 0.7 and ((car.path[0] - ego) / forward).real < _BLIND_M
        if to_body == 0 and not behind and alike > 0.7:
            to_body = np.inf  # it is drawing away
        speed = min(_safe_speed(to_body, pace), _safe_speed(to_person, 0.0))
        # One that is already on the claimed road, or cannot stop before it, had better clear it.
        if car.speed**2 < 2 * _MOST_FOR_A_CLAIM * to_claim:
            speed = min(speed, _safe_speed(to_claim, pace))
        if behind:
            speed = min(speed, _safe_speed(to_beside, pace))
        in_the_way = to_body < 2 * _STOP_SHORT_M and not behind and car.speed < 0.3
        car.blocked_s = car.blocked_s + DT if in_the_way else 0.0
        car.limit(speed)


def _claims(state: State, course: Course, vehicle: Vehicle) -> tuple[Array, Array]:
    """The road that the ego will cover in the next seconds, and the place beside it in the lane that it wants."""
    leg = course.leg(state.place)
    along, left = leg.locate(state)
    bumper = along + vehicle.front
    gate = leg.closed_gate(state, bumper)
    reach = (_CLAIM_S * state.ego.speed + 6) * (state.ego.speed > 0.5)
    ahead = leg.at(np.arange(bumper, min(bumper + reach, gate.at if gate else np.inf), 2.0))
    wanted = course.leg(state.place + _INDICATING_M)
    if wanted is not leg:
        along, left = wanted.locate(state)
    alongside = 1 < abs(left) < 5
    return ahead, wanted.at(along + np.arange(-vehicle.rear - 2, vehicle.front, 2.0)) if alongside else ahead[:0]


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
