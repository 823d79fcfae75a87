import json

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from emplan_ros.policy.checkpoint import Checkpoint
from emplan_ros.policy.reward import log_scores, reward


@pytest.fixture(scope="module")
def path(emplan, untrained_weights, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "m.onnx"
    assert emplan("export", "--weights", untrained_weights, "-o", path) == 0
    return path


def test_the_exported_model_gives_the_same_plan(untrained_weights, path):
    checkpoint = Checkpoint.load(untrained_weights)
    strip, status = torch.randint(0, 256, (1, 96, 384, 3), dtype=torch.uint8), torch.randn(1, 8)
    with torch.no_grad():
        expected = checkpoint.policy(strip, status)

    model = onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    assert (model.ir_version, model.opset_import[0].version) == (8, 17)  # what Humble's ONNX Runtime reads
    assert b".py" not in model.graph.node[0].SerializeToString()
    session = onnxruntime.InferenceSession(str(path))
    poses, rewards = session.run(["poses", "rewards"], {"strip": strip.numpy(), "status": status.numpy()})
    np.testing.assert_allclose(poses, expected.poses, atol=1e-4)
    np.testing.assert_allclose(rewards, reward(log_scores(expected.logits), checkpoint.reward_weights), atol=1e-5)
    assert json.loads(session.get_modelmeta().custom_metadata_map["heads"]) == list(checkpoint.heads)


def test_an_export_replaces_only_an_export(emplan, untrained_weights, path, tmp_path, monkeypatch):
    model = path.read_bytes()
    monkeypatch.setattr("emplan_ros.policy.onnx.to_onnx", lambda _: model)
    command = "export", "--weights", untrained_weights, "-o", (path := tmp_path / "m.onnx")
    assert emplan(*command) == emplan(*command) == 0
    quantised, foreign = onnx.load(path), onnx.load(path)
    quantised.producer_name = "onnx.quantize"
    del foreign.metadata_props[:]
    for content in (b"my notes", b"", quantised.SerializeToString(), foreign.SerializeToString()):
        path.write_bytes(content)
        assert emplan(*command) == 2 and path.read_bytes() == content
