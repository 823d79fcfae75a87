"""The deployed policy as an ONNX model."""

import io
import warnings

import msgspec
import torch

from emplan_ros.policy.checkpoint import Checkpoint
from emplan_ros.policy.proposer import Proposer

INPUTS = ["strip", "status"]
OUTPUTS = ["poses", "scores", "rewards"]


def trace(proposer: Proposer) -> bytes:
    """The model for one observation."""
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # The tracing exporter is several times quicker than the one built on torch.export, and this runs at start-up.
        torch.onnx.export(
            proposer,
            proposer.example(),
            file,  # type: ignore[arg-type]
            input_names=INPUTS,
            output_names=OUTPUTS,
            opset_version=17,
            dynamo=False,
        )
    return file.getvalue()


def to_onnx(checkpoint: Checkpoint) -> bytes:
    """For any runtime, with the trained heads, the rig and the sources of training as metadata."""
    import onnx

    model = onnx.load_from_string(trace(Proposer(checkpoint).fold()))
    facts = {"heads": checkpoint.heads, "rig": checkpoint.rig, "sources": [run.source for run in checkpoint.trained_on]}
    onnx.helper.set_model_props(model, {name: msgspec.json.encode(value).decode() for name, value in facts.items()})
    return bytes(model.SerializeToString())
