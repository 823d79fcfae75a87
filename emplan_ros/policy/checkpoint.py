"""A trained policy and all that is needed to run it, as one safetensors file."""

import zlib
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import msgspec
import safetensors.torch
import torch
from torch import Tensor

from emplan_ros.core.errors import InputError
from emplan_ros.core.files import atomic_path
from emplan_ros.core.plan import HEADS
from emplan_ros.core.rig import Rig
from emplan_ros.policy.config import PolicyConfig
from emplan_ros.policy.model import Policy
from emplan_ros.policy.reward import RewardWeights

FORMAT_VERSION = 1
BUNDLED = {"sim": Path(__file__).with_name("sim.safetensors")}


@dataclass(frozen=True)
class TrainingRun:
    """One training run that a checkpoint went through, on one dataset."""

    source: str  # navsim, bag or sim
    logs: tuple[str, ...]  # identities of the logs, bags or towns that were trained on
    samples: int
    steps: int
    recipe: dict[str, Any] = field(default_factory=dict)


@dataclass
class Checkpoint:
    policy: Policy
    rig: Rig
    heads: tuple[str, ...]  # those of HEADS that were trained; selection uses no other
    trained_on: tuple[TrainingRun, ...] = ()  # oldest first
    reward_weights: RewardWeights = field(default_factory=RewardWeights)
    # A candidate whose predicted NC x DAC is below this is unsafe. Focal scores are not probabilities, so it is
    # calibrated on validation data; None where that was not possible.
    unsafe_threshold: float | None = None

    def save(self, path: Path) -> None:
        tensors = {name: tensor.cpu().contiguous() for name, tensor in self.policy.state_dict().items()}
        described = {item.name: getattr(self, item.name) for item in fields(self)} | {"policy": self.policy.config}
        metadata = {name: msgspec.json.encode(value).decode() for name, value in described.items()}
        metadata |= {"emplan_format": str(FORMAT_VERSION), "crc32": _checksum(tensors)}
        with atomic_path(path) as partial:
            partial.write_bytes(safetensors.torch.save(tensors, metadata))

    @classmethod
    def load(cls, weights: str | Path) -> "Checkpoint":
        """Read a file, or the bundled `sim`. The policy comes on the CPU, in evaluation mode."""
        path = BUNDLED.get(str(weights), Path(weights).expanduser())
        metadata, tensors = _read(path)
        try:
            types: dict[str, Any] = {item.name: item.type for item in fields(cls)} | {"policy": PolicyConfig}
            values = {name: msgspec.json.decode(metadata[name], type=kind) for name, kind in types.items()}
            with torch.random.fork_rng(devices=[]):
                values["policy"] = Policy(values["policy"]).eval()
            values["policy"].load_state_dict(tensors)
        except (KeyError, msgspec.DecodeError, RuntimeError) as error:
            cause = " ".join(str(error).split())[:200]
            raise InputError(f"{path} is damaged: its description does not fit ({cause}). Copy it again.") from error
        if not values["heads"] or not set(values["heads"]) <= set(HEADS):
            raise InputError(f"{path} names the trained heads {values['heads']}; it needs some of {HEADS}.")
        return cls(**values)


def _read(path: Path) -> tuple[dict[str, str], dict[str, Tensor]]:
    cure = "Give the weights.safetensors that `emplan train` wrote"
    if not path.is_file():
        raise InputError(f"{path}: {'this is a folder' if path.is_dir() else 'no such file'}. {cure}.")
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata, tensors = file.metadata() or {}, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is damaged or is not a safetensors file ({error}). {cure}.") from error
    if "emplan_format" not in metadata:
        raise InputError(f"{path} is not an EMPlan checkpoint. {cure}.")
    if metadata["emplan_format"] != str(FORMAT_VERSION):
        raise InputError(
            f"{path} has format {metadata['emplan_format']}; this release reads {FORMAT_VERSION}. Upgrade emplan_ros."
        )
    if metadata.get("crc32") != _checksum(tensors):
        raise InputError(f"{path} is damaged: its weights do not match their checksum. Copy it again.")
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise InputError(f"{path} holds weights that are not finite. Train again, with a lower learning rate.")
    return metadata, tensors


def _checksum(tensors: dict[str, Tensor]) -> str:
    """Safetensors checks only its header, and a flipped bit in the weights would give wrong plans in silence."""
    checksum = 0
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, checksum)
    return f"{checksum:08x}"
