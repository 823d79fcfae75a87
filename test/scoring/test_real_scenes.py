"""Contacts and the drivable area against plain shapely, on real maps, traffic and trajectories."""

from dataclasses import replace

import numpy as np
import pytest
import shapely

from emplan_ros.core.geometry import box_corners
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.scoring import Area, Objects, score
from test.scoring.av2 import av2_scene

SCENES = 9
BORDER_M = 5e-5
CAR = Vehicle()


@pytest.fixture(scope="module", params=range(SCENES))
def driven(request, shared):
    """A scene, all 8,192 trajectories, and their scores."""
    scene = av2_scene(sorted(shared("data/scenes_av2").glob("*.json.gz"))[request.param])
    trajectories = np.load(shared("data/navsim_real/vocabulary_8192.npy"))[None, :, 4::5]
    return scene, trajectories, score([scene], trajectories)[0], request.param


def ego_corners(states, seconds_ahead=0.0):
    x, y, heading, speed = np.moveaxis(states.double().numpy(), -1, 0)
    forward = CAR.axle_to_centre + np.abs(speed) * seconds_ahead
    centres = np.stack([x + forward * np.cos(heading), y + forward * np.sin(heading), heading], -1)
    return box_corners(centres, np.array([CAR.length, CAR.width]))


def object_boxes(scene, step, grow=0.0):
    poses = scene.objects.poses[step].astype(float)
    boxes = shapely.polygons(box_corners(np.nan_to_num(poses), scene.objects.sizes + 2 * grow))
    return np.where(np.isnan(poses[:, 0]), None, boxes)


def first_touches(scene, states, projections, min_speed):
    """[2, cars, objects] first steps, or 41 for none, with objects a hair larger and a hair smaller."""
    first = np.full((2, len(states), len(scene.objects.sizes)), 41)
    for step in range(41):
        fast = np.flatnonzero(states[:, step, 3].abs() >= min_speed)
        for ahead in projections:
            tree = shapely.STRtree(shapely.polygons(ego_corners(states[fast, step], ahead / 10)))
            for bound, grow in zip(first, (BORDER_M, -BORDER_M), strict=True):
                boxes = object_boxes(scene, step + ahead, grow)
                shapely.prepare(boxes)
                thing, car = tree.query(boxes)
                thing, car = (index[bound[fast[car], thing] == 41] for index in (thing, car))
                hit = shapely.intersects(boxes[thing], tree.geometries[car])
                bound[fast[car[hit]], thing[hit]] = step
    return first


def test_first_contacts(driven):
    """Each object is put in a scene of its own and called stopped, so that a moving car is always at fault."""
    scene, trajectories, scores, number = driven
    some = slice(number, None, SCENES)
    things, states = scene.objects, scores.states[some]
    alone = [Objects(things.poses[:, [at]], things.sizes[[at]], [1], [1]) for at in range(len(things.sizes))]
    apart = score([replace(scene, objects=each) for each in alone], trajectories[:, some].repeat(len(alone), 0))

    earliest, latest = first_touches(scene, states, [0], 0)
    speeds = np.pad(states[..., 3].abs().numpy(), ((0, 0), (0, 1)))
    expected = np.where(np.take_along_axis(speeds, latest, 1) > 0.05, latest, -1)
    assert (expected == apart.collision_step.numpy().T)[(earliest == latest) & (latest > 0)].all()
    assert (earliest != latest).sum() <= 0.01 * (latest < 41).sum()

    # A first touch of the projected car may be excused, but no other step can be at fault.
    (earliest, latest), steps = first_touches(scene, states, [0, 3, 6, 9], 0.005), apart.ttc_step.numpy().T
    assert ((earliest <= steps) & (steps <= latest))[steps >= 0].all()
    assert ((steps >= 0).any(1) == (scores.ttc[some] == 0).numpy()).all()


def test_every_drivable_area_verdict(driven):
    scene, _, scores, _ = driven
    road = shapely.union_all(
        [shapely.Polygon(rings[0]) for area, rings in scene.polygons.rings() if area & Area.DRIVABLE]
    )
    shapely.prepare(road)
    corners = ego_corners(scores.states)
    off_road = ~shapely.contains_xy(road, corners[..., 0], corners[..., 1]).all(-1)
    assert 0.01 < off_road.any(1).mean() < 0.99
    differing = scores.off_road_step.numpy() != np.where(off_road.any(1), off_road.argmax(1), -1)
    assert (shapely.distance(road.boundary, shapely.points(corners[differing])).min((1, 2)) < BORDER_M).all()
