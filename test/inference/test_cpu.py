"""The CPU path against eager torch: through Winograd's convolution, and out of the cache."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from emplan_ros.core.plan import HEADS
from emplan_ros.core.rig import standard_rig
from emplan_ros.inference import cpu, winograd
from emplan_ros.inference.cache import KEPT, cached
from emplan_ros.policy.checkpoint import Checkpoint
from emplan_ros.policy.config import PRESETS
from emplan_ros.policy.model import Policy
from emplan_ros.policy.proposer import Proposer
from emplan_ros.policy.reward import RewardWeights


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EMPLAN_CACHE", str(tmp_path / "mon caché"))
    torch.manual_seed(0)
    return tmp_path / "mon caché"


def assert_as_eager(checkpoint):
    width, height = checkpoint.policy.config.strip_size
    strip, status = torch.randint(0, 256, (1, height, width, 3), dtype=torch.uint8), torch.randn(1, 8)
    outputs = cpu.CpuInference(checkpoint)(strip[0].numpy(), status[0].numpy())
    for ours, eager in zip(outputs, Proposer(checkpoint)(strip, status), strict=True):
        np.testing.assert_allclose(ours, eager[0], atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize("size", [(8, 12), (7, 10), (1, 3)])
def test_winograd_is_the_convolution_at_any_size(size):
    conv, image = torch.nn.Conv2d(5, 3, 3, padding=1), torch.randn(5, *size)
    ours = winograd.Convolution(conv)(image.permute(1, 2, 0))
    torch.testing.assert_close(ours, conv(image).relu().permute(1, 2, 0), atol=1e-4, rtol=0)


def test_a_wide_backbone_gives_the_same_plans_through_winograd():
    config = replace(PRESETS["small"], strip_size=(528, 144), stage_blocks=(2, 1), stage_inner_widths=(128, 48))
    policy = Policy(config)
    with torch.no_grad():  # batch norm gets statistics, without which the picture would hardly reach the output
        for module in policy.modules():
            module.momentum = 1.0
        policy.backbone(torch.randint(0, 256, (1, 144, 528, 3), dtype=torch.uint8))
    checkpoint = Checkpoint(policy, standard_rig(), HEADS)
    assert_as_eager(checkpoint)
    rewritten = Proposer(checkpoint).fold().policy
    winograd.use_winograd(rewritten)
    assert [isinstance(stage, winograd.Stage) for stage in rewritten.backbone.stages] == [True, False]


def test_a_second_start_exports_nothing_and_another_checkpoint_gets_its_own_model(monkeypatch):
    checkpoint = Checkpoint.load("sim")
    cpu.CpuInference(checkpoint)
    with monkeypatch.context() as patch:
        patch.setattr(cpu, "trace", None)
        assert_as_eager(Checkpoint.load("sim"))

    assert_as_eager(replace(checkpoint, heads=HEADS[:1]))
    assert_as_eager(replace(checkpoint, reward_weights=RewardWeights(imitation=3.0)))
    checkpoint.policy.anchors += 1
    assert_as_eager(checkpoint)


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
    for key in "abcdefg":
        cached(key, lambda: b"model")
    assert len(list(cache.iterdir())) == KEPT + 1
    assert (cache / "holiday.zip").exists()
