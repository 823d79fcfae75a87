import json

import pytest
import torch

from emplan_ros.behavior.checkpoint import BehaviorCheckpoint


@pytest.fixture
def fickle(tiny_behavior, tmp_path_factory):
    """Random adapters: two steps of training give one answer to everything."""
    checkpoint, path = BehaviorCheckpoint.load(tiny_behavior), tmp_path_factory.mktemp("fickle") / "w.safetensors"
    torch.manual_seed(0)
    checkpoint.adapters = {name: 0.1 * torch.randn_like(value) for name, value in checkpoint.adapters.items()}
    checkpoint.save(path)
    return path


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("recorded", [False, True])
def test_generate_answers_as_the_advisor_does(emplan, fickle, sim_lessons, tmp_path, device, recorded):
    options = ["--device", device, "--seconds", 0, *["--dataset", sim_lessons["val"]] * recorded]
    assert emplan("bench", "--behavior", fickle, "-o", tmp_path, *options) == 0

    summary = json.loads((tmp_path / "summary.json").read_text())
    plain, tuned = (summary["milliseconds"]["decision"][path]["median"] for path in ("plain", "tuned"))
    assert summary["decision_speedup"] == pytest.approx(plain / tuned, abs=0.01)
    assert summary["questions"] - summary["answered_alike"] <= (0 if device == "cpu" else 4)  # bfloat16 breaks ties
    assert summary["distinct_answers"] > 1


def test_the_planners_options_are_refused(emplan, tmp_path, capsys):
    assert emplan("bench", "--behavior", "sim", "--weights", "sim", "-o", tmp_path) == 2
    assert "Leave out --weights" in capsys.readouterr().err
