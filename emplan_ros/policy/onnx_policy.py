"""A policy in an ONNX file, ours or anyone's: what the file says of itself. docs/onnx.md gives the contract."""

import math
import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeAlias

import msgspec
import numpy as np

from emplan_ros.core.errors import InputError
from emplan_ros.core.plan import HEADS
from emplan_ros.core.rig import Rig, standard_rig
from emplan_ros.policy.checkpoint import Checkpoint, TrainingRun
from emplan_ros.policy.config import PRESETS
from emplan_ros.policy.fitness import Fitness
from emplan_ros.policy.reward import RewardWeights

if TYPE_CHECKING:
    import onnx

MANUAL = "docs/onnx.md gives the contract"
_NAVSIM_NAMES = {"camera_feature": "strip", "status_feature": "status", "trajectory": "poses"}
_STRIPS, _VECTORS = ("strip", "earlier_strip"), {"status": 8, "set_speed": 1, "target_point": 2}
_OUTPUTS = ("poses", "scores", "rewards", "classes")
_MAX_SIDE = 4096


class Port(NamedTuple):
    """An input or an output."""

    name: str  # in the file
    dtype: np.dtype[Any]
    shape: tuple[int, ...]  # 0 where it is left open

    @property
    def channels_first(self) -> bool:
        return self.shape[1] == 3

    def __str__(self) -> str:
        return f"`{self.name}` is {self.dtype} {[size or '?' for size in self.shape]}"


@dataclass(frozen=True)
class Description:
    """The file's metadata, each a JSON text under its own key. All are optional, and mean what a Checkpoint's do."""

    rig: Rig = field(default_factory=standard_rig)
    heads: tuple[str, ...] = HEADS
    trained_on: tuple[TrainingRun, ...] = ()
    reward_weights: RewardWeights = field(default_factory=RewardWeights)
    unsafe_threshold: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None
    top_speed_mps: Annotated[float, msgspec.Meta(gt=0)] = math.inf
    sees_lights: bool = True
    caveat: str | None = None
    fitness: Fitness | None = None
    graph_crc32: int | None = None  # of the graph that `fitness` is about


@dataclass(frozen=True)
class OnnxPolicy(Description):
    """Stands where a Checkpoint does, wherever weights only plan."""

    path: Path = Path()
    inputs: Mapping[str, Port] = field(default_factory=dict)  # by our names for them
    outputs: Mapping[str, Port] = field(default_factory=dict)

    @property
    def strip_size(self) -> tuple[int, int]:
        port = self.inputs["strip"]
        height, width = port.shape[2:] if port.channels_first else port.shape[1:3]
        return (width, height) if width and height else PRESETS["paper"].strip_size

    @staticmethod
    def load(path: Path) -> "OnnxPolicy":
        import onnx
        from google.protobuf.message import DecodeError

        if not path.is_file():
            raise InputError(f"{path}: no such file. Give an ONNX model, as `emplan export` writes one.")
        try:
            model = onnx.load(path, load_external_data=False)
        except DecodeError as error:
            raise InputError(f"{path} is damaged, or is no ONNX model ({error}). Copy or export it again.") from None
        constants = {each.name for each in model.graph.initializer} - {*_STRIPS, *_VECTORS}  # those are defaults
        inputs = _ports([each for each in model.graph.input if each.name not in constants])
        outputs = {name: port for name, port in _ports(model.graph.output).items() if name in _OUTPUTS}
        if objection := _objection(inputs, outputs):
            raise InputError(f"{path}: {objection}. {MANUAL}.")
        facts = _facts(path, {each.key: each.value for each in model.metadata_props})
        if facts.get("fitness") and facts.get("graph_crc32") != graph_checksum(model):
            facts["fitness"] = None  # a model that was quantised or edited since is not the one that was tested
        if "scores" not in outputs or len(outputs["scores"].shape) == 2:
            facts["heads"], facts["unsafe_threshold"] = (), None
        return OnnxPolicy(**facts, path=path, inputs=inputs, outputs=outputs)


PlanningWeights: TypeAlias = Checkpoint | OnnxPolicy


def load_weights(weights: str | Path) -> PlanningWeights:
    """A checkpoint, bundled weights by their name, or a file whose name ends in .onnx."""
    path = Path(weights).expanduser()
    return OnnxPolicy.load(path) if path.suffix.lower() == ".onnx" else Checkpoint.load(weights)


def graph_checksum(model: "onnx.ModelProto") -> int:
    return zlib.crc32(model.graph.SerializeToString(deterministic=True))


def _ports(values: Any) -> dict[str, Port]:
    from onnx.helper import tensor_dtype_to_np_dtype

    tensors = [(each.name, each.type.tensor_type) for each in values if each.type.tensor_type.elem_type]
    return {
        _NAVSIM_NAMES.get(name, name): Port(
            name, tensor_dtype_to_np_dtype(tensor.elem_type), tuple(max(size.dim_value, 0) for size in tensor.shape.dim)
        )
        for name, tensor in tensors
    }


def _objection(inputs: Mapping[str, Port], outputs: Mapping[str, Port]) -> str | None:
    if unknown := sorted(inputs.keys() - {*_STRIPS, *_VECTORS}):
        return f"it wants an input `{unknown[0]}`, and only {', '.join([*_STRIPS, *_VECTORS])} can be given"
    if "strip" not in inputs or "poses" not in outputs:
        return "it needs an input named `strip`, and an output named `poses`"
    for name, port in inputs.items():
        shape, real = port.shape, port.dtype.kind == "f"
        if name in _VECTORS and not (
            real and len(shape) in (1, 2) and math.prod(filter(None, shape)) == _VECTORS[name]
        ):
            return f"{port}, and must be float32 [1, {_VECTORS[name]}]"
        picture = len(shape) == 4 and shape[0] <= 1 and 3 in (shape[1], shape[3]) and max(shape) <= _MAX_SIDE
        if name in _STRIPS and not (picture and (real or port.dtype == np.uint8)):
            return f"{port}, and must be uint8 [1, height, width, 3] or float32 [1, 3, height, width]"
    return None


def _facts(path: Path, metadata: Mapping[str, str]) -> dict[str, Any]:
    facts: dict[str, Any] = {}
    for known in fields(Description):
        if known.name in metadata:
            try:
                facts[known.name] = msgspec.json.decode(metadata[known.name], type=known.type)
            except msgspec.DecodeError as error:
                raise InputError(f"{path}: its metadata `{known.name}` does not fit ({error}). {MANUAL}.") from None
    if "sources" in metadata and "trained_on" not in facts:  # an export of release 0.1
        facts["trained_on"] = tuple(TrainingRun(each, (), 0, 0) for each in re.findall(r"\w+", metadata["sources"]))
    if not set(facts.get("heads", ())) <= set(HEADS):
        raise InputError(f"{path}: its metadata `heads` must be some of {', '.join(HEADS)}. {MANUAL}.")
    return facts
