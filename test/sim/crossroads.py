"""A town made by hand: a road along x with a light at x = 100, and a road across it."""

import numpy as np

from emplan_ros.scoring.bicycle import CarState
from emplan_ros.sim.state import Actors, Kind, Light, State
from emplan_ros.sim.town import StopLine, Town, TownLane

LANE_Y, STOP_X = -1.75, 100.0
SIZES = {Kind.CAR: (4.5, 1.8, 1.5), Kind.PEDESTRIAN: (0.5, 0.5, 1.75)}


def crossroads():
    """Its stop lines are those of the traffic going east, north, west and south."""
    lanes, lines = {}, []
    for quarter in range(4):

        def turned(*points, quarter=quarter):
            places = np.array(points) * 1j**quarter + STOP_X + 12
            return np.column_stack([places.real, places.imag])

        for name, start, end in (("in", -112, -12), ("through", -12, 12), ("out", 12, 112)):
            key, centre = f"{name}{quarter}", turned(start + LANE_Y * 1j, end + LANE_Y * 1j)
            lanes[key] = TownLane(key, key, "driving", centre, np.zeros(2), 3.5, 10, name == "through", False, False)
        lines.append(StopLine(lanes[f"in{quarter}"], "light", turned(-12, -12 - 3.5j)))
    return Town("crossroads", b"", lanes, {key: [] for key in lanes if "through" not in key}, [], [], lines)


def state(time=0.0, x=0.0, y=LANE_Y, heading=0.0, speed=10.0, lights=(Light.GREEN,) * 4, actors=(), braking=False):
    """`actors` are (id, kind, x, y), all facing east."""
    ids, kinds, xs, ys = np.reshape(actors, (-1, 4)).T
    sizes, zeros = np.reshape([SIZES[kind] for kind in kinds], (-1, 3)), np.zeros(len(ids))
    others = Actors(ids.astype(int), kinds.astype(int), np.column_stack([xs, ys, zeros]), sizes, zeros, zeros < braking)
    return State(time, CarState(x, y, heading, speed), x, others, np.array(lights), frozenset())
