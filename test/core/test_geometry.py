import numpy as np
import shapely
from scipy.interpolate import CubicSpline

from emplan_ros.core.geometry import box_corners, cubic_spline_matrix, interpolate, project, to_local, to_world


def test_frames_keep_millimetres_at_utm_coordinates():
    origin = np.array([664_432.123, 3_998_765.456, np.pi / 2])
    local = np.array([[10.001, 2.0, 2.0]], np.float32)

    world = to_world(origin, local)

    np.testing.assert_allclose(world, [[664_430.123, 3_998_775.457, 2 + np.pi / 2 - 2 * np.pi]], atol=1e-5, rtol=0)
    np.testing.assert_allclose(to_local(origin, world), local, atol=1e-8)


def test_projection_equals_shapely():
    random = np.random.default_rng(0)
    line = np.repeat(random.normal(size=(12, 2)).cumsum(0), 2, axis=0)
    points = random.normal(size=(200, 2)) * 3

    along, distance = project(line, points)

    np.testing.assert_allclose(along, shapely.LineString(line).project(shapely.points(points)), atol=1e-9)
    np.testing.assert_allclose(distance, shapely.LineString(line).distance(shapely.points(points)), atol=1e-9)


def test_headings_are_interpolated_the_short_way_round():
    pose = interpolate(0.25, np.array([0.0, 1.0]), np.array([[0, 0, np.pi - 0.1], [4, 8, 0.1 - np.pi]]))
    np.testing.assert_allclose(pose, [1, 2, np.pi - 0.05])


def test_box_corners_start_at_the_front_left():
    corners = box_corners(np.array([1, 1, np.pi / 2]), np.array([4.0, 2.0]))
    np.testing.assert_allclose(corners, [[0, 3], [0, -1], [2, -1], [2, 3]], atol=1e-12)


def test_the_cubic_spline_is_scipys():
    knots, at = np.arange(9) / 2, np.arange(45) / 10
    np.testing.assert_allclose(cubic_spline_matrix(knots, at), CubicSpline(knots, np.eye(9))(at), atol=1e-11)
