"""People and vehicles put in the way of a training sample. A careful driver's own drives hold too few close ones."""

import math
from dataclasses import replace

import numpy as np

from emplan_ros.core.vehicle import Vehicle
from emplan_ros.sim.course import Course
from emplan_ros.sim.recording.staging import FIRST_ID, ORDINARY, joined
from emplan_ros.sim.state import Actors, Kind, Row, State
from emplan_ros.sim.sumo import SIZES

_PEOPLE, _VEHICLES = 0.15, 0.15  # shares of the samples
_ALONGSIDE = 0.25  # of the people and the vehicles, those that keep to the side of the path
_CYCLISTS, _BOTH_SIDES, _NO_TRAFFIC = 0.25, 0.3, 0.6  # of the rows


def add_row(state: State, course: Course, random: np.random.Generator) -> State:
    """Parked cars or cyclists along the kerb, as close to the path as in a narrow street. At times the far side too."""
    leg, rows = course.leg(state.place), list[Row]()
    along, cycling = leg.locate(state)[0], random.random() < _CYCLISTS
    sides = [-random.uniform(1.4, 2.8), random.uniform(2.9, 5.0)][: 1 + (random.random() < _BOTH_SIDES)]
    for inwards in sides:
        first = along + random.uniform(-8, 12 + 2 * state.ego.speed)
        for at in first + random.uniform(5.8, 9, random.integers(1, 3 if cycling else 9)).cumsum():
            before, after = np.interp([at - 6, at + 6], leg.arcs, leg.headings)
            if abs(after - before) > 0.25 or any(-5 < at - gate.at < 22 for gate in leg.gates):
                continue
            kind = Kind.CYCLIST if cycling and inwards < 0 else Kind(random.choice([Kind.CAR] * 5 + [Kind.VAN]))
            pose = leg.pose(at, course.town.inwards * random.normal(inwards, 0.08))
            name, pace = FIRST_ID + int(random.integers(FIRST_ID)), random.uniform(3, 6) * (kind == Kind.CYCLIST)
            rows.append((name, kind, *pose, *SIZES[kind], pace, False, True))
    if rows and random.random() < _NO_TRAFFIC:  # or a queue would mostly hide whether the row is a reason to brake
        state = replace(state, actors=state.actors[(state.actors.kinds == Kind.PEDESTRIAN) | ~state.actors.on_road])
    for row in rows:
        state = replace(state, actors=joined(state.actors, Actors.from_rows([row]), clear_m=3))
    return state


def add_hazard(state: State, course: Course, vehicle: Vehicle, random: np.random.Generator) -> State:
    """At times, someone on or near the car's path: from just within its braking distance to well beyond."""
    leg, speed, draw = course.leg(state.place), state.ego.speed, random.random()
    gap = 0.6 + speed**2 / 16 + random.uniform() ** 1.5 * (12 + 2.5 * speed)
    at = leg.locate(state)[0] + vehicle.front + gap
    name = FIRST_ID + int(random.integers(FIRST_ID))

    def placed(ahead: float, left: float, turned: float) -> tuple[float, float, float]:
        x, y, heading = leg.pose(at + ahead, left)
        return x, y, heading + turned

    row: Row
    aside = random.choice([-1, 1]) * random.uniform(1.2, 4.0) if random.random() < _ALONGSIDE else None
    if draw < _PEOPLE:
        left = random.uniform(-4.5, 4.5)
        towards = -math.copysign(math.pi / 2, left) * random.choice([1, -1], p=[0.75, 0.25]) + random.normal(0, 0.3)
        if aside is not None:
            left, towards = aside, random.choice([0, math.pi])
        pace = random.uniform(0.8, 1.8) * (random.random() < 0.75)
        row = name, Kind.PEDESTRIAN, *placed(0.3, left, towards), 0.45, 0.6, random.uniform(1.1, 1.9), pace, False, True
    elif draw < _PEOPLE + _VEHICLES:
        kind = Kind(random.choice([*ORDINARY, Kind.CYCLIST] if aside is None else [Kind.CAR, Kind.CYCLIST]))
        pace = random.choice([0, random.uniform(0, speed + 2), max(random.normal(speed, 1), 0)])
        pose = placed(SIZES[kind][0] / 2, random.normal(aside or 0, 0.4), random.normal(0, 0.03))
        row = name, kind, *pose, *SIZES[kind], pace, pace < 0.1, True
    else:
        return state
    added = Actors.from_rows([row])
    return replace(state, actors=joined(state.actors, added, clear_m=12 if row[1] != Kind.PEDESTRIAN else 3))
