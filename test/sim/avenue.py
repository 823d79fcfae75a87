"""Moments in the right lane of a straight road of two, which goes straight on at its end."""

from functools import cache

import numpy as np

from emplan_ros.core.geometry import to_world
from emplan_ros.scoring.bicycle import CarState
from emplan_ros.sim.course import Course
from emplan_ros.sim.maps import generate_town
from emplan_ros.sim.routes import SEEDS
from emplan_ros.sim.state import Actors, Kind, Light, State
from emplan_ros.sim.sumo import SIZES

FIRST = SEEDS["val"][0]
WORKS, SLOW_CAR, AMBULANCE = (Kind.WORKS, 38, 0, 0), (Kind.CAR, 25, 0, 3), (Kind.AMBULANCE, -25, 0, 14)
ALONGSIDE = (Kind.CAR, -3, 3.7, 9)
PERSON = 0.45, 0.6, 1.75


@cache
def avenue():
    towns = (generate_town(FIRST + number) for number in range(9))
    return next(
        Course("avenue", FIRST, town, (link.source.edge, link.target.edge), 0, np.inf)
        for town in towns
        for links in town.links.values()
        for link in links
        if link.turn == "s" and link.source.has_left and len(link.source.centre) == 2 and link.source.length > 105
    )


def moment(*actors, left=0.0, along=20.0, light=Light.GREEN):
    """At 8 m/s. Actors are (kind, ahead, left, speed), from the place of the rear axle on its lane's centre."""
    origin = avenue().stretches[0].exit.pose(along)
    rows = [
        (1, kind, *to_world(origin, np.array([x, y, 0])), *SIZES.get(kind, PERSON), v, 0, 1) for kind, x, y, v in actors
    ]
    ego = CarState(*to_world(origin, np.array([0, left, 0])), 8.0)
    return State(0.0, ego, along, Actors.from_rows(rows), np.full(len(avenue().town.stop_lines), light), frozenset())
