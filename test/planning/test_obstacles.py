"""Sweeps of staged scenes, through the obstacle check and through the whole pilot."""

from dataclasses import replace

import numpy as np
import pytest
import shapely

from emplan_ros.core.geometry import interpolate
from emplan_ros.core.observation import EgoState
from emplan_ros.core.plan import HEADS, PLAN_TIMES
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.inference import cpu
from emplan_ros.lidar.tracker import Obstacles
from emplan_ros.messages.markers import to_markers
from emplan_ros.planning.pilot import Pilot
from emplan_ros.planning.planner import Planner
from emplan_ros.planning.safety.obstacle_check import ObstacleCheck
from emplan_ros.scenes.traffic import footprints
from emplan_ros.sensors.calibration import Calibration
from test.lidar.scenes import CHILD, ROOF, START, Thing, among, cloud, listen, moving, new, returns
from test.planning.scripted import checkpoint, picture
from test.planning.test_guard import on_circle
from test.sensors.messages import CAMERAS, TOPICS, camera_info, image, mount, transform

CART = Vehicle(0.7, 1.0, 0.2, 0.8, max_steering_angle=0.5, actuator_delay=0.3)


def straight(speed, braking=0.0, left=0.0):
    """With `left`, it moves over by that much in three seconds."""
    times = np.minimum(PLAN_TIMES, speed / (braking + 1e-9))
    share = np.minimum(PLAN_TIMES / 3, 1)
    aside, rate = left * share**2 * (3 - 2 * share), left * 2 * share * (1 - share)
    return np.column_stack([speed * times - braking * times**2 / 2, aside, np.arctan2(rate, speed)])


def clear(things, speed, *paths, vehicle=Vehicle(), **limits):
    lidar, fault, ego = listen(among(things), speed, vehicle=vehicle)
    assert not fault
    check = ObstacleCheck(lidar.obstacles, lidar.obstacles.stamp_ns, ego, vehicle)
    return np.isinf(check.room(np.array(paths), **limits)).tolist()


def test_a_standing_thing_counts_along_the_whole_plan():
    assert clear([Thing(32, 0, CHILD)], 8, straight(8), straight(8, 2), straight(8, left=3)) == [False, True, True]


def test_a_plan_is_judged_as_the_limit_and_the_goal_will_slow_it():
    for limits in ({"speed_limit": 3}, {"goal_distance": 12}):
        assert clear([Thing(25)], 3, straight(8), **limits) == [True]


def test_a_stop_or_a_swerve_that_the_car_cannot_make_is_vetoed():
    assert clear([Thing(17, 0, (4, 10, 2))], 12, straight(0), on_circle(2 * PLAN_TIMES, 5)) == [False, False]


def test_the_vehicles_own_width_steering_and_delay_decide():
    gate = [Thing(8, side, (0.3, 0.3, 1)) for side in (-0.9, 0.9)]
    assert clear(gate, 2, straight(2), vehicle=CART) == [True] and clear(gate, 2, straight(2)) == [False]
    wall, turn = [Thing(6.5, 0, (0.3, 30, 2))], on_circle(1.5 * PLAN_TIMES, 3)
    assert clear(wall, 1.5, turn, vehicle=CART) == [True]
    assert clear(wall, 1.5, turn, vehicle=replace(CART, max_steering_angle=0.05)) == [False]
    late = replace(CART, actuator_delay=1.0)
    assert [clear(wall, 3, straight(3, 3), vehicle=each)[0] for each in (CART, late)] == [True, False]


def test_following_is_no_veto_but_tailgating_and_closing_in_are():
    assert clear([Thing(16, velocity=(8, 0))], 8, straight(8), straight(13)) == [True, False]
    assert clear([Thing(9, velocity=(8, 0))], 8, straight(8)) == [False]


def test_someone_who_crosses_counts_where_they_will_be():
    assert clear([Thing(20, -3.5, CHILD, (0, 1.6))], 8, straight(8), straight(8, 3)) == [False, True]
    assert clear([Thing(20, 0.5, CHILD, (0, 1.6))], 8, straight(8)) == [True]


@pytest.mark.parametrize("other", [Thing(1, 3.5, velocity=(8, 0)), Thing(-16, 3.5, velocity=(13, 0))])
def test_it_looks_beside_and_behind_before_a_lane_change(other):
    assert clear([other], 8, straight(8), straight(8, left=3.5), straight(8, left=-3.5)) == [True, False, True]


def test_neither_a_follower_nor_oncoming_traffic_stops_the_car_braking_or_driving():
    traffic = [Thing(-9, velocity=(10, 0)), Thing(30, 3.5, velocity=(-10, 0))]
    assert clear(traffic, 8, straight(8), straight(8, 3), straight(8, left=3.5)) == [True, True, False]


