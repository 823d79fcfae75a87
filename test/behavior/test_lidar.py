from dataclasses import replace

import numpy as np
import pytest
import torch

from emplan_ros.behavior.lidar import Distillation, LidarConfig, Pillars, SparseTransformer, thin
from emplan_ros.sim.rig import sim_rig

SMALL = LidarConfig(pillar_m=4.0, window=4, width=32, heads=2, layers=2)


def scatter(seed, count=3000):
    return np.random.default_rng(seed).uniform([-60, -60, -3], [60, 60, 4], (count, 3)).astype(np.float32)


def encoder(config=SMALL):
    torch.manual_seed(0)
    return SparseTransformer(config)


def test_thinning_keeps_the_highest_point_of_each_square_metre():
    kept = [[5.25, -3.5, 1.5], [5.5, 3.5, 0.0]]
    lower, bridge, far, broken = [5.75, -3.25, 0.5], [5.5, 3.5, 5.0], [1e9, 0, 0], [np.nan, 0, 0]
    assert thin(np.array([lower, bridge, *kept, far, broken])).tolist() == kept


def test_a_stored_cloud_is_encoded_as_the_whole_one():
    cloud = scatter(0, 300_000)
    assert len(thin(cloud)) <= 9216
    assert torch.equal(encoder()([cloud]).tokens, encoder()([thin(cloud)]).tokens)


@pytest.mark.parametrize("config", [SMALL, replace(LidarConfig(), layers=2)])
def test_a_cloud_is_encoded_alike_alone_and_among_others(config):
    model, clouds = encoder(config), [scatter(0, 50), np.zeros((0, 3)), scatter(1, 900)]
    together = model(clouds)
    assert together.mask[1].sum() == 1
    for row, cloud in enumerate(clouds):
        torch.testing.assert_close(together.tokens[row, together.mask[row]], model([cloud]).tokens[0])


@pytest.mark.parametrize(("layers", "x", "reached"), [(1, 14, True), (1, 18, False), (2, 18, True), (2, 26, False)])
def test_a_pillar_sees_its_window_and_then_the_shifted_one(layers, x, reached):
    model = encoder(replace(SMALL, layers=layers))  # windows of 16 m
    low, high = (model([np.array([[10.0, 2, 0], [x, 2, z]])]) for z in (0, 2))
    assert low.centres_m[0].tolist() == [[2, 2], [10, 2], [x, 2]]
    assert torch.allclose(low.tokens[0, 1], high.tokens[0, 1], atol=1e-6) != reached


def test_each_view_is_matched_with_the_pillars_that_it_faces():
    distil = Distillation(replace(SMALL, width=3, heads=1), 3, sim_rig())
    distil.head = torch.nn.Identity()
    left, ahead, behind, padding = [10.0, 10], [20, 0], [-20, 0], [20, 1]
    tokens = torch.tensor([[[1.0, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 1]]], requires_grad=True)
    pillars = Pillars(tokens, torch.tensor([[True, True, True, False]]), torch.tensor([[left, ahead, behind, padding]]))
    images = torch.eye(3)[None].requires_grad_()
    assert distil(pillars, images).item() == pytest.approx(0)  # the right view faces nothing
    loss = distil(pillars, images[:, [0, 2, 1]])
    assert loss.item() == pytest.approx(0.5)
    loss.backward()
    assert images.grad is None
    assert tokens.grad.any()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_distillation_teaches_the_encoder_to_tell_clouds_apart(device):
    model, distil = encoder().to(device), Distillation(SMALL, 8, sim_rig()).to(device)
    clouds, images = [scatter(seed, 100) for seed in range(3)], torch.randn(3, 3, 8, device=device)
    optimiser = torch.optim.Adam([*model.parameters(), *distil.parameters()], 0.01)
    for _ in range(40):
        optimiser.zero_grad()
        (loss := distil(model(clouds), images)).backward()
        optimiser.step()
    assert loss < 0.05
