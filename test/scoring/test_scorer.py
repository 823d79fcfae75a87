"""What holds for any scene, and what happens to bad input."""

from dataclasses import fields, replace
from functools import partial

import numpy as np
import pytest
import shapely
import torch

from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import project
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.policy.anchors import arcs
from emplan_ros.runs.bench_scorer import generated_scene
from emplan_ros.scoring import Area, Objects, Polygons, Scene, StopLines, cuda, score, score_plans, scorer, tracker
from emplan_ros.scoring.areas import Outlines
from emplan_ros.scoring.lines import arc_positions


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
def test_points_in_overlapping_concave_polygons(device, size_m):
    random = np.random.default_rng(0)
    angles = np.linspace(0, 2 * np.pi, 30, endpoint=False)
    circle = np.stack([np.cos(angles), np.sin(angles)], 1) * size_m
    stars = [circle * random.uniform(0.3, 1, (30, 1)) for _ in range(6)]
    rings = [
        [star[:: random.choice([-1, 1])] + at, circle / 5 + at] for star, at in zip(stars, circle[::5], strict=True)
    ]
    polygons = Polygons.from_rings((Area.DRIVABLE, each) for each in rings)
    x, y = random.uniform(-2.5 * size_m, 2.5 * size_m, (2, 5000)).astype(np.float32)
    truth = np.array([shapely.contains_xy(shapely.Polygon(each[0], each[1:]), x, y) for each in rings])

    outlines = Outlines([(polygons, Area.LANE), (polygons, Area.DRIVABLE)], device)
    x, y, region = (torch.tensor(values, device=device) for values in (x, y, np.ones(5000, int)))
    assert (outlines.cover(region, x, y).cpu().numpy() == truth.any(0)).all()
    assert not outlines.cover(region - 1, x, y).any()
    point, _, holds = outlines.holding(region, x[None], y[None])
    assert (np.bincount(point[holds[0]].cpu(), minlength=5000) == truth.sum(0)).all()


def test_projection_on_lines_that_double_back(device):
    random = np.random.default_rng(0)
    lines = [random.normal(size=(size, 2)).cumsum(0).repeat(2, 0).astype(np.float32) for size in (1, 2, 9, 200)]
    points = random.normal(size=(4, 300, 2)) * 10
    ours = arc_positions(lines, *torch.tensor(points, device=device).unbind(-1))
    truth = [project(line.astype(float), each)[0] for line, each in zip(lines, points, strict=True)]
    np.testing.assert_allclose(ours.cpu(), truth, atol=1e-6)


def test_the_tracker_as_cuda_runs_it(monkeypatch):
    """With tensors in its loops, and with steps that trace as whole graphs."""
    plans, start = tracker.to_plans(arcs(20)).permute(2, 1, 0), torch.rand(3, 20, generator=torch.manual_seed(0))
    run = partial(tracker.track, plans, start.double(), Vehicle(max_steering_angle=0.5, actuator_delay=0.2))
    with_arrays = run()
    monkeypatch.setattr(tracker, "_rows", list)
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="eager"))
    with torch.no_grad():
        compiled = cuda.fused(run)
        assert compiled is not run
        torch.testing.assert_close(run(), with_arrays)
        torch.testing.assert_close(compiled(), with_arrays)


@pytest.mark.cuda
def test_both_graph_sizes_and_their_reuse():
    for count in (256, 12_000, 3):
        trajectories = arcs(count).expand(3, -1, -1, -1)
        ours, theirs = score(SCENES, trajectories.cuda()), score(SCENES, trajectories)
        torch.testing.assert_close(ours.states.cpu(), theirs.states)
        assert ((ours.pdms.cpu() - theirs.pdms).abs() > 1e-4).float().mean() < 1e-3


@pytest.mark.parametrize("shape", [(50, 8, 3), (2, 50, 8, 3), (3, 50, 40, 3), (3, 50, 8, 2), (3, 0, 8, 3)])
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