@pytest.mark.parametrize("vehicle", [Vehicle(), CART])
def test_against_exact_outlines_no_touch_is_missed_and_no_wide_berth_is_vetoed(vehicle):
    random, none, counts = np.random.default_rng(0), np.zeros(0, complex), [0, 0]
    paths = np.array([on_circle(3 * PLAN_TIMES, radius) for radius in (-6, -10, -25, 1e6, 25, 10, 6)])
    fine = [interpolate(np.linspace(0, 4, 100), PLAN_TIMES, path) for path in paths]
    swept = [shapely.union_all(footprints(path, vehicle)) for path in fine]
    for x, y in random.uniform([vehicle.front, -8], [13, 8], (150, 2)):
        obstacles = Obstacles(0, np.array([complex(x, y)]), none, none, none, np.zeros((0, 2)))
        room = ObstacleCheck(obstacles, 0, EgoState(np.zeros(3), np.array([3.0, 0]), np.zeros(2)), vehicle).room(paths)
        gaps = shapely.distance(swept, shapely.Point(x, y))
        assert np.isfinite(room[gaps == 0]).all() and np.isinf(room[gaps > 0.4 + 3 * vehicle.width / 8]).all()
        counts += np.array([(gaps == 0).sum(), (gaps > 1).sum()])
    assert min(counts) > 25


class Choices:
    """Stands in for the network. It likes driving on best, then a swerve, then braking."""

    def __init__(self, *_):
        pass

    def __call__(self, strip, status):
        poses = np.array([straight(6), straight(6, left=3.5), straight(6, 2)])[:, 1:]
        return poses, np.full((3, 6), 0.9), np.array([-0.1, -0.5, -1.0])


def run(monkeypatch, sweep, steps, heads=HEADS, speed=6.0):
    """The plan at each tenth of a second, under `control`. `sweep(x, time)` may give nothing."""
    monkeypatch.setattr(cpu, "CpuInference", Choices)
    planner = Planner(replace(checkpoint(), heads=heads), "cpu")
    pilot, plans = Pilot(planner, TOPICS, Calibration(base_frame="base_link"), control=True, raise_errors=True), []
    pilot.require_lidar("/points")
    pilot.add("/command", new("emplan_ros/Command", value=1), 0)
    for message in [transform("base_link", "lidar", ROOF, np.eye(3)), *map(mount, CAMERAS)]:
        pilot.add("/tf_static", message, 0)
    for camera in CAMERAS:
        pilot.add(camera.name, camera_info(camera), 0)
    for step in range(steps):
        time = step / 10
        messages = [("/odom", moving(time, speed)), ("/points", None if step % 2 else sweep(speed * time, time))]
        messages += [(each.name, image(picture(each, number=step), seconds=START + time)) for each in CAMERAS]
        given = [pilot.step(topic, message, step * 10**8) for topic, message in messages if message]
        plans.append(next(filter(None, given[::-1]), None))
    return plans


@pytest.mark.parametrize(("heads", "chosen"), [(HEADS, 1), (("imitation",), 2)])
def test_the_best_of_the_rest_is_taken_and_a_swerve_only_if_the_weights_know_the_road(monkeypatch, heads, chosen):
    plan = run(monkeypatch, among([Thing(28)]), 8, heads)[-1]
    assert not plan.stop and plan.chosen == chosen
    drawn = [each for each in to_markers(new, plan).markers if each.ns == "vetoed" and each.points]
    assert [each.points[-1].x for each in drawn] == [24]


def test_with_none_left_it_stops_hard_and_moves_on_by_itself(monkeypatch):
    plans = run(monkeypatch, lambda x, time: among([Thing(8, 0, (1, 9, 2))] * (time < 0.5))(x, time), 18)
    assert [fault.code for fault in plans[2].faults] == ["obstacle"] and len(plans[2].vetoed) == 3
    assert plans[2].poses[-1, 0] - plans[2].poses[0, 0] < 6**2 / 15
    assert not plans[-1].stop and plans[-1].chosen == 0


def test_without_its_lidar_it_never_starts_and_a_silent_one_stops_it_until_resume(monkeypatch):
    assert not any(run(monkeypatch, lambda *_: None, 5))
    plans = run(monkeypatch, lambda x, time: None if 0.7 < time < 1.5 else among([])(x, time), 30)
    assert not plans[10].stop
    assert {(plan.faults[0].code, plan.faults[0].source) for plan in plans[12:]} == {("stale", "/points")}


@pytest.mark.parametrize(("reach_m", "limit"), [(8, 4.0), (60, 6.0)])
def test_under_control_it_goes_no_faster_than_it_can_stop_within_the_lidars_range(monkeypatch, reach_m, limit):
    def sweep(x, time):
        points = returns([], x, time)
        return cloud(points[np.hypot(*points.T[:2]) < reach_m], time)

    assert run(monkeypatch, sweep, 4)[-1].speeds[-1] == pytest.approx(limit, abs=0.3)
