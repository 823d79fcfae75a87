"""The judge, on motion that is laid down by hand."""

import cmath

import numpy as np
import pytest

from emplan_ros.core.vehicle import Vehicle
from emplan_ros.runs.drive.cases import Judge, tally
from emplan_ros.scoring.bicycle import CarState
from emplan_ros.sim.course import Course
from emplan_ros.sim.maps import generate_town
from emplan_ros.sim.routes import SEEDS
from emplan_ros.sim.state import Actors, Kind, Light, State
from emplan_ros.sim.sumo import SIZES


@pytest.fixture(scope="module")
def course():
    """It begins with 260 m of road that has a second lane on the left."""
    seed = SEEDS["val"][22]
    return Course("avenue", seed, generate_town(seed), ("A1B1",), 10.0, np.inf)


def judge(course, ego, others, told=False, crash_at=None):
    """`ego` and each of `others` give (metres along, lanes to the left) at each 3 s. Others have a kind too."""
    watcher, leg, knots = Judge(course, Vehicle(), told), course.legs[0], 3 * np.arange(len(ego))

    def motion(track, time):
        (place, later), (lane, _) = (np.interp([time, time + 0.1], knots, column) for column in np.transpose(track))
        heading = np.interp(place - leg.origin, leg.arcs, leg.headings)
        point = complex(leg.at(np.array(place - leg.origin))) + cmath.rect(3.5 * lane, heading + np.pi / 2)
        return place, (point.real, point.imag, heading), 10 * (later - place)

    for time in np.arange(0, knots[-1], 0.25):
        place, pose, speed = motion(ego, time)
        moved = [(kind, *motion(track, time)[1:]) for kind, track in others]
        rows = [(name, kind, *at, *SIZES[kind], pace, 0, 1) for name, (kind, at, pace) in enumerate(moved)]
        lights = np.full(len(course.town.stop_lines), Light.GREEN)
        state = State(time, CarState(*pose, speed), place, Actors.from_rows(rows), lights, frozenset())
        watcher.watch(state, crashed=time == crash_at)
    return {demand: tuple(counts.values()) for demand, counts in tally(watcher.cases()).items()}


PASSES = [(20, 0), (30, 0), (40, 1), (60, 1), (90, 1)]
WAITS = [(20, 0), (30, 0), (35, 0), (35, 0), (35, 0)]
WORKS = Kind.WORKS, [(60, 0)] * 5


def beside(track, until=5):
    return Kind.CAR, [(place - 8 if at < until else place + 150, 1) for at, (place, _) in enumerate(track)]


@pytest.mark.parametrize(
    ("ego", "others", "crash_at", "counts"),
    [
        (PASSES, [], None, (1, 1, 0, 0)),
        (PASSES, [], 7, (1, 0, 0, 0)),
        (WAITS, [], None, (1, 0, 0, 0)),
        (WAITS, [beside(WAITS)], None, (0, 0, 1, 1)),
        (PASSES, [beside(PASSES)], None, (0, 0, 1, 0)),
        ([(20, 0), (30, 0), (35, 0), (45, 1), (90, 1)], [beside(WAITS, until=2)], None, (1, 1, 1, 1)),
    ],
)
def test_a_blocked_lane(course, ego, others, crash_at, counts):
    assert judge(course, ego, [WORKS, *others], crash_at=crash_at) == {"blocked lane": counts}


def test_an_ambulance_must_get_past(course):
    ambulance = Kind.AMBULANCE, [(0, 0), (10, 0), (20, 0), (60, 0), (120, 0)]
    assert judge(course, PASSES, [ambulance]) == {"emergency vehicle": (1, 1, 0, 0)}
    trailing = Kind.AMBULANCE, [(place - 20, 0) for place, _ in PASSES]
    assert judge(course, PASSES, [trailing]) == {"emergency vehicle": (1, 0, 0, 0)}


def test_an_overtake_counts_only_if_it_was_asked_for_and_the_car_stays_slow(course):
    slow = Kind.CAR, [(45 + 4 * step, 0) for step in range(5)]
    assert judge(course, PASSES, [slow]) == {}
    assert judge(course, PASSES, [slow], told=True) == {"requested overtake": (1, 1, 0, 0)}
    assert judge(course, WAITS, [slow], told=True) == {"requested overtake": (1, 0, 0, 0)}
    assert judge(course, WAITS, [(Kind.CAR, [(45, 0), (50, 0), (80, 0), (110, 0), (140, 0)])], told=True) == {}
