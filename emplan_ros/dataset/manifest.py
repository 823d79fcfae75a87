"""What a dataset is, and how it was made."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import msgspec

from emplan_ros.core.errors import InputError
from emplan_ros.core.files import atomic_path
from emplan_ros.core.rig import Rig
from emplan_ros.core.vehicle import Vehicle

FORMAT_VERSION = 1
MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Manifest:
    kind: Literal["navsim", "bag", "sim"]
    rig: Rig
    strip_size: tuple[int, int]  # width, height
    vehicle: Vehicle
    sources: tuple[str, ...]  # an identity for each log, bag or town; a checkpoint records those that it was trained on
    settings: dict[str, Any] = field(default_factory=dict)  # as JSON, whatever else decides the samples

    # The writer fills in the rest.
    shards: tuple[str, ...] = ()  # the name of the job that makes each
    finished: bool = False
    format_version: int = FORMAT_VERSION

    def save(self, folder: Path) -> None:
        with atomic_path(folder / MANIFEST) as partial:
            partial.write_bytes(msgspec.json.format(self.to_json()) + b"\n")

    def to_json(self) -> bytes:
        return msgspec.json.encode(self, enc_hook=_plain, order="deterministic")

    @classmethod
    def load(cls, folder: Path) -> "Manifest":
        path = folder / MANIFEST
        if not path.is_file():
            raise InputError(f"{folder} is not a dataset: it has no {MANIFEST}. Make one with `emplan prepare`.")
        try:
            version = msgspec.json.decode(path.read_bytes(), type=dict).get("format_version")
            if version != FORMAT_VERSION:
                raise InputError(f"{path} has format {version}; this version reads {FORMAT_VERSION}. Prepare it again.")
            return msgspec.json.decode(path.read_bytes(), type=cls)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise InputError(f"{path} is damaged ({error}). Prepare the dataset again.") from error


def shard_path(folder: Path, index: int) -> Path:
    return folder / "shards" / f"{index:05d}.arrow"


def _plain(value: Any) -> Any:
    """JSON for paths, and for NumPy's numbers and arrays."""
    return str(value) if isinstance(value, Path) else value.tolist()
