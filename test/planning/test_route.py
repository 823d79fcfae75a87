import numpy as np
import pytest

from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import arc_lengths, interpolate
from emplan_ros.core.observation import Command
from emplan_ros.planning.route import Route


@pytest.mark.parametrize(
    ("side", "x", "expected"),
    [(1, 80, Command.FORWARD), (1, 81.9, Command.FORWARD), (1, 82.1, Command.LEFT), (-1, 82.1, Command.RIGHT)],
)
def test_the_command_is_where_the_route_lies_20_m_ahead(side, x, expected):
    assert Route(np.array([[0, 0], [100, 0], [100, side * 100]])).command(np.array([x, 0, 0])) == expected


def test_it_keeps_its_place_on_a_route_that_crosses_and_repeats_itself():
    loop = [[0, 0], [100, 0], [100, 50], [50, 50], [50, -50], [0, -50]]
    line = np.array([*loop, *loop, [0, 0]], float) + np.array([664_000, 3_999_000])
    route, arcs = Route(line), arc_lengths(line)
    for place in np.arange(0.5, arcs[-1], 3.0):
        here, ahead = interpolate(np.array([place, place + 0.01]), arcs, line)
        pose = np.array([*(here + 0.1), np.arctan2(*(ahead - here)[::-1])])
        assert route.remaining(pose) == pytest.approx(arcs[-1] - place, abs=0.15)


def test_a_car_that_appears_midway_is_put_on_the_pass_that_goes_its_way():
    route = Route(np.array([[0, 0], [100, 0], [100, 3], [0, 3]]))
    assert route.locate(np.array([40, 1, np.pi])) == pytest.approx(163)


def test_a_car_parked_behind_the_start_of_a_lap_has_the_lap_before_it():
    route = Route(np.array([[0, 0], [50, 0], [50, 50], [-50, 50], [-50, 0], [0, 0]]))
    assert route.remaining(np.array([-6, 0, 0])) == 300


@pytest.mark.parametrize("points", [[], [[0, 0]], [[1, 1], [1, 1]], [[0, 0], [np.nan, 1]], [[0, 0], [4e6, 0]]])
def test_a_route_that_cannot_be_followed_is_refused(points):
    with pytest.raises(InputError, match="route"):
        Route(np.array(points))
