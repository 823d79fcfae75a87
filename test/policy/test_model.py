from dataclasses import replace

import pytest
import torch

from emplan_ros.policy.anchors import arcs
from emplan_ros.policy.config import PRESETS
from emplan_ros.policy.model import Policy


def inputs(batch=2, size=(96, 384)):
    return torch.randint(0, 256, (batch, *size, 3), dtype=torch.uint8), torch.randn(batch, 8)


def small(**changes):
    torch.manual_seed(0)
    return Policy(replace(PRESETS["small"], **changes))


def test_the_paper_preset_has_the_papers_shapes():
    with torch.no_grad():
        output = Policy(PRESETS["paper"])(*inputs(1, (256, 1024)), with_map=True)
    assert [tuple(part.shape) for part in output] == [(1, 256, 8, 3), (1, 256, 6), (1, 7, 128, 256)]


@pytest.mark.parametrize("changes", [{}, {"offsets": False}, {"rescoring_layers": 1}])
def test_every_weight_gets_a_gradient(changes):
    policy = small(**changes)
    sum(part.square().mean() for part in policy(*inputs(), with_map=True)).backward()
    assert [name for name, weight in policy.named_parameters() if weight.grad is None] == []


def test_a_sample_does_not_depend_on_the_rest_of_its_batch():
    policy, (strips, status) = small().eval(), inputs()
    torch.testing.assert_close(policy(strips, status).poses[1:], policy(strips[1:], status[1:]).poses)


@pytest.mark.parametrize("blind", [False, True])
def test_the_picture_matters_unless_the_policy_is_blind(blind):
    policy, (strips, status) = small(blind=blind), inputs()
    assert torch.equal(policy(strips, status).logits, policy(strips // 2, status).logits) == blind


def test_the_heads_stay_float32_under_bfloat16():
    with torch.autocast("cpu", torch.bfloat16):
        output = small()(*inputs(1))
    assert output.poses.dtype == output.logits.dtype == torch.float32


def test_generated_anchors_are_arcs_that_a_car_can_drive():
    poses = torch.cat([torch.zeros(256, 1, 3), arcs(256)], 1)
    steps, turns = poses[..., :2].diff(dim=1), poses[..., 2].diff(dim=1)
    directions = torch.atan2(steps[..., 1], steps[..., 0])
    torch.testing.assert_close(directions[1:], (poses[1:, :-1, 2] + turns[1:] / 2), atol=1e-4, rtol=0)
    assert (turns.abs() <= steps.norm(dim=-1) / 6.9).all()
    assert poses[0].abs().max() == 0
    assert poses[:, -1, 1].min() < -10 < 10 < poses[:, -1, 1].max()
