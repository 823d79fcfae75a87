from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from emplan_ros.core.vehicle import Vehicle
from emplan_ros.policy.config import PRESETS
from emplan_ros.scoring import Area, Extended, Polygons, Sight, StopLines, cuda
from emplan_ros.scoring.tracker import to_plans
from emplan_ros.training.batches import Samples
from emplan_ros.training.labels import choose, label
from emplan_ros.training.recipe import Labelling
from test.dataset.samples import road_sample

CRUISE, STOP = (torch.tensor(road_sample(seed).expert, dtype=torch.float32) for seed in (0, 1))


@pytest.fixture(scope="module")
def batch(roads):
    """A free road, a blocked one and a free one."""
    return Samples([roads], "train").batch(np.arange(3), PRESETS["small"])


def test_only_chosen_candidates_in_samples_with_a_scene_are_labelled(batch):
    tensors, scenes = batch
    poses = torch.stack([STOP, CRUISE, CRUISE]).expand(3, -1, -1, -1)
    labels = label(poses, torch.tensor([[1, 0], [2, 0], [0, 1]]), tensors, [*scenes[:2], None], Labelling(), Vehicle())
    assert labels.judged.all(-1).int().tolist() == [[1, 1, 0], [1, 0, 1], [0, 0, 0]]
    assert labels.rules[..., 0].tolist() == [[1, 1, 0], [1, 0, 0], [0, 0, 0]]
    assert labels.rules[0, :2, 2].tolist() == pytest.approx([7.5 / 20, 1], abs=0.1)
    assert not label(poses, None, tensors, [None] * 3, Labelling(), Vehicle()).judged.all(-1).any()


@pytest.mark.parametrize(("rule", "setting"), [(0, "red_lights"), (1, "wrong_way")])
def test_an_offence_fails_in_the_simulator_unless_the_expert_commits_it_too(batch, rule, setting):
    tensors, scenes = batch
    if setting == "red_lights":
        scene = replace(scenes[0], stop_lines=StopLines(np.array([[[17, 3], [17, -3]]]), np.ones((41, 1))))
    else:
        own, oncoming = (np.array([[a, -3], [b, -3], [b, 3], [a, 3]]) for a, b in [(-10, 14), (14, 80)])
        lane = Area.DRIVABLE | Area.LANE
        scene = replace(scenes[0], polygons=Polygons.from_rings([(lane | Area.ON_ROUTE, [own]), (lane, [oncoming])]))
    tensors = tensors._replace(expert=torch.stack([STOP, STOP, CRUISE]), simulated=torch.tensor([True, False, True]))
    poses = torch.stack([CRUISE, STOP]).expand(3, -1, -1, -1)
    labels = label(poses, None, tensors, [scene] * 3, Labelling(), Vehicle())
    assert labels.rules[..., rule].tolist() == [[0, 1], [1, 1], [1, 1]]
    assert labels.pdms[0, 0] == 0
    assert label(poses, None, tensors, [scene] * 3, Labelling(**{setting: False}), Vehicle()).rules[..., rule].all()


def test_the_nearest_and_the_best_ranked_are_always_chosen_and_the_rest_vary():
    order = torch.arange(32.0).expand(200, -1)
    chosen = choose(order, order, torch.rand(200, 32, generator=torch.Generator().manual_seed(0)), 8)
    assert all(len(set(row)) == 8 and set(row) >= {0, 1, 30, 31} for row in chosen.tolist())
    assert len(chosen.unique()) == 32


class Counting(TorchDispatchMode):
    """Counts the operations that would be queued on a device. Views queue nothing."""

    count = 0

    def __torch_dispatch__(self, function, types, arguments=(), named=None):
        self.count += not function.is_view
        return function(*arguments, **(named or {}))


@pytest.mark.parametrize("epdms", [False, True])
def test_labels_never_wait_for_the_device_and_take_few_operations(batch, monkeypatch, epdms):
    """A tensor on the meta device has no values, so whatever would wait for one raises an error."""
    tensors, scenes = batch
    launches, device = [], torch.device("meta")
    monkeypatch.setattr(cuda, "available", lambda: True)
    monkeypatch.setattr(cuda, "launch", lambda *arguments: launches.append(arguments))
    scenes = [scenes[0], replace(scenes[1], sight=Sight(np.zeros((21, 3)), np.zeros((21, 360)))), None] * 6
    scenes = [scene and replace(scene, extended=Extended()) for scene in scenes]
    tensors = type(tensors)(*(torch.cat([tensor] * 6).to(device) for tensor in tensors))
    poses, chosen = torch.empty(18, 256, 8, 3, device=device), torch.empty(18, 64, dtype=torch.long, device=device)
    with Counting() as operations:
        labels = label(poses, chosen, tensors, scenes, Labelling(epdms=epdms), Vehicle())
    assert labels.rules.shape == (18, 256, 5) and len(launches) == 1 and operations.count <= 200


def test_v2_labels_hold_red_lights_and_lane_keeping_against_a_plan(batch):
    tensors, scenes = batch
    ahead = Polygons.from_rings([(Area.LANE, [[[17, -3], [30, -3], [30, 3], [17, 3]]])])
    lit = Extended(red_lanes=ahead, red=np.ones((41, 1)))
    scenes = [
        replace(scenes[0], extended=lit),
        replace(scenes[0], extended=replace(lit, human=to_plans(CRUISE).numpy())),
        replace(scenes[0], extended=Extended(), centerline=np.array([[-10, 1], [80, 1]])),
    ]
    poses = torch.stack([CRUISE, STOP]).expand(3, -1, -1, -1)
    labels = label(poses, None, tensors, scenes, Labelling(epdms=True), Vehicle())
    assert labels.judged.all()
    assert labels.rules[..., 0].tolist() == [[0, 1], [1, 1], [1, 1]]
    assert labels.rules[..., 4].tolist() == [[1, 1], [1, 1], [0, 0]]
    assert labels.pdms[:, 0].tolist() == pytest.approx([0, 1, 12 / 14])
