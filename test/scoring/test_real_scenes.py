"""Contacts and the drivable area against plain shapely, on real maps, traffic and trajectories."""

import numpy as np
import pytest
import shapely
import torch

from emplan_ros.core.geometry import box_corners
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.scoring import Area, score
from emplan_ros.scoring.areas import Outlines
from emplan_ros.scoring.contacts import first_contacts
from emplan_ros.scoring.motion import Motion
from test.scoring.av2 import av2_scene

SCENES = 9
BORDER_M = 5e-5
CAR = Vehicle()


@pytest.fixture(scope="module", params=range(SCENES))
def driven(request, shared):
    """A scene, its scores for all 8,192 trajectories, and their simulated [41, 1, 8192] motion."""
    scene = av2_scene(sorted(shared("data/scenes_av2").glob("*.json.gz"))[request.param])
    scores = score([scene], np.load(shared("data/navsim_real/vocabulary_8192.npy"))[None, :, 4::5])
    x, y, heading, speed = scores.states.permute(3, 2, 0, 1).contiguous()
    return scene, scores[0], Motion(x, y, heading.cos(), heading.sin(), speed.abs()), request.param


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


def test_every_first_contact(driven):
    scene, scores, motion, number = driven
    contacts = first_contacts([scene.objects], motion, CAR)
    ours = torch.full((2, len(scores.nc), len(scene.objects.sizes)), 41)
    ours[contacts.projected.long(), contacts.car, contacts.object] = contacts.step

    # Projected contacts cost shapely four times as much, so each trajectory has those checked in one scene.
    some = slice(number, None, SCENES)
    for steps, (earliest, latest) in (
        (ours[0].numpy(), first_touches(scene, scores.states, [0], 0)),
        (ours[1, some].numpy(), first_touches(scene, scores.states[some], [0, 3, 6, 9], 0.005)),
    ):
        assert ((earliest <= steps) & (steps <= latest)).all()
        assert (earliest != latest).sum() < 0.01 * (latest < 41).sum()


def test_every_drivable_area_verdict(driven):
    scene, scores, motion, _ = driven
    drivable = [shapely.Polygon(rings[0]) for area, rings in scene.polygons.rings() if area & Area.DRIVABLE]
    x, y = (axis[:4] for axis in motion.corners_and(CAR, (motion.x, motion.y)))
    ours = Outlines([(scene.polygons, Area.DRIVABLE)], x.device).cover(torch.tensor(0), x, y)[:, :, 0].numpy()

    corners = ego_corners(scores.states)[:, :, [0, 3, 1, 2]].transpose(2, 1, 0, 3)
    road = shapely.union_all(drivable)
    shapely.prepare(road)
    inside = shapely.contains_xy(road, corners[..., 0], corners[..., 1])
    assert 0.01 < inside.all((0, 1)).mean() < 0.99
    assert (shapely.distance(road.boundary, shapely.points(corners[ours != inside])) < BORDER_M).all()

    off_road = ~ours.all(0)
    assert (scores.off_road_step.numpy() == np.where(off_road.any(0), off_road.argmax(0), -1)).all()
