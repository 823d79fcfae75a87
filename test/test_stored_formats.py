"""Datasets and checkpoints of format 1 open whole.

The code of commit 1f9cdab wrote format_1/dataset (`emplan prepare sim --split val --samples 3`), and gave the values
in format_1/expected.json for it and for checkpoint.safetensors. Never make any of them again with later code.
"""

import json
import zlib
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np
import pytest
import torch

from emplan_ros.dataset import Dataset
from emplan_ros.policy.checkpoint import Checkpoint

FOLDER = Path(__file__).parent / "format_1"


def leaves(value, path=""):
    """Every value within, by its path. An array is given by its type, its shape and a checksum."""
    if is_dataclass(value):
        parts = {field.name: getattr(value, field.name) for field in fields(value)}
    elif isinstance(value, torch.nn.Module):
        tensors = [tensor.numpy().ravel() for _, tensor in sorted(value.state_dict().items())]
        parts = {"config": value.config, "tensors": np.concatenate(tensors)}
    elif isinstance(value, list | tuple) and any(is_dataclass(item) or isinstance(item, np.ndarray) for item in value):
        parts = dict(enumerate(value))
    elif isinstance(value, np.ndarray):
        return {path: f"{value.dtype} {list(value.shape)} {zlib.crc32(value.tobytes()):08x}"}
    else:
        return {path: json.loads(json.dumps(value))}
    return {key: leaf for name, item in parts.items() for key, leaf in leaves(item, f"{path}/{name}").items()}


def outputs(checkpoint, dataset):
    """For each sample, the end and the logits of every 32nd candidate."""
    strips, statuses = (torch.tensor(np.stack([getattr(s, name) for s in dataset])) for name in ("strip", "status"))
    with torch.no_grad():
        output = checkpoint.policy(strips, statuses)
    return torch.cat([output.poses[:, ::32, -1], output.logits[:, ::32]], -1).numpy()


@pytest.fixture(scope="module")
def expected():
    return json.loads((FOLDER / "expected.json").read_bytes())


def assert_holds(value, stored):
    found = leaves(value)  # later versions may add fields
    assert {key: found.get(key, "missing") for key in stored} == stored


def test_a_dataset_opens_whole(expected):
    dataset = Dataset(FOLDER / "dataset", "val")
    assert len(dataset) == 3
    assert_holds(dataset.manifest, expected["manifest"])
    assert_holds(list(dataset), expected["samples"])


def test_a_checkpoint_opens_whole_and_gives_the_same_outputs(expected):
    checkpoint = Checkpoint.load(FOLDER / "checkpoint.safetensors")
    assert_holds(checkpoint, expected["checkpoint"])
    np.testing.assert_allclose(outputs(checkpoint, Dataset(FOLDER / "dataset")), expected["outputs"], atol=2e-3)
