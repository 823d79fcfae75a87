import math

import numpy as np
import pytest
from transforms3d.euler import euler2mat

from emplan_ros.core.observation import Command, EgoState
from emplan_ros.planning.navigator import FOLLOW_ROUTE, Navigator
from test.sensors.messages import Message, fields, header, transform


def path(points, frame="map"):
    poses = [Message(header=header(), pose=Message(position=fields(point, "xy"))) for point in points]
    return Message(header=header(frame=frame), poses=poses)


def at(x, y, heading=0.0, frame="map"):
    return EgoState(np.array([x, y, heading], float), np.zeros(2), np.zeros(2), frame)


def following(*points):
    navigator = Navigator()
    navigator.set_route("/route", path(points))
    return navigator


def test_the_target_point_is_the_routes_20_m_on_until_the_goal_is_nearer():
    navigator = following((0, 0), (10, 0), (10, 30))
    assert navigator.guidance(at(2, 1)).target_point == pytest.approx([8, 11])
    assert navigator.guidance(at(10, 11, math.pi / 2)).target_point is None


def test_a_command_overrides_the_route_until_it_is_withdrawn_but_the_goal_holds():
    navigator = following((0, 0), (10, 0), (10, 30))
    navigator.set_command("/command", Command.RIGHT)
    assert navigator.guidance(at(0, 0)) == (Command.RIGHT, "command topic", math.inf, 40, None)
    navigator.set_command("/command", FOLLOW_ROUTE)
    assert navigator.guidance(at(0, 0))[:2] == (Command.LEFT, "route")


def test_the_route_follows_a_moving_transform():
    navigator = following((100, 0), (100, 50))
    assert "no transform joins them" in navigator.faults("odom")[0].text
    for north in (10, 30):
        navigator.transforms.add(transform("map", "odom", (100, north, 0), euler2mat(0, 0, math.pi / 2)))
        guidance = navigator.guidance(at(5, 0, frame="odom"))
        assert (guidance.command, guidance.goal_distance) == (Command.FORWARD, pytest.approx(45 - north))
    assert not navigator.faults("odom")


def test_publishing_a_route_again_keeps_the_lap_and_a_reset_does_not():
    laps = [(0, 0), (20, 0), (20, 20), (0, 20)] * 2
    navigator = following(*laps)
    for x, y in laps[:5]:
        navigator.guidance(at(x, y))
    navigator.set_route("/route", path(laps))
    assert navigator.guidance(at(5, 0)).goal_distance == 55
    navigator.reset()
    assert navigator.guidance(at(5, 0)).goal_distance == 135


def codes(navigator, ego=None):
    navigator.guidance(ego or at(0, 0))
    return [fault.code for fault in navigator.faults("map")]


@pytest.mark.parametrize(
    ("points", "held"),
    [
        ([(0, 80), (100, 80)], True),
        ([(-88, 0), (-200, 0)], True),
        ([(-3, 0), (-200, 0)], True),
        ([(50, 3.5), (-50, 3.5)], True),
        ([(-200, 0), (-88, 0)], True),
        ([(-50, 0), (-2, 0)], False),  # The goal stops the car.
        ([(15, 0), (90, 0)], False),
        ([(-50, 7), (50, 7)], False),
        ([(-9, 0), (0, 0), (0, 40)], False),
        ([(-9, 0), (4, 0), (4, 7), (-50, 7)], False),
    ],
)
def test_a_route_that_is_far_off_or_runs_the_other_way_holds_the_car(points, held):
    assert codes(following(*points)) == ["off-route"] * held


def test_an_empty_route_holds_the_car_until_a_route_or_a_new_command():
    navigator = following((-50, 0), (0, 0))
    navigator.set_command("/command", Command.FORWARD)
    navigator.set_route("/route", path([], frame=""))
    navigator.set_command("/command", Command.FORWARD)
    navigator.reset()
    assert codes(navigator) == ["no-route"] and navigator.faults("map")[0].source == "/route"
    navigator.set_command("/command", Command.LEFT)
    assert not codes(navigator)
    navigator.set_command("/command", FOLLOW_ROUTE)
    assert codes(navigator) == ["no-route"] == codes(following())
    navigator.set_route("/route", path([(0, 0), (50, 0)]))
    assert not codes(navigator)


def test_under_control_the_car_needs_a_route_or_a_command():
    navigator = Navigator()
    assert not codes(navigator)
    navigator.needs_guidance = True
    assert codes(navigator) == ["no-route"]
    navigator.set_command("/command", Command.LEFT)
    assert not codes(navigator)


def test_the_frames_of_a_routes_poses_are_read():
    navigator, route = Navigator(), path([(0, 0), (50, 0)], frame="")
    route.poses[1].header.frame_id = "site"
    navigator.set_route("/route", route)
    assert "no transform joins" in navigator.faults("map")[0].text
    assert "moves with the car" in navigator.faults("map", on_the_car="site".__eq__)[0].text
    route.header.frame_id = "map"
    navigator.set_route("/route", route)
    assert "in map and site" in navigator.faults("map")[0].text


def test_bad_guidance_is_a_fault_until_it_is_replaced():
    navigator = following((0, 0), (math.nan, 0))
    navigator.set_command("/command", 9)
    navigator.set_speed_limit("/limit", math.nan)
    assert [fault.source for fault in navigator.faults("map")] == ["/route", "/command", "/limit"]
    navigator.set_route("/route", path([(0, 0), (9, 0)]))
    navigator.set_command("/command", FOLLOW_ROUTE)
    navigator.set_speed_limit("/limit", 5.0)
    assert not navigator.faults("map")
    assert navigator.guidance(at(0, 0)) == (Command.FORWARD, "route", 5, 9, None)
