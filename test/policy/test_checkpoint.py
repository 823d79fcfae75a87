from dataclasses import replace

import pytest
import safetensors.torch
import torch

from emplan_ros.core.errors import InputError
from emplan_ros.policy import checkpoint as module
from emplan_ros.policy.checkpoint import Checkpoint, TrainingRun
from emplan_ros.policy.reward import RewardWeights


def test_everything_survives_the_file(untrained_weights, tmp_path):
    saved = replace(
        Checkpoint.load(untrained_weights),
        heads=("imitation", "nc"),
        trained_on=(TrainingRun("bag", ("allée 1",), 20, 5, {"lr": 0.1}),),
        reward_weights=RewardWeights(nc=2.0),
        unsafe_threshold=0.25,
    )
    saved.policy.anchors += 1
    saved.save(tmp_path / "mes poids.safetensors")

    loaded = Checkpoint.load(tmp_path / "mes poids.safetensors")

    assert replace(loaded, policy=None) == replace(saved, policy=None)
    assert loaded.policy.config == saved.policy.config
    torch.testing.assert_close(loaded.policy.state_dict(), saved.policy.state_dict(), rtol=0, atol=0)
    assert untrained_weights.stat().st_size < 12e6


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "damaged"),
        (lambda data: data[: len(data) // 2], "damaged"),
        (lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:], "checksum"),
        (lambda data: data.replace(b'"rig"', b'"rug"'), "description does not fit"),
        (lambda data: safetensors.torch.save({"weight": torch.zeros(1)}), "not an EMPlan checkpoint"),
    ],
)
def test_a_damaged_file_is_named_in_one_line(untrained_weights, tmp_path, damage, message):
    (tmp_path / "w.safetensors").write_bytes(damage(untrained_weights.read_bytes()))
    with pytest.raises(InputError, match=rf"w\.safetensors.*{message}") as raised:
        Checkpoint.load(tmp_path / "w.safetensors")
    assert "\n" not in str(raised.value)


def test_a_missing_file_ends_the_command_with_status_2(emplan, tmp_path, capsys):
    assert emplan("export", "--weights", tmp_path / "none.safetensors", "-o", tmp_path / "m.onnx") == 2
    assert "none.safetensors: no such file" in capsys.readouterr().err


def test_a_later_format_asks_for_an_upgrade(untrained_weights, tmp_path, monkeypatch):
    checkpoint = Checkpoint.load(untrained_weights)
    with monkeypatch.context() as later:
        later.setattr(module, "POLICY", replace(module.POLICY, version=99))
        checkpoint.save(tmp_path / "w.safetensors")
    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        Checkpoint.load(tmp_path / "w.safetensors")
