"""Which scenes a split's name stands for, and where a download keeps them."""

import gzip
import os
import statistics
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
import yaml

from emplan_ros.core.errors import InputError
from emplan_ros.core.settings import require_known, typed, unreadable
from emplan_ros.logs.navsim.log import Log
from emplan_ros.logs.navsim.maps import INDEX

Schema = TypeVar("Schema")

_LISTED = {
    "navtrain": "trainval",
    "navtest": "test",
    "navmini": "mini",
    "warmup_test_e2e": "mini",
    "private_test_e2e": "private_test_e2e",
}
FOLDERS = {**_LISTED, "mini": "mini", "trainval": "trainval", "test": "test"}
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

    def frames(self, log: Log) -> Iterator[int]:
        """The current frame of each scene. A listed token is found wherever in its log it lies."""
        window = self.num_history_frames + self.num_future_frames
        interval = (self.frame_interval or window) if self.tokens is None else 1
        for frame in range(self.num_history_frames - 1, len(log.tokens) - self.num_future_frames, interval):
            if (self.tokens is None or log.tokens[frame] in self.tokens) and (log.route(frame) or not self.has_route):
                yield frame


@dataclass(frozen=True)
class Split:
    name: str
    logs: tuple[Path, ...]
    sensors: Path
    maps: Path
    filter: SceneFilter

    def require_all(self, found: Collection[str]) -> None:
        """Fail unless these tokens are all the scenes that were asked for."""
        if missing := set(self.filter.tokens or ()).difference(found):
            raise InputError(
                f"{self.logs[0].parent} has no whole scene for {listing(missing, 'token')}. "
                "Check --split, and that the download is complete."
            )
        if not found:
            raise InputError(f"{self.logs[0].parent} has no scene that passes the filter of {self.name}.")


def find_split(root: Path | None, name: str, filter_file: Path | None = None) -> Split:
    """`root` is by default OPENSCENE_DATA_ROOT, and an official split's filter that in NAVSIM_DEVKIT_ROOT."""
    root = root or _from_environment("OPENSCENE_DATA_ROOT")
    if root is None:
        raise InputError("Where is the NAVSIM download? Pass --navsim, or set OPENSCENE_DATA_ROOT.")
    if name not in FOLDERS:
        raise InputError(f"There is no split {name!r}. Choose from {', '.join(FOLDERS)}.")
    if filter_file is None and name in _LISTED:
        filter_file = _devkit_file(f"common/train_test_split/scene_filter/{name}.yaml", "pass it as --filter")
    scenes = _read_yaml(filter_file, SceneFilter) if filter_file else SceneFilter()

    root, folder = root.absolute(), FOLDERS[name]
    places = _places(root, folder, "navsim_logs", "meta_datas")
    logs = next((found for place in places if (found := sorted(place.glob("[!.]*.pkl")))), None)
    if logs is None:
        raise InputError(f"{root} has no logs in navsim_logs/{folder} or {folder}_navsim_logs. Check --navsim.")
    if scenes.log_names is not None:
        if missing := scenes.log_names - {log.stem for log in logs}:
            raise InputError(f"{logs[0].parent} lacks {listing(missing, 'log')}. Download the {folder} logs again.")
        logs = [log for log in logs if log.stem in scenes.log_names]
    if not logs or scenes.tokens == frozenset():
        raise InputError(f"{filter_file} selects no scene: its list of logs or of tokens is empty.")
    if scenes.max_scenes is not None:
        logs, scenes = _first_scenes(logs, scenes, scenes.max_scenes)

    sensors = [place for place in _places(root, folder, "sensor_blobs", "sensor_blobs") if place.is_dir()]
    maps = next((place for place in [root / "nuplan-maps-v1.0"] if (place / INDEX).is_file()), root / "maps")
    maps = _from_environment("NUPLAN_MAPS_ROOT") or maps
    return Split(name, tuple(logs), sensors[0] if sensors else root / "sensor_blobs" / folder, maps.absolute(), scenes)


def official_validation_logs() -> frozenset[str]:
    """The logs that the devkit holds out of navtrain."""

    class Lists(msgspec.Struct):
        val_logs: frozenset[str]

    path = _devkit_file("training/default_train_val_test_log_split.yaml", "pass --validation-fraction")
    return _read_yaml(path, Lists).val_logs


def listing(names: Collection[str], noun: str) -> str:
    """Count them all and name the first few."""
    shown = ", ".join(sorted(names)[:3]) + (", ..." if len(names) > 3 else "")
    return f"{len(names)} {noun}{'' if len(names) == 1 else 's'} ({shown})"


def _places(root: Path, folder: str, kind: str, name_in_archive: str) -> list[Path]:
    """Where the devkit wants files, and where its download scripts leave them."""
    moved = (root / kind / folder, root / f"{folder}_{kind}")
    return [
        *(place / inner for place in moved for inner in (folder, "")),
        root / "openscene-v1.1" / name_in_archive / folder,
    ]


def _first_scenes(logs: list[Path], scenes: SceneFilter, most: int) -> tuple[list[Path], SceneFilter]:
    tokens: list[str] = []
    for count, path in enumerate(logs, 1):
        log = Log(path)
        tokens += [log.tokens[frame] for frame in scenes.frames(log)]
        if len(tokens) >= most:
            return logs[:count], msgspec.structs.replace(scenes, tokens=frozenset(tokens[:most]))
    return logs, scenes


def _from_environment(variable: str) -> Path | None:
    return Path(os.environ[variable]) if os.environ.get(variable) else None


def _devkit_file(relative: str, other_way: str) -> Path:
    devkit = _from_environment("NAVSIM_DEVKIT_ROOT")
    if devkit is None or not (devkit / _CONFIG / relative).is_file():
        raise InputError(
            f"This split needs the devkit's list {_CONFIG}/{relative}.\n"
            f"Set NAVSIM_DEVKIT_ROOT to a checkout of the devkit's v1.1 (it need not be installed), or {other_way}."
        )
    return devkit / _CONFIG / relative


def _read_yaml(path: Path, schema: type[Schema]) -> Schema:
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
