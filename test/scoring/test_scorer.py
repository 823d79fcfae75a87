"""What holds for any scene, and what happens to bad input."""

from dataclasses import fields, replace

import numpy as np
import pytest
import shapely
import torch

from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import project
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.policy.anchors import arcs
from emplan_ros.runs.bench_scorer import generated_scene
from emplan_ros.scoring import (
    Area,
    Objects,
    Polygons,
    Scene,
    StopLines,
    areas,
    cpu,
    lines,
    score,
    score_plans,
    scorer,
    tracker,
)
from emplan_ros.scoring.packing import pack


def lit(scene, x):
    return replace(scene, stop_lines=StopLines([[[x, 9], [x, -9]]], np.ones((41, 1))))


SCENES = [lit(generated_scene(0), 10), replace(generated_scene(1), objects=Objects()), lit(generated_scene(2), 30)]
TRAJECTORIES = arcs(3 * 50).view(50, 3, 8, 3).transpose(0, 1)


def assert_same(ours, theirs):
    for item in fields(ours):
        ours_now, theirs_now = (getattr(scores, item.name).cpu() for scores in (ours, theirs))
        torch.testing.assert_close(ours_now, theirs_now, atol=1e-4, rtol=1e-5, msg=item.name)


@pytest.fixture(scope="module")
def expected():
    scores = score(SCENES, TRAJECTORIES)
    for name in ("nc", "dac", "ttc", "comfort", "ddc", "red_light"):
        assert 0.05 < getattr(scores, name).mean() < 0.95, name
    return scores


def test_a_score_does_not_depend_on_the_rest_of_the_batch(expected, device, monkeypatch):
    assert_same(score(SCENES, TRAJECTORIES.to(device)), expected)
    assert_same(score(SCENES[2:], TRAJECTORIES[2:, 7:8].to(device)), expected[2:, 7:8])
    for piece in (23, 100):
        monkeypatch.setitem(scorer.PIECE, device.type, piece)
        assert_same(score(SCENES, TRAJECTORIES.to(device)), expected)


def test_a_mirrored_world_scores_the_same(expected):
    def mirrored(scene):
        polygons = replace(scene.polygons, vertices=scene.polygons.vertices * [1, -1])
        objects = replace(scene.objects, poses=scene.objects.poses * [1, -1, -1])
        return replace(scene, polygons=polygons, objects=objects, centerline=scene.centerline * [1, -1])

    scores = score([mirrored(scene) for scene in SCENES], TRAJECTORIES * torch.tensor([1, -1, -1]))
    assert_same(replace(scores, states=expected.states, comfort_range=expected.comfort_range), expected)


def test_whole_turns_in_a_heading_change_nothing(expected):
    turns = torch.zeros(8, 3, dtype=torch.float64)
    turns[::3, 2] = 2 * np.pi
    assert_same(score(SCENES, TRAJECTORIES + turns), expected)


def test_stored_scenes_and_plans_score_the_same(expected):
    stored = [Scene.from_arrays(scene.to_arrays()) for scene in SCENES]
    assert_same(score_plans(stored, tracker.to_plans(TRAJECTORIES).numpy()), expected)


def test_another_reference_changes_only_progress(expected):
    best = expected.safe_progress.amax(1)
    scenes = [replace(scene, reference_progress=float(metres)) for scene, metres in zip(SCENES, best, strict=True)]
    assert_same(expected.with_reference(best), score(scenes, TRAJECTORIES))


def test_scores_are_labels_inside_a_mixed_precision_step(expected, device):
    with torch.autocast(device.type, torch.bfloat16):
        scores = score(SCENES, TRAJECTORIES.to(device).clone().requires_grad_())
    assert_same(scores, expected)
    weight = torch.ones((), device=device, requires_grad=True)
    (weight * scores.nc).sum().backward()
    assert weight.grad == expected.nc.sum()


def test_an_untrained_planner_gets_scores_too(device):
    wild = torch.randn(3, 40, 8, 3, generator=torch.manual_seed(0)) * torch.logspace(-6, 3, 40)[:, None, None]
    scores = score(SCENES, wild.to(device))
    assert ((scores.pdms >= 0) & (scores.pdms <= 1)).all()
    assert scores.states.isfinite().all()


