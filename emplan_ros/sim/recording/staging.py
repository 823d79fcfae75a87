"""Rare situations, set up around recorded moments. The teacher has no memory, so it can answer for any of them."""

import cmath
import math
from dataclasses import replace

import numpy as np

from emplan_ros.core.decision import LANE_WIDTH_M
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.sim.course import Course
from emplan_ros.sim.state import Actors, Kind, Row, State
from emplan_ros.sim.sumo import SIZES

ORDINARY = (Kind.CAR, Kind.CAR, Kind.CAR, Kind.VAN, Kind.TRUCK, Kind.BUS)
FIRST_ID = 10**7  # above any of a drive's


def other_lane(course: Course, place: float) -> int:
    """1 if the road has a lane to the left of the route's, -1 for the right, otherwise 0."""
    stretch = course.stretch(place)
    return 0 if stretch.entry is not stretch.exit else 1 if stretch.exit.has_left else -stretch.exit.has_right


def stage(state: State, course: Course, vehicle: Vehicle, random: np.random.Generator) -> State:
    """Add roadworks, an ambulance, a slow car or a car in the next lane, and at times move the ego over."""
    leg, side = course.leg(state.place), other_lane(course, state.place)
    along, left = leg.locate(state)
    ego = state.ego
    if side and abs(left) < 1 and (draw := random.random()) < 0.45:
        share = 1.0 if draw < 0.27 else random.uniform(0.15, 0.85)
        turned = (share < 1) * random.choice([-1, 1]) * random.uniform(0.03, 0.12 + 0.3 * math.exp(-ego.speed / 5))
        moved = cmath.rect(side * share * (LANE_WIDTH_M + 0.2), ego.heading + math.pi / 2)
        ego = ego._replace(x=ego.x + moved.real, y=ego.y + moved.imag, heading=ego.heading + turned)

    def car(kind: Kind, lane: int, ahead: float, speed: float) -> Row:
        at = along + ahead
        heading = float(np.interp(at, leg.arcs, leg.headings))
        offset = cmath.rect(lane * (LANE_WIDTH_M + 0.2) + random.normal(-0.2, 0.1), heading + math.pi / 2)
        centre, name = complex(leg.at(np.array(at))) + offset, FIRST_ID + int(random.integers(FIRST_ID))
        return name, kind, centre.real, centre.imag, heading, *SIZES[kind], speed, speed < 0.1, True

    event, rows = random.random(), []
    if event < 0.36 and side:
        rows.append(car(Kind.WORKS, 0, random.uniform(-16, 62), 0.0))
    elif event < 0.62 and side:
        if random.random() < 0.35:  # as it is while it gives way
            ego = ego._replace(speed=random.uniform(3, 6.5))
        rows.append(car(Kind.AMBULANCE, 0, random.uniform(-52, 22), ego.speed + random.uniform(0, 5)))
    elif event < 0.88:
        rows.append(car(random.choice(ORDINARY), 0, random.uniform(2, 48), max(random.uniform(-1, 7), 0)))
    if side and random.random() < 0.4:
        rows.append(car(random.choice(ORDINARY), side, random.uniform(-32, 36), random.uniform(3, 11.5)))
    actors = joined(state.actors, Actors.from_rows(rows))
    staged = replace(state, ego=ego, actors=actors)
    touched = staged.contacts(replace(vehicle, front=vehicle.front + 1 + ego.speed**2 / 14, rear=vehicle.rear + 1))
    return replace(staged, actors=actors[~np.isin(np.arange(len(actors.ids)), touched)])


def before(state: State, seconds: float, vehicle: Vehicle, random: np.random.Generator) -> State:
    """The moment as it was, had everyone gone straight on, and the ego at any acceleration, so that none is copied."""
    ego, actors = state.ego, state.actors
    covered = max(ego.speed + (ego.speed > 0) * random.normal(0, 0.3), 0) * seconds
    turned = covered * math.tan(ego.steering) / vehicle.wheelbase
    back = cmath.rect(covered, ego.heading - turned / 2)
    ego = ego._replace(x=ego.x - back.real, y=ego.y - back.imag, heading=ego.heading - turned)
    headings = actors.poses[:, 2]
    moves = seconds * actors.speeds[:, None] * np.column_stack([np.cos(headings), np.sin(headings), 0 * headings])
    return replace(state, time=state.time - seconds, ego=ego, actors=replace(actors, poses=actors.poses - moves))


def joined(recorded: Actors, added: Actors, clear_m: float = 12.0) -> Actors:
    """Both, less the recorded vehicles that would overlap an added one."""
    offsets = (recorded.poses[:, None, :2] - added.poses[:, :2]) @ np.array([1, 1j]) * np.exp(-1j * added.poses[:, 2])
    kept = recorded[~((np.abs(offsets.real) < clear_m) & (np.abs(offsets.imag) < 2.2)).any(1)]
    return Actors(*(np.concatenate(pair) for pair in zip(vars(kept).values(), vars(added).values(), strict=True)))
