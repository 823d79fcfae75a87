import ast
import runpy
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch
import yaml

from emplan_ros.core.rig import transfuser_rig
from emplan_ros.logs.navsim.log import CAMERAS, Log
from emplan_ros.policy.checkpoint import Checkpoint
from emplan_ros.policy.config import PRESETS
from emplan_ros.policy.proposer import Proposer
from emplan_ros.sensors.strip import StripBuilder
from test.navsim import devkit
from test.navsim.download import download, logs

FOLDER = Path(__file__).parents[2] / "devkit"
IMAGES = [cv2.resize(small, (1920, 1080)) for small in np.random.default_rng(0).integers(0, 256, (3, 90, 160, 3), "u1")]


def our_strip(size):
    cameras = Log(logs(download())[0]).cameras(3)
    return StripBuilder(transfuser_rig(*cameras), size, cameras)(IMAGES)


def test_it_is_python_3_9_and_needs_nothing_of_ours():
    tree = ast.parse((FOLDER / "emplan_agent.py").read_text(), feature_version=(3, 9))
    assert "emplan_ros" not in "".join(ast.unparse(node) for node in tree.body[1:])


# A small strip is box-filtered, which a JPEG decoder, three halvings and one reduction each round in their own way.
@pytest.mark.parametrize(("preset", "levels"), [("paper", 0), ("small", 2)])
def test_it_sees_the_strip_that_the_policy_was_trained_on(monkeypatch, preset, levels):
    devkit.install(monkeypatch)
    size = PRESETS[preset].strip_size
    strip = runpy.run_path(str(FOLDER / "emplan_agent.py"))["stitch"](IMAGES, *size)
    assert np.abs(strip.astype(int) - our_strip(size)).max() <= levels


def test_it_plans_as_the_policy_does_in_both_devkits(monkeypatch, emplan, untrained_weights, tmp_path):
    assert emplan("export", "--weights", untrained_weights, "-o", tmp_path / "policy.onnx") == 0
    checkpoint, status = Checkpoint.load(untrained_weights), np.float32([1, 0, 0, 0, 6, 0.1, -1, 0.2])
    with torch.no_grad():
        strip = torch.from_numpy(our_strip(checkpoint.policy.config.strip_size))
        poses, _, rewards = Proposer(checkpoint)(strip[None], torch.from_numpy(status)[None])
    cameras = {name.lower(): SimpleNamespace(image=image) for name, image in zip(CAMERAS, IMAGES, strict=True)}
    ego = SimpleNamespace(driving_command=status[:4], ego_velocity=status[4:6], ego_acceleration=status[6:])
    given = SimpleNamespace(ego_statuses=[None] * 3 + [ego], cameras=[None] * 3 + [SimpleNamespace(**cameras)])
    config = yaml.safe_load((FOLDER / "agent/emplan.yaml").read_text())
    module, name = config["_target_"].split(".")
    for base in (devkit.AgentV1, devkit.AgentV2):
        devkit.install(monkeypatch, base)
        agent = runpy.run_path(str(FOLDER / f"{module}.py"))[name](str(tmp_path / "policy.onnx"), config["threads"])
        agent.initialize()
        assert agent.requires_scene is False
        assert {name for name, frames in vars(agent.get_sensor_config()).items() if frames == [3]} == set(cameras)
        np.testing.assert_allclose(agent.compute_trajectory(given).poses, poses[0, rewards.argmax()], atol=0.02)
