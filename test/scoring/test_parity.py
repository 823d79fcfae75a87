"""Against the official devkit's results, from the inputs that its scorer was given."""

import numpy as np
import pytest
import torch

from emplan_ros.core.geometry import to_local, wrap
from emplan_ros.scoring import score, score_plans
from emplan_ros.scoring.bicycle import CarState, advance
from emplan_ros.scoring.tracker import Tracker
from test.scoring.goldens import golden_scene


@pytest.fixture(scope="module")
def goldens(shared):
    return [dict(np.load(path)) for path in sorted(shared("navsim/golden").glob("*.npz"))]


@pytest.fixture(scope="module")
def scenes(goldens):
    return [golden_scene(golden) for golden in goldens]


def stacked(goldens, key):
    return np.stack([golden[key] for golden in goldens])


def test_scores_and_their_causes(goldens, scenes, device):
    scores = score(scenes, torch.tensor(stacked(goldens, "candidates"), device=device))
    for name in ("nc", "dac", "ttc", "comfort", "ddc", "ttc_step"):
        np.testing.assert_array_equal(getattr(scores, name).cpu(), stacked(goldens, name), name)
    for name, tolerance in (("ep", 1e-4), ("pdms", 1e-4), ("progress", 2e-3), ("comfort_range", 2e-3)):
        np.testing.assert_allclose(getattr(scores, name).cpu(), stacked(goldens, name), 1e-4, tolerance, err_msg=name)

    off_road = stacked(goldens, "ego_areas")[..., 1]
    np.testing.assert_array_equal(scores.off_road_step.cpu(), np.where(off_road.any(-1), off_road.argmax(-1), -1))
    # Ours is the step of the collision that decides NC; the devkit's can be of an earlier one with a static object.
    ours, theirs, nc = scores.collision_step.cpu().numpy(), stacked(goldens, "collision_step"), stacked(goldens, "nc")
    all_dynamic = np.array([[scene.objects.dynamic.all()] for scene in scenes])
    assert np.where((nc > 0) | all_dynamic, ours == theirs, ours >= theirs).all()


def test_reference_plans(goldens, scenes, device):
    plans = np.stack([to_local(golden["ego_state"][:3], golden["ref_trajectory"][None, :41]) for golden in goldens])
    scores = score_plans(scenes, torch.tensor(plans, device=device))[:, 0]
    ours = torch.stack([getattr(scores, name) for name in ("nc", "dac", "ep", "ttc", "comfort", "ddc", "pdms")], 1)
    np.testing.assert_allclose(ours.cpu(), stacked(goldens, "ref_scores"), atol=1e-4)
    np.testing.assert_allclose(scores.progress.cpu(), stacked(goldens, "ref_progress"), atol=1e-3)


def test_one_car_in_map_coordinates(goldens):
    for golden in goldens[::3]:
        for plan, expected in zip(golden["subset_plan"], golden["subset_states"], strict=True):
            expected = expected[:, [0, 1, 2, 3, 5, 7]]
            tracker, states = Tracker(plan), [CarState(*expected[0])]
            for step in range(40):
                states.append(advance(states[-1], *tracker.command(states[-1], step)))
            errors = np.array(states) - expected
            errors[:, 2] = wrap(errors[:, 2])
            assert np.abs(errors).max() < 1e-5