@pytest.mark.parametrize("size_m", [20, 3000])
def test_points_in_overlapping_concave_polygons(size_m):
    random = np.random.default_rng(0)
    angles = np.linspace(0, 2 * np.pi, 30, endpoint=False)
    circle = np.stack([np.cos(angles), np.sin(angles)], 1) * size_m
    stars = [circle * random.uniform(0.3, 1, (30, 1)) for _ in range(6)]
    rings = [
        [star[:: random.choice([-1, 1])] + at, circle / 5 + at] for star, at in zip(stars, circle[::5], strict=True)
    ]
    polygons = Polygons.from_rings((Area.DRIVABLE, each) for each in rings)
    x, y = random.uniform(-2.5 * size_m, 2.5 * size_m, (2, 2000)).astype(np.float32)
    truth = np.array([shapely.contains_xy(shapely.Polygon(each[0], each[1:]), x, y) for each in rings])

    index = pack([replace(SCENES[0], polygons=polygons)], Vehicle(), v2=False).areas
    points = list(zip(x.tolist(), y.tolist(), strict=True))
    assert [[areas.holds(index, polygon, *point) for point in points] for polygon in range(6)] == truth.tolist()
    assert [areas.find(index, 0, areas.DRIVABLE, point, 2) >= 0 for point in points] == truth.any(0).tolist()
    assert all(areas.find(index, 0, areas.LANE, point, -1) < 0 for point in points)


def test_a_ring_that_crosses_itself_erases_no_other_polygon(device):
    road = [[-20, -3], [100, -3], [100, 3], [-20, 3]]
    crossing = [[5, -3], [5, 3], [20, 3], [20, -60], [80, -60], [80, -3]]
    polygons = Polygons.from_rings((Area.DRIVABLE, [ring]) for ring in (road, crossing))
    scene = Scene([10, 0], [0, 0], polygons, [[-20, 0], [100, 0]])
    straight = torch.tensor(np.outer(np.arange(1, 9), [5, 0, 0]), device=device)
    assert score([scene], straight[None, None]).dac.item() == 1


def test_projection_on_lines_that_double_back():
    random = np.random.default_rng(0)
    paths = [random.normal(size=(size, 2)).cumsum(0).repeat(2, 0).astype(np.float32) for size in (1, 2, 9, 200)]
    index = cpu.index_lines(np.concatenate(paths), np.array([len(path) for path in paths]))
    for number, (path, points) in enumerate(zip(paths, random.normal(size=(4, 100, 2)) * 10, strict=True)):
        arcs, distances = project(path.astype(float), points)
        np.testing.assert_allclose([lines.arc_position(index, number, *point) for point in points], arcs, atol=1e-5)
        assert [lines.run_within(index, number, *point, 5.0, -1) >= 0 for point in points] == list(distances <= 5)


def test_forty_poses_are_driven_as_they_are(expected):
    assert_same(score(SCENES, tracker.to_plans(TRAJECTORIES)[:, :, 1:]), expected)


def test_threads_share_the_work(expected, monkeypatch):
    monkeypatch.setattr(cpu, "_CARS_A_THREAD", 7)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    assert_same(score(SCENES, TRAJECTORIES), expected)


@pytest.mark.parametrize("shape", [(50, 8, 3), (2, 50, 8, 3), (3, 50, 41, 3), (3, 50, 8, 2), (3, 0, 8, 3)])
def test_a_wrong_shape_is_named(shape):
    with pytest.raises(InputError, match=r"must be \[3, N, 8, 3\]"):
        score(SCENES, np.zeros(shape))


def test_uneven_counts_are_refused():
    with pytest.raises(InputError, match="with one N"):
        score(SCENES[:2], [np.zeros((1, 8, 3)), np.zeros((2, 8, 3))])


@pytest.mark.parametrize("value", [np.nan, -np.inf, 4.7e6])
def test_bad_numbers_are_counted_and_located(value, device):
    trajectories = TRAJECTORIES.to(device).clone()
    trajectories[1:, 4, 2, 1] = value
    with pytest.raises(InputError, match=r"2 trajectories .* number 4 of scene 1"):
        score(SCENES, trajectories)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: replace(SCENES[0], velocity=[np.nan, 0]), "Scene.velocity holds"),
        (lambda: replace(SCENES[0], centerline=[[0, 0]]), "two vertices"),
        (lambda: replace(SCENES[0], centerline=[[6.6e5, 4.7e6], [6.6e5, 4.8e6]]), "ego frame"),
        (lambda: replace(SCENES[0], reference_progress=np.nan), "must be finite"),
        (lambda: Objects(np.zeros((41, 1, 3)), [[4, 2]], [1], [1]), r"Objects.poses has shape \[41, 1, 3\]"),
        (lambda: Objects(np.zeros((51, 1, 3)), [[-4, 2]], [1], [1]), "negative"),
        (lambda: Polygons.from_rings([(Area.LANE, [[[0, 0], [1, 1]]])]), "three vertices"),
    ],
)
def test_a_bad_scene_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()
