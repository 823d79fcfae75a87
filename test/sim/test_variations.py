import numpy as np
import pytest

from emplan_ros.core.geometry import to_local
from emplan_ros.sim.recording.variations import at_the_line
from emplan_ros.sim.state import Kind
from test.sim.test_expert import FRONT, Approach


@pytest.fixture(scope="module")
def road():
    return Approach()


def test_the_car_is_put_at_rest_by_the_line_and_only_moving_vehicles_ever_leave(road):
    actors = [(Kind.CAR, 40, 3.5, np.pi, 8), (Kind.CAR, 30, -3, 0, 0), (Kind.PEDESTRIAN, 25, -5, 1.5, 1.2)]
    coming, random = road.state(10, 8, actors=actors), np.random.default_rng(0)
    varied = [at_the_line(coming, road.course, random) for _ in range(100)]

    along, across, _ = to_local(road.lane.pose(road.lane.length), np.array([each.pose for each in varied])).T
    assert (np.abs(along + FRONT) < 5.5).all() and (np.abs(across) < 1.2).all()
    speeds = np.array([each.ego.speed for each in varied])
    assert speeds.max() < 1 and (speeds == 0).mean() > 0.5
    assert {tuple(each.actors.speeds.round(1)) for each in varied} == {(8, 0, 1.2), (0, 1.2)}


def test_far_from_a_junction_there_is_no_line_to_wait_at(road):
    assert at_the_line(road.state(35, 8), road.course, np.random.default_rng(0)) is None
