import pytest
import torch

from emplan_ros.training.muon import Muon


def stepped(optimizer, shape, **settings):
    torch.manual_seed(0)
    weight = torch.nn.Parameter(torch.randn(shape))
    start, steps = weight.detach().clone(), optimizer([weight], lr=0.01, weight_decay=0.1, **settings)
    for _ in range(3):
        weight.grad = torch.randn(shape)
        steps.step()
    return weight.detach() - start


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="needs torch 2.9")
@pytest.mark.parametrize("shape", [(16, 48), (48, 16)])
def test_a_matrix_moves_as_under_torchs_muon(shape):
    expected = stepped(torch.optim.Muon, shape, momentum=0.9, adjust_lr_fn="match_rms_adamw")
    assert (stepped(Muon, shape) - expected).norm() < 0.03 * expected.norm()  # torch's rounds to bfloat16


def test_a_convolution_is_a_matrix_and_a_bias_is_left_to_adamw():
    torch.testing.assert_close(stepped(Muon, (16, 4, 3, 3)).flatten(1), stepped(Muon, (16, 36)))
    torch.testing.assert_close(stepped(Muon, (16,)), stepped(torch.optim.AdamW, (16,)))
