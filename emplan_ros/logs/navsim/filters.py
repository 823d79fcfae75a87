"""The devkit's YAML files, which list a split's scenes."""

import gzip
import os
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
import yaml

from emplan_ros.core.errors import InputError
from emplan_ros.core.settings import require_known, typed, unreadable
from emplan_ros.logs.navsim.log import Log
from emplan_ros.scoring.aggregation import Group

Schema = TypeVar("Schema")

_CONFIG = "navsim/planning/script/config"


class SceneFilter(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The devkit's, with its defaults."""

    num_history_frames: Annotated[int, msgspec.Meta(ge=1)] = 4
    num_future_frames: Annotated[int, msgspec.Meta(ge=0)] = 10
    frame_interval: Annotated[int, msgspec.Meta(ge=1)] | None = None
    has_route: bool = True
    max_scenes: Annotated[int, msgspec.Meta(ge=1)] | None = None
    log_names: frozenset[str] | None = None
    tokens: frozenset[str] | None = None
    reactive_synthetic_initial_tokens: frozenset[str] | None = None  # of the second stage

    # The devkit's files hold these too, but its scores do not depend on them.
    include_synthetic_scenes: bool = False
    synthetic_scene_tokens: frozenset[str] | None = None
    non_reactive_synthetic_initial_tokens: frozenset[str] | None = None

    def frames(self, log: Log) -> Iterator[int]:
        """The current frame of each scene. A listed token is found wherever in its log it lies, route or none."""
        window = self.num_history_frames + self.num_future_frames
        interval = (self.frame_interval or window) if self.tokens is None else 1
        for frame in range(self.num_history_frames - 1, len(log.tokens) - self.num_future_frames, interval):
            if (not self.has_route or log.route(frame)) if self.tokens is None else log.tokens[frame] in self.tokens:
                yield frame


class Stages(msgspec.Struct):
    """What the devkit says of a two-stage split, beside its filter."""

    data_split: str  # the folder of its logs
    reactive_all_mapping: list[Group] | None = None


def official_validation_logs() -> frozenset[str]:
    """The logs that the devkit holds out of navtrain."""

    class Lists(msgspec.Struct):
        val_logs: frozenset[str]

    path = devkit_file("training/default_train_val_test_log_split.yaml", ", or pass --validation-fraction")
    return read_yaml(path, Lists).val_logs


def from_environment(variable: str) -> Path | None:
    return Path(os.environ[variable]) if os.environ.get(variable) else None


def devkit_file(relative: str, advice: str) -> Path:
    devkit = from_environment("NAVSIM_DEVKIT_ROOT")
    if devkit is None or not (devkit / _CONFIG / relative).is_file():
        raise InputError(
            f"This split needs the devkit's list {_CONFIG}/{relative}.\n"
            f"Set NAVSIM_DEVKIT_ROOT to a checkout of the devkit (it need not be installed){advice}."
        )
    return devkit / _CONFIG / relative


def read_yaml(path: Path, schema: type[Schema]) -> Schema:
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            document = yaml.load(file, _TextLoader)
    except (yaml.YAMLError, gzip.BadGzipFile, EOFError) as error:
        raise unreadable(str(path), error) from error
    if isinstance(document, dict):
        document = {key: None if value in ("", "~") else value for key, value in document.items() if key[:1] != "_"}
        if schema is SceneFilter:
            require_known(document, msgspec.structs.asdict(SceneFilter()), str(path))
    return typed(document, schema, str(path), "Give a list in the devkit's form.")


class _TextLoader(getattr(yaml, "CBaseLoader", yaml.BaseLoader)):  # type: ignore[misc]
    """Leaves every value as text, so that a token such as 0123456789012345 is not taken for a number."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):  # PyYAML would keep the second list of tokens, and drop the first
            raise yaml.YAMLError(f"found duplicate key {statistics.mode(key.value for key, _ in node.value)}")
        return mapping
