"""The CPU path against eager torch: through Winograd's convolution, and out of the cache."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch

from emplan_ros.core.plan import HEADS
from emplan_ros.core.rig import standard_rig
from emplan_ros.inference import bfloat16, cpu, winograd
from emplan_ros.inference.cache import KEPT, cached
from emplan_ros.policy.checkpoint import Checkpoint
from emplan_ros.policy.config import PRESETS
from emplan_ros.policy.model import Policy
from emplan_ros.policy.proposer import Proposer
from emplan_ros.policy.reward import RewardWeights


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EMPLAN_CACHE", str(tmp_path / "mon caché"))
    return tmp_path / "mon caché"


@pytest.fixture
def wide():
    torch.manual_seed(0)
    sizes = {"stage_blocks": (2, 1), "stage_inner_widths": (128, 48), "block_convolutions": 2, "decoder_layers": 1}
    policy = Policy(replace(PRESETS["small"], strip_size=(528, 144), **sizes))
    with torch.no_grad():  # batch norm gets statistics, without which the picture would hardly reach the output
        for module in policy.modules():
            module.momentum = 1.0
        policy.backbone(torch.randint(0, 256, (1, 144, 528, 3), dtype=torch.uint8))
    return Checkpoint(policy.eval(), standard_rig(), HEADS)


def assert_as_eager(checkpoint, network=None, tolerance=1e-4):
    torch.manual_seed(0)
    strip, status = Proposer(checkpoint).example()
    outputs = (network or cpu.CpuInference(checkpoint))(strip.random_(256)[0].numpy(), status.normal_()[0].numpy())
    for ours, eager in zip(outputs, Proposer(checkpoint)(strip, status), strict=True):
        np.testing.assert_allclose(ours, eager[0], atol=tolerance, rtol=1e-5)


@pytest.mark.parametrize("size", [(8, 12), (7, 10), (1, 3)])
def test_winograd_is_the_convolution_at_any_size(size):
    conv, image = torch.nn.Conv2d(5, 3, 3, padding=1), torch.randn(5, *size)
    ours = winograd.Convolution(conv)(image.permute(1, 2, 0))
    torch.testing.assert_close(ours, conv(image).relu().permute(1, 2, 0), atol=1e-4, rtol=0)


def test_a_wide_backbone_gives_the_same_plans_through_winograd(wide, monkeypatch):
    monkeypatch.setattr(cpu, "cpu_has", lambda _: False)
    assert_as_eager(wide, cpu.cpu_network(wide, None))
    rewritten = Proposer(wide).fold().policy
    winograd.use_winograd(rewritten)
    assert [isinstance(stage, winograd.WinogradStage) for stage in rewritten.backbone.stages] == [True, False]


def test_bfloat16_is_taken_only_for_weights_that_it_moves_little(wide, monkeypatch):
    monkeypatch.setattr(cpu, "cpu_has", lambda _: True)
    network = cpu.cpu_network(wide, None)
    assert isinstance(network, bfloat16.Bfloat16Inference)
    assert_as_eager(wide, network, tolerance=0.05)

    wide.policy.offset_scale *= 300
    network = cpu.cpu_network(wide, None)
    assert "bfloat16 would be faster, but moves" in str(network)
    assert_as_eager(wide, network, tolerance=0.01)


def test_one_export_serves_all_weights_of_a_shape(untrained_weights, caplog):
    checkpoint = Checkpoint.load(untrained_weights)
    assert_as_eager(checkpoint)
    caplog.clear()
    with torch.no_grad():
        for tensor in checkpoint.policy.state_dict().values():
            tensor += (0.05 * torch.rand(tensor.shape)).to(tensor.dtype)
    assert_as_eager(checkpoint, cpu.CpuInference(checkpoint), tolerance=1e-3)
    assert_as_eager(replace(checkpoint, heads=HEADS[:1], reward_weights=RewardWeights(imitation=3.0)), tolerance=1e-3)
    assert not caplog.messages


@pytest.mark.parametrize("damage", [lambda data: data[:-30], lambda data: data.replace(b"weights", b"weighty")])
def test_a_damaged_model_is_exported_again(cache, damage):
    cached("a", lambda: b"weights")
    (file,) = cache.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert cached("a", lambda: b"again") == b"again"
    assert cached("a", None) == b"again"


def test_a_cache_that_cannot_be_written_is_done_without(cache):
    cache.write_text("a file in the folder's place")
    assert cached("a", lambda: b"model") == b"model"


def test_the_cache_is_bounded_and_deletes_only_its_own(cache):
    cache.mkdir()
    (cache / "holiday.zip").touch()
    for key in range(KEPT + 3):
        cached(str(key), lambda: b"model")
    assert len(list(cache.iterdir())) == KEPT + 1
    assert (cache / "holiday.zip").exists()


def test_segmenters_on_several_threads_leave_the_precision_of_the_process_as_it_was():
    pair = torch.randn(2, 6, 64, 64).bfloat16()
    with ThreadPoolExecutor(4) as threads:
        products = list(threads.map(bfloat16._unrounded_product, [pair] * 400))
    assert torch.get_float32_matmul_precision() == "highest"
    assert torch.allclose(products[0].double(), pair[0].double() @ pair[1].double().mT, atol=1e-4)
