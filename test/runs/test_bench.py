import json

import numpy as np
import pytest
import torch

from emplan_ros.core.plan import HEADS
from emplan_ros.core.rig import standard_rig
from emplan_ros.policy.checkpoint import Checkpoint
from emplan_ros.runs.bench import PlainPath, invent_jpegs
from emplan_ros.sensors.strip import StripBuilder


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_it_reports_each_path_and_their_ratio(emplan, tmp_path, device):
    stock = "--stock-compile" if device == "cuda" else "--no-stock-compile"
    assert emplan("bench", "--device", device, "--seconds", 0, stock, "-o", tmp_path) == 0

    summary = json.loads((tmp_path / "summary.json").read_text())
    plain, tuned = (summary["milliseconds"]["frames_to_plan"][path]["median"] for path in ("plain", "tuned"))
    assert summary["frames_to_plan_speedup"] == pytest.approx(plain / tuned, abs=0.01)
    assert summary["candidate_error_m"] < 0.05


def test_the_plain_path_makes_the_same_strip(untrained_weights):
    rig = standard_rig()
    plain = PlainPath(Checkpoint(Checkpoint.load(untrained_weights).policy, rig, HEADS), torch.device("cpu"))
    plain.size, jpegs = (1024, 256), invent_jpegs(rig)
    assert np.abs(plain.stitch(jpegs).astype(int) - StripBuilder(rig, plain.size, rig.cameras)(jpegs)).max() <= 1


def test_it_wants_a_frame_for_each_camera(emplan, tmp_path, capsys):
    (tmp_path / "front.jpg").write_bytes(invent_jpegs(standard_rig())[0])
    assert emplan("bench", "--frame", tmp_path / "front.jpg", "-o", tmp_path) == 2
    assert "3 cameras" in capsys.readouterr().err
