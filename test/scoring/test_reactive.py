"""Reactive traffic in staged scenes. Its agreement with the devkit is tested from raw logs, in test/logs/navsim."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from shapely.ops import substring

from emplan_ros.core.errors import InputError
from emplan_ros.scoring import Area, Extended, Objects, Polygons, Scene, Traffic, bands, reactive, score

STANDING = np.zeros((1, 1, 8, 3))


def one_vehicle(arc, lane_end=60.0, speed=8.0):
    """The car stands on a straight road. Another, `arc` metres along that lane, keeps its speed in the log."""
    lane = np.column_stack([np.arange(-60, lane_end + 1.5), np.zeros(int(lane_end) + 62)])
    poses = np.zeros((51, 1, 3))
    poses[:, 0, 0] = arc - 60 + speed * np.arange(51) / 10
    traffic = Traffic([1], [1], [], [0], [[arc - 60, 0, 0, arc, speed, 10]], lane, [len(lane)])
    road = Polygons.from_rings([(Area.DRIVABLE | Area.ON_ROUTE, [[[-70, -2], [70, -2], [70, 2], [-70, 2]]])])
    return Scene([0, 0], [0, 0], road, lane, Objects(poses, [[4, 2]], [1], [0]), extended=Extended(traffic=traffic))


def test_a_vehicle_that_the_log_drives_away_stops_at_the_end_of_its_lane():
    """It starts within rounding of that end, where the devkit fails."""
    scene = replace(one_vehicle(80 - 1e-12, lane_end=20), velocity=[8, 0])
    cruising = np.outer(np.arange(1, 9), [4, 0, 0])[None, None]
    assert score([scene], cruising, metric="epdms").nc == 1
    assert score([scene], cruising, metric="epdms", traffic="reactive").nc == 0


def test_the_distance_between_bands_is_shapelys():
    random, stack = np.random.default_rng(0), np.empty(bands.STACK_SHAPE, int)
    ours, truth = [], []
    for _ in range(30):
        headings = random.uniform(-3, 3, (2, 1)) + random.uniform(-0.03, 0.03, (2, 1)) * np.arange(80)
        lanes = random.uniform(-2, 2, (2, 1, 2)) + 0.25 * np.stack([np.cos(headings), np.sin(headings)], -1).cumsum(1)
        table, _ = reactive.rail_table(lanes.reshape(-1, 2), np.array([80, 80]))
        arcs = np.sort(random.uniform(0, 19, (2, 2)))
        one, other = (reactive._band(table, (79 * at, 79 * at + 78), *arcs[at], 1.0) for at in range(2))
        ours.append(bands.gap(table, one, other, np.inf, stack))
        shapes = [substring(shapely.LineString(lanes[at]), *arcs[at]).buffer(1, cap_style="flat") for at in range(2)]
        truth.append(shapely.distance(*shapes))
    assert 0 in truth
    np.testing.assert_allclose(ours, truth, atol=0.02)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda scene: score([replace(scene, extended=None)], STANDING, metric="epdms"), "no `extended`"),
        (
            lambda scene: score([replace(scene, extended=Extended())], STANDING, metric="epdms", traffic="reactive"),
            "traffic",
        ),
        (lambda scene: score([scene], STANDING, metric="pdms", traffic="reactive"), "Only EPDMS"),
        (lambda scene: score([scene], STANDING, metric="v2"), "pdms or epdms"),
        (lambda scene: replace(scene, objects=Objects()), "each of the scene's objects"),
        (lambda scene: replace(scene.extended.traffic, driven=[1]), "must index the objects"),
        (lambda scene: replace(scene.extended.traffic, lane_sizes=[7]), "must add up"),
    ],
)
def test_what_cannot_be_scored_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call(one_vehicle(30))
