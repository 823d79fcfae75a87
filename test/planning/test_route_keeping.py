import numpy as np
import pytest

from emplan_ros.core.plan import WAYPOINT_TIMES, Candidates
from emplan_ros.planning.route import Route
from emplan_ros.planning.route_keeping import STATIONS_M, keeping_to

STRAIGHT, LEFT, SLOWLY_STRAIGHT, STANDING = range(4)
TURN = [(-20, 0), (8, 0), (11, 1), (13.5, 3), (15, 6), (16, 9), (16, 80)]


def arc(speed, straight_m=np.inf, radius=8.0):
    along = speed * WAYPOINT_TIMES
    turned = np.clip((along - straight_m) / radius, 0, np.pi / 2)
    beyond = np.maximum(along - straight_m - radius * np.pi / 2, 0)
    x, y = np.minimum(along, straight_m) + radius * np.sin(turned), radius * (1 - np.cos(turned)) + beyond
    return np.column_stack([x, y, turned])


def kept(route, rewards=(0, -1, -0.5, -2), safety=(1, 1, 1, 1), aside=0.0, dac=1.0):
    """The candidates to choose from, for a car whose localisation is off by `aside`."""
    scores = np.ones((4, 6))
    scores[:, 1], scores[:, 2] = safety, dac
    candidates = Candidates(np.array([arc(6), arc(6, 8), arc(4), arc(0)]), scores, np.array(rewards, float))
    among = keeping_to(Route(np.array(route, float)).ahead(np.array([0, aside, 0]), STATIONS_M), candidates, 0.2)
    return None if among is None else np.flatnonzero(among).tolist()


@pytest.mark.parametrize("aside", [0, 1.5, -1.5])
def test_a_policy_that_would_miss_the_routes_turn_takes_it(aside):
    assert kept(TURN, aside=aside) == [LEFT]


@pytest.mark.parametrize("aside", [0, 3.5, -7, 20])
def test_a_route_that_lies_beside_the_car_does_not_pull_it_over(aside):
    assert kept([(-20, 0), (200, 0)], aside=aside) is None


@pytest.mark.parametrize(
    "route",
    [
        [(-10, 0), (0, 0), (40, 12), (80, 40)],  # cuts a corner
        [(-10, 0), (0, 0), (50, 50)],
        [(-10, 0), (5, 0), (7, 3.7), (80, 3.7)],  # steps into the next lane
        [(-10, 0), (12, 0)],  # ends
    ],
)
def test_a_coarse_route_or_its_end_neither_brakes_nor_steers_the_car_on_a_straight_road(route):
    assert kept(route, safety=(1, 0.1, 1, 1)) is None


def test_weights_that_cannot_tell_road_from_pavement_are_not_steered():
    assert kept(TURN, dac=np.nan) is None


def test_the_route_never_makes_the_car_move_off_or_take_an_unsafe_way():
    assert kept(TURN, rewards=(-1, -1, -1, 0)) is None
    assert kept(TURN, safety=(1, 0.5, 1, 1)) is None
    assert kept(TURN, rewards=(0, -np.inf, -0.5, -2)) is None
