"""Each rule on a scene whose answer can be worked out by hand."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from emplan_ros.core.plan import WAYPOINT_TIMES
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.scoring import Area, Objects, Polygons, Scene, StopLines, explain, score

LANE = Area.LANE | Area.ON_ROUTE


def rectangle(back, front, right, left):
    return [[back, right], [front, right], [front, left], [back, left]]


ROAD = (Area.DRIVABLE, [rectangle(-50, 100, -6, 6)])
OWN_LANE = (LANE, [rectangle(-50, 100, -2, 2)])


def road(speed=10.0, polygons=(ROAD, OWN_LANE), **parts):
    return Scene([speed, 0], [0, 0], Polygons.from_rings(polygons), [[-50, 0], [100, 0]], **parts)


def thing(x, y=0.0, vx=0.0, vy=0.0, dynamic=True, size=(4.0, 2.0)):
    poses = np.array([x, y, 0]) + np.arange(51)[:, None, None] / 10 * np.array([vx, vy, 0])
    return Objects(poses, [size], [dynamic], [vx == vy == 0])


@pytest.fixture
def drive(device):
    """Go straight on at the scene's speed, or at another."""

    def run(scene, speed=None, vehicle=Vehicle()):
        poses = np.outer(WAYPOINT_TIMES, [scene.velocity[0] if speed is None else speed, 0, 0])
        return score([scene], torch.tensor(poses[None, None], device=device), vehicle)[0, 0]

    return run


def test_a_free_road_is_perfect(drive):
    scores = drive(road())
    assert (scores.pdms, scores.ddc, scores.red_light) == (1, 1, 1)
    assert float(scores.progress) == pytest.approx(40)
    assert explain(road(), scores) == []


@pytest.mark.parametrize(("dynamic", "nc", "pdms", "kind"), [(True, 0, 0, "stopped"), (False, 0.5, 0.1875, "static")])
def test_hitting_what_stands_ahead(drive, dynamic, nc, pdms, kind):
    scene = road(objects=thing(30, dynamic=dynamic), reference_progress=40)
    scores = drive(scene)
    assert (float(scores.nc), float(scores.pdms)) == pytest.approx((nc, pdms))
    # The bumper, 4.049 m ahead of the axle, reaches x = 28 after 2.395 s; its projection does so 0.9 s sooner.
    assert explain(scene, scores)[:2] == [
        f"NC: collides with {kind} object 0 (4.0 x 2.0 m) at 2.4 s (step 24).",
        f"TTC: under a second from {kind} object 0 (4.0 x 2.0 m) at 1.5 s (step 15).",
    ]


def test_being_hit_from_behind_is_excused_for_good(drive):
    assert drive(road(objects=thing(-10, vx=20))).nc == 1


def test_a_standing_car_is_never_at_fault(drive):
    assert drive(road(0, objects=thing(20, vx=-10))).pdms == 1


@pytest.mark.parametrize(
    ("lanes", "nc", "ttc"),
    [
        ([OWN_LANE], 1, 1),
        ([(LANE, [rectangle(-50, 100, -4, 0)]), (LANE, [rectangle(-50, 100, 0, 4)])], 0, 0),
        ([OWN_LANE, (LANE, [rectangle(-50, 100, -4, 0)]), (LANE, [rectangle(-50, 100, 0, 4)])], 1, 1),
        ([OWN_LANE, (Area.INTERSECTION, [rectangle(-50, 100, -6, 6)])], 1, 0),
    ],
)
def test_a_side_swipe_depends_on_the_lanes(drive, lanes, nc, ttc):
    scores = drive(road(2, polygons=[ROAD, *lanes], objects=thing(0, 5, vx=2, vy=-1)))
    assert (scores.nc, scores.ttc) == (nc, ttc)


def test_an_object_counts_only_while_it_exists(drive):
    objects = thing(30)
    objects.poses[20:] = np.nan
    assert drive(road(objects=objects)).pdms == 1


def test_the_vehicle_has_a_size(drive):
    gate = road(polygons=[(Area.DRIVABLE, [rectangle(-50, 100, -1, 1)])], objects=thing(45))
    large, small = drive(gate), drive(gate, vehicle=Vehicle(width=1.2, front=2, rear=0.5, wheelbase=1.6))
    assert (large.nc, large.dac, small.nc, small.dac) == (0, 0, 1, 1)


@pytest.mark.parametrize("turned", [1, -1])
def test_holes_are_not_drivable_unless_another_polygon_fills_them(drive, turned):
    island = rectangle(20, 25, 1, 3)[::turned]
    holed = (Area.DRIVABLE, [*ROAD[1], island])
    scene = road(polygons=[holed, OWN_LANE])
    assert explain(scene, drive(scene)) == ["DAC: a corner leaves the drivable area at 1.6 s (step 16)."]
    assert drive(road(polygons=[holed, (Area.DRIVABLE, [island])])).dac == 1


def test_without_a_map_nothing_is_drivable(drive):
    scores = drive(road(polygons=[], objects=thing(0, 5, vx=10, vy=-1)))
    assert (scores.nc, scores.dac, scores.ddc) == (0, 0, 0)


@pytest.mark.parametrize(("speed", "ddc"), [(1.7, 1), (1.9, 0.5), (5.4, 0.5), (5.5, 0)])
def test_driving_off_the_route_is_summed_over_eleven_steps(drive, speed, ddc):
    scores = drive(road(speed, polygons=[ROAD]))
    assert (scores.ddc, scores.pdms) == (ddc, 1)


@pytest.mark.parametrize(("speed", "reference", "ep"), [(5, 40, 0.5), (10, 20, 1), (0, 4.9, 1), (0, 5.1, 0)])
def test_progress_is_against_the_reference(drive, speed, reference, ep):
    assert float(drive(road(speed, reference_progress=reference)).ep) == pytest.approx(ep)


def test_hard_braking_names_its_bound(drive):
    scene = road(15)
    scores = drive(scene, speed=0)
    assert scores.comfort == 0
    assert explain(scene, scores)[0].startswith("Comfort: longitudinal acceleration reaches -")
    assert explain(scene, scores)[0].endswith("the bound is -4.05.")


@pytest.mark.parametrize(
    ("ends", "red_steps", "step"),
    [
        ([[20, 2], [20, -2]], slice(None), 16),
        ([[20, 2], [20, -2]], slice(0, 16), -1),  # green by then
        ([[20, 2], [20, -2]], slice(17, None), -1),  # red only afterwards
        ([[20, -2], [20, 2]], slice(None), -1),  # for oncoming traffic
        ([[20, 6], [20, 2]], slice(None), -1),  # of the next lane
        ([[3, 2], [3, -2]], slice(None), -1),  # already under the car
    ],
)
def test_red_lights_are_a_score_of_their_own(drive, ends, red_steps, step):
    red = np.zeros((41, 2), bool)
    red[red_steps, 1] = True
    scores = drive(road(stop_lines=StopLines([[[10, 2], [10, -2]], ends], red)))
    assert (scores.red_light_step, scores.red_light, scores.pdms) == (step, step < 0, 1)


def test_the_wheels_can_start_turned(drive):
    assert drive(road()).states[5, 1] == 0
    assert drive(replace(road(), steering=0.2)).states[5, 1] > 0.2
