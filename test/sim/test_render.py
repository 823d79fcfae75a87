from dataclasses import replace

import cv2
import numpy as np
import pytest
import shapely

from emplan_ros.core.camera import Camera, level_rotation
from emplan_ros.core.classes import COLOURS, Class
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.sensors.strip import StripBuilder
from emplan_ros.sim.maps import generate_town
from emplan_ros.sim.render.renderer import Renderer, scenery
from emplan_ros.sim.render.signals import BEYOND_LINE_M, HEIGHT_M
from emplan_ros.sim.rig import HORIZON_ROW, sim_rig
from emplan_ros.sim.state import Kind, Light
from test.sim.crossroads import LANE_Y, STOP_X, crossroads, state

TOWN = crossroads()
LAMPS = {Light.RED: (255, 20, 50), Light.YELLOW: (255, 208, 0), Light.GREEN: (0, 255, 150)}
LENS = Camera("lens", 320, 240, 200.0, 210.0, 150.0, 125.0, level_rotation(0.5), (1.5, 0.3, 1.4))


@pytest.fixture(scope="module")
def strip():
    renderer = Renderer(TOWN, sim_rig().cameras)
    return lambda seed=0, **changes: np.hstack(renderer.render(state(**changes), seed)).astype(int)


def lit(image, light):
    return np.abs(image.astype(int) - LAMPS[light]).max(-1) < 35


@pytest.mark.parametrize("bumper_to_line_m", [45, 20, 3, -3])
@pytest.mark.parametrize("ours", LAMPS)
def test_only_the_light_of_our_own_approach_shows(strip, bumper_to_line_m, ours):
    x, others = STOP_X - bumper_to_line_m - Vehicle().front, Light.GREEN if ours == Light.RED else Light.RED
    for seed in range(3):
        image = strip(seed, x=x, lights=[ours, others, others, others])
        assert lit(image, ours)[:HORIZON_ROW].any()
        assert not lit(image, others).any()


def test_a_car_that_turns_in_the_junction_does_not_see_the_cross_streets_red(strip):
    assert not lit(strip(x=STOP_X + 13.75, y=-1, heading=np.pi / 2, lights=[Light.RED] * 4), Light.RED).any()


def test_brake_lights_show_and_are_no_traffic_light(strip):
    coasting, braking = (strip(actors=[(0, Kind.CAR, 25, LANE_Y)], braking=on) for on in (False, True))
    rows, _ = np.nonzero(np.abs(braking - coasting).max(-1) > 60)
    assert len(rows) >= 6 and rows.min() > HORIZON_ROW
    assert not lit(braking, Light.RED).any()


@pytest.mark.parametrize("y", [LANE_Y, -5])
def test_a_pedestrian_stands_out_at_25_m_in_any_light(strip, y):
    for seed in range(12):
        change = strip(seed, actors=[(seed, Kind.PEDESTRIAN, 25 + Vehicle().front, y)]) - strip(seed)
        assert (np.abs(change).max(-1) > 40).sum() >= 10


def test_near_things_hide_far_ones_in_either_order(strip):
    person, car = (0, Kind.PEDESTRIAN, 30, LANE_Y), (1, Kind.CAR, 12, LANE_Y)
    alone = strip(actors=[car])[HORIZON_ROW + 4 :]
    assert all(np.array_equal(strip(actors=both)[HORIZON_ROW + 4 :], alone) for both in ([person, car], [car, person]))


@pytest.mark.parametrize(
    "camera",
    [
        LENS,
        replace(LENS, distortion=(-0.3, 0.12, 0.002, -0.001, -0.01)),
        replace(LENS, fx=85.0, fy=85.0, rotation=level_rotation(1.65), model="fisheye", distortion=(0.02, 0, 0, 0)),
    ],
    ids=["pinhole", "plumb bob", "fisheye"],
)
def test_a_lamp_lands_where_the_lens_puts_it(camera):
    (image,) = Renderer(TOWN, (camera,)).render(state(x=STOP_X, lights=[Light.YELLOW] * 4), 0)
    point = (np.array([[[BEYOND_LINE_M - 0.2, 0, HEIGHT_M]]]) - camera.position) @ camera.ego_from_optical
    if camera.model == "fisheye":  # OpenCV's model ends at 90°, and the lamp lies beyond
        angle = np.arccos(point[0, 0, 2] / np.linalg.norm(point))
        direction = point[0, 0, :2] / np.linalg.norm(point[0, 0, :2])
        expected = camera.fx * angle * (1 + 0.02 * angle**2) * direction + (camera.cx, camera.cy)
    else:
        expected = cv2.projectPoints(point, np.zeros(3), np.zeros(3), camera.matrix, np.array(camera.distortion))[0]
    assert np.argwhere(lit(image, Light.YELLOW)).mean(0)[::-1] == pytest.approx(np.ravel(expected), abs=0.6)


def test_a_picture_depends_on_seed_and_time_but_not_on_earlier_pictures(strip):
    first = strip(x=40)
    assert np.abs(strip(seed=1, x=40) - first).mean() > 5
    assert np.abs(strip(time=0.1, x=40) - first).max() == 1
    for x in (200, 33):
        strip(x=x)
    assert np.array_equal(strip(x=40), first)


def test_the_three_images_side_by_side_are_the_small_strip():
    rig = sim_rig()
    images = Renderer(TOWN, rig.cameras).render(state(), 0)
    assert np.array_equal(StripBuilder(rig, (384, 96), rig.cameras)(images), np.hstack(images))


def test_nothing_stands_on_the_roads_of_a_generated_town():
    town = generate_town(0)
    obstacles = scenery(town).obstacles
    lanes = [lane.outline for lane in town.lanes.values() if lane.kind == "driving"]
    assert len(obstacles) > 200
    assert not shapely.STRtree(lanes).query(obstacles, "dwithin", 1.0).size


@pytest.mark.parametrize("distance_m", [15, 60])
def test_a_lamp_is_half_a_metre_wide_at_any_distance(distance_m):
    camera = Camera("long", 600, 600, 3000.0, 3000.0, 300.0, 300.0, level_rotation(0), (0, 0, HEIGHT_M))
    moment = state(x=STOP_X + BEYOND_LINE_M - distance_m - 0.3, lights=[Light.YELLOW] * 4)
    (image,) = Renderer(TOWN, (camera,)).render(moment, 0)
    assert 0.4 < lit(image, Light.YELLOW)[300].sum() * distance_m / 3000 <= 0.5


def test_the_class_picture_has_each_thing_where_the_camera_sees_it():
    camera = replace(LENS, rotation=level_rotation(0))
    moment = state(actors=[(0, Kind.CAR, 15, LANE_Y), (1, Kind.PEDESTRIAN, 10, LANE_Y - 3)])
    renderer = Renderer(TOWN, (camera,))
    (picture,) = renderer.paint_classes(renderer.faces(moment, moment.pose), moment.pose)
    places = {
        Class.ROAD: (8, 0, 0),
        Class.VEHICLE: (13, 0, 0.7),
        Class.PERSON: (10, -3, 1.1),
        Class.OTHER: (7, -3.5, 0),
    }
    for kind, point in places.items():
        column, row = camera.pixels(np.subtract(point, camera.position))[0].round().astype(int)
        assert picture[row, column].tolist() == COLOURS[kind].tolist(), kind
