"""Trained weights and their description as one safetensors file, with a format version and a checksum."""

import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import safetensors.torch
import torch
from torch import Tensor

from emplan_ros.core.errors import InputError
from emplan_ros.core.files import atomic_path


@dataclass(frozen=True)
class Format:
    key: str  # in the metadata, whose value is the version
    version: int
    name: str

    def write(self, path: Path, tensors: Mapping[str, Tensor], description: Mapping[str, Any]) -> None:
        """Each value of the description is stored as JSON."""
        stored = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
        metadata = {name: msgspec.json.encode(value).decode() for name, value in description.items()}
        metadata |= {self.key: str(self.version), "crc32": _checksum(stored)}
        with atomic_path(path) as partial:
            partial.write_bytes(safetensors.torch.save(stored, metadata))

    def holds(self, path: Path) -> bool:
        """Whether the file says that it has this format. `read` names what is wrong with one that does not."""
        with suppress(OSError, safetensors.SafetensorError), safetensors.safe_open(path, "pt") as file:
            return self.key in (file.metadata() or {})
        return False

    def read(self, path: Path) -> tuple[dict[str, str], dict[str, Tensor]]:
        cure = "Give the weights.safetensors that `emplan train` wrote"
        if not path.is_file():
            raise InputError(f"{path}: {'this is a folder' if path.is_dir() else 'no such file'}. {cure}.")
        try:
            with safetensors.safe_open(path, "pt") as file:
                metadata, tensors = file.metadata() or {}, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        except safetensors.SafetensorError as error:
            raise InputError(f"{path} is damaged or is not a safetensors file ({error}). {cure}.") from error
        if self.key not in metadata:
            other = next((f", but {each.name}" for each in (POLICY, BEHAVIOR) if each.key in metadata), "")
            raise InputError(f"{path} is not {self.name}{other}. {cure}.")
        if metadata[self.key] != str(self.version):
            raise InputError(
                f"{path} has format {metadata[self.key]}; this release reads {self.version}. Upgrade emplan_ros."
            )
        if metadata.get("crc32") != _checksum(tensors):
            raise InputError(f"{path} is damaged: its weights do not match their checksum. Copy it again.")
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise InputError(f"{path} holds weights that are not finite. Train again, with a lower learning rate.")
        return metadata, tensors


POLICY = Format("emplan_format", 1, "an EMPlan checkpoint")
BEHAVIOR = Format("emplan_behavior_format", 1, "a behaviour model")
SEGMENTER = Format("emplan_segmenter_format", 1, "a segmenter's head")


def misfit(path: Path, error: Exception) -> InputError:
    cause = " ".join(str(error).split())[:200]
    return InputError(f"{path} is damaged: its description does not fit ({cause}). Copy it again.")


def _checksum(tensors: Mapping[str, Tensor]) -> str:
    """Safetensors checks only its header, and a flipped bit in the weights would give wrong plans in silence."""
    checksum = 0
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, checksum)
    return f"{checksum:08x}"
