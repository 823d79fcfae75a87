"""Rare situations, set up around recorded moments. The teacher has no memory, so it can answer for any of them."""

import cmath
import math
from dataclasses import replace

import numpy as np

from emplan_ros.core.decision import LANE_WIDTH_M
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.sim.course import Course
from emplan_ros.sim.state import Actors, Kind, State
from emplan_ros.sim.sumo import SIZES

ORDINARY = (Kind.CAR, Kind.CAR, Kind.CAR, Kind.VAN, Kind.TRUCK, Kind.BUS)
FIRST_ID = 10**7  # above any of a drive's


def other_lane(course: Course, place: float) -> int:
    """1 if the road has a lane to the left of the route's, -1 for the right, otherwise 0."""
    stretch = course.stretch(place)
    return 0 if stretch.entry is not stretch.exit else 1 if stretch.exit.has_left else -stretch.exit.has_right


def stage(state: State, course: Course, vehicle: Vehicle, random: np.random.Generator) -> State:
    """Add roadworks, an ambulance or a slow car, and at times move the ego over."""
    side, ego = other_lane(course, state.place), state.ego
    if side and abs(course.leg(state.place).locate(state)[1]) < 1 and (draw := random.random()) < 0.4:
        share = 1.0 if draw < 0.24 else random.uniform(0.15, 0.85)
        turned = (share < 1) * random.choice([-1, 1]) * random.uniform(0.03, 0.12 + 0.3 * math.exp(-ego.speed / 5))
        moved = cmath.rect(side * share * course.stretch(state.place).exit.width, ego.heading + math.pi / 2)
        ego = ego._replace(x=ego.x + moved.real, y=ego.y + moved.imag, heading=ego.heading + turned)
    event = random.random()
    if event < 0.3 and side:
        if random.random() < 0.25:  # as it is while it waits for a gap, or pulls out
            ego = ego._replace(speed=max(random.uniform(-2, 3), 0))
        kind, ahead, speed = Kind.WORKS, random.uniform(-16, 62 if ego.speed > 3 else 30), 0.0
    elif event < 0.55 and side:
        if random.random() < 0.35:  # as it is while it gives way
            ego = ego._replace(speed=random.uniform(3, 6.5))
        kind, ahead, speed = Kind.AMBULANCE, random.uniform(-52, 18), ego.speed + random.uniform(0, 7)
    elif event < 0.88:
        kind, ahead, speed = random.choice(ORDINARY), random.uniform(2, 48), max(random.uniform(-1, 9), 0)
    else:
        return replace(state, ego=ego)
    return _with_vehicle(replace(state, ego=ego), course, vehicle, random, kind, 0, ahead, speed)


def with_neighbour(state: State, course: Course, vehicle: Vehicle, random: np.random.Generator) -> State:
    """Add a vehicle to the lane beside the car's: alongside, behind or ahead, and at times too far off to matter."""
    left = course.leg(state.place).locate(state)[1]
    lane = 0 if round(left / LANE_WIDTH_M) else other_lane(course, state.place)
    ahead = random.uniform(*((-5, 7), (-30, -5), (7, 34))[random.choice(3, p=[0.3, 0.45, 0.25])])
    kind = Kind.CYCLIST if random.random() < 0.06 else random.choice(ORDINARY)
    speed = max(random.uniform(-1, 5.5 if kind == Kind.CYCLIST else 12), 0)
    return _with_vehicle(state, course, vehicle, random, kind, lane, ahead, speed)


def _with_vehicle(
    state: State,
    course: Course,
    vehicle: Vehicle,
    random: np.random.Generator,
    kind: Kind,
    lane: int,
    ahead: float,
    speed: float,
) -> State:
    """Its centre is `ahead` metres along the road from the rear axle. Whatever the ego would touch is taken away."""
    leg, width, ego = course.leg(state.place), course.stretch(state.place).exit.width, state.ego
    at = leg.locate(state)[0] + ahead
    pose = leg.pose(at, lane * width + random.normal(-0.2 * course.town.inwards, 0.1))
    row = FIRST_ID + int(random.integers(FIRST_ID)), kind, *pose, *SIZES[kind], speed, speed < 0.1, True
    actors = joined(state.actors, Actors.from_rows([row]))
    staged = replace(state, actors=actors)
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
