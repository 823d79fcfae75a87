"""Behaviour models and their datasets of format 1 open whole, and answer as they did.

The code of commit 23d6748 wrote format_1/behavior: `emplan prepare sim --behavior --lidar --split val --samples 2`, six
steps of training on the two random base models beside it, and the values in expected.json. Never make them again.
"""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from emplan_ros.behavior.checkpoint import BehaviorCheckpoint
from emplan_ros.dataset import Dataset
from emplan_ros.training.behavior.lessons import percept_of
from test import test_stored_formats as stored

FOLDER = stored.FOLDER / "behavior"
EXPECTED = json.loads((FOLDER / "expected.json").read_bytes())


def test_a_dataset_and_a_model_open_whole():
    dataset, checkpoint = Dataset(FOLDER / "dataset"), BehaviorCheckpoint.load(FOLDER / "weights.safetensors")
    stored.assert_holds(dataset.manifest, EXPECTED["manifest"])
    stored.assert_holds(list(dataset), EXPECTED["samples"])
    adapters = torch.cat([value.flatten() for _, value in sorted(checkpoint.adapters.items())]).numpy()
    stored.assert_holds(replace(checkpoint, adapters=adapters), EXPECTED["checkpoint"])


def test_the_model_gives_the_same_tokens_decisions_and_explanations(monkeypatch):
    pytest.importorskip("transformers")
    from emplan_ros.behavior.advisor import Advisor

    monkeypatch.chdir(FOLDER)  # the file names its base models by relative paths
    advisor, replies = Advisor(BehaviorCheckpoint.load("weights.safetensors"), "cpu"), []
    for sample, tokens in zip(Dataset(FOLDER / "dataset"), EXPECTED["tokens"], strict=True):
        np.testing.assert_allclose(advisor.scene(percept_of(sample))[:, :4], tokens, atol=1e-3)
        for words in ("", "Go left now.", "Stop!"):
            decision = advisor.decide(percept_of(sample), words)
            replies.append([words, decision.path.name, decision.speed.name, advisor.explain()])
    assert replies == EXPECTED["replies"]
