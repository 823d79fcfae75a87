"""Any torch module as an ONNX model that old runtimes read too."""

import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import onnx
import torch
from torch import Tensor, nn

# The newest of ONNX Runtime 1.12, which is the last release for Ubuntu 22.04's NumPy.
_OPSET, _IR_VERSION = 17, 8
_NEW_ATTRIBUTES = ("num_outputs", "antialias", "keep_aspect_ratio_policy", "noop_with_empty_axes")


def trace(model: nn.Module, inputs: Mapping[str, Tensor], outputs: Sequence[str]) -> onnx.ModelProto:
    """The model for inputs of these names, shapes and types. This takes seconds."""
    with _quietly():
        program = torch.onnx.export(
            model.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=outputs,
            opset_version=_OPSET + 1,  # the exporter's oldest
            dynamo=True,
            optimize=False,
            verbose=False,
        )
        assert program
        program.optimize()
    exported: onnx.ModelProto = program.model_proto
    _downgrade(exported)
    return exported


def trace_without_weights(model: nn.Module, inputs: Mapping[str, Tensor], outputs: Sequence[str]) -> onnx.ModelProto:
    """For any weights of these shapes. A runtime is given them as external initializers, by their state dict's keys."""
    weights = model.state_dict()
    exported = trace(_WeightsAsInputs(model, len(inputs)), {**inputs, **weights}, outputs)
    graph = exported.graph
    used = {name for node in graph.node for name in node.input}
    for port in graph.input[len(inputs) :]:
        if port.name in used:
            kind, shape = port.type.tensor_type.elem_type, weights[port.name].shape
            stub = graph.initializer.add(name=port.name, data_type=kind, dims=shape)
            stub.data_location = onnx.TensorProto.EXTERNAL
            stub.external_data.add(key="location", value="weights")
    del graph.input[len(inputs) :]
    return exported


class _WeightsAsInputs(nn.Module):
    """Of constants, the exporter would fold some into the graph."""

    def __init__(self, model: nn.Module, inputs: int) -> None:
        super().__init__()
        self._models, self._inputs, self._names = [model], inputs, list(model.state_dict())

    def forward(self, *values: Tensor) -> object:
        weights = dict(zip(self._names, values[self._inputs :], strict=True))
        return torch.func.functional_call(self._models[0], weights, values[: self._inputs])


def _downgrade(model: onnx.ModelProto) -> None:
    """From opset 18. ONNX's own converter knows neither Split nor Resize."""
    graph = model.graph
    constants = {each.name: each for each in graph.initializer}
    for node in graph.node:
        if node.op_type != "ReduceSum":
            for attribute in [each for each in node.attribute if each.name in _NEW_ATTRIBUTES]:
                node.attribute.remove(attribute)
            if node.op_type.startswith("Reduce") and len(node.input) == 2:
                axes = onnx.numpy_helper.to_array(constants[node.input.pop()])
                node.attribute.append(onnx.helper.make_attribute("axes", axes.tolist()))
    for name in constants.keys() - {name for node in graph.node for name in node.input}:
        graph.initializer.remove(constants[name])
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")  # stack traces, with this machine's paths
    del model.opset_import[:]
    model.opset_import.add(version=_OPSET)
    model.ir_version = _IR_VERSION


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter tells of torchvision's operators, and of each constant that it leaves unfolded."""
    levels = {logger: logger.level for logger in map(logging.getLogger, ("torch.onnx", "onnxscript"))}
    try:
        for logger in levels:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*LeafSpec", FutureWarning)  # torch's use of its own class
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
