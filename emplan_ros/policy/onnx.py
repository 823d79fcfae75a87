"""The deployed policy as an ONNX model."""

from dataclasses import fields

import msgspec
import onnx
import torch
from torch import Tensor, nn

from emplan_ros.policy.checkpoint import Checkpoint
from emplan_ros.policy.onnx_policy import Description, graph_checksum
from emplan_ros.policy.onnx_trace import trace
from emplan_ros.policy.proposer import OUTPUTS, Proposer
from emplan_ros.policy.segmenter import Segmenter


class _BehindSegmenter(nn.Module):
    """The whole of a policy that sees classes, as one function of camera strips. It segments both each time."""

    def __init__(self, segmenter: Segmenter, proposer: Proposer) -> None:
        super().__init__()
        self.segmenter, self.proposer = segmenter, proposer

    def forward(self, strip: Tensor, status: Tensor, earlier_strip: Tensor, set_speed: Tensor) -> tuple[Tensor, ...]:
        now, earlier = self.segmenter(torch.cat([strip, earlier_strip])).chunk(2)
        return *self.proposer(torch.cat([now, earlier], -1), torch.cat([status, set_speed], 1)), now

    def trace(self) -> onnx.ModelProto:
        strip = self.segmenter.example()
        inputs = {
            "strip": strip,
            "status": torch.zeros(1, 8),
            "earlier_strip": strip.clone(),
            "set_speed": torch.ones(1, 1),
        }
        return trace(self, inputs, [*OUTPUTS, "classes"])


class _WithOptions(nn.Module):
    """A policy that sees colours. Its inputs beyond the strip and the status have zeros as their defaults."""

    def __init__(self, proposer: Proposer) -> None:
        super().__init__()
        self.proposer, config = proposer, proposer.policy.config
        self._inputs = {"strip": proposer.example()[0][..., :3].clone(), "status": torch.zeros(1, 8)}
        if config.motion:
            self._inputs["earlier_strip"] = self._inputs["strip"].clone()
        if config.target_point:
            self._inputs["target_point"] = torch.zeros(1, 2)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        strip, status = (torch.cat([each for each in inputs if each.ndim == ndim], -1) for ndim in (4, 2))
        return (*self.proposer(strip, status),)

    def trace(self) -> onnx.ModelProto:
        model = trace(self, self._inputs, OUTPUTS)
        for name in list(self._inputs)[2:]:
            model.graph.initializer.append(onnx.numpy_helper.from_array(self._inputs[name].numpy(), name))
        return model


def to_onnx(checkpoint: Checkpoint) -> bytes:
    """For any runtime, with all that the checkpoint knows as metadata."""
    proposer, segmenter = Proposer(checkpoint).fold(), checkpoint.policy.segmenter()
    model = (_BehindSegmenter(segmenter, proposer) if segmenter else _WithOptions(proposer)).trace()
    facts = {each.name: getattr(checkpoint, each.name, None) for each in fields(Description)}
    facts |= {"graph_crc32": graph_checksum(model), "sources": [run.source for run in checkpoint.trained_on]}
    onnx.helper.set_model_props(model, {name: msgspec.json.encode(value).decode() for name, value in facts.items()})
    return bytes(model.SerializeToString())
