"""Which scenes a split's name stands for, and where a download keeps them."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import msgspec

from emplan_ros.core.errors import InputError
from emplan_ros.logs.navsim.filters import SceneFilter, Stages, devkit_file, from_environment, read_yaml
from emplan_ros.logs.navsim.follow_ups import FUTURE_FRAMES_V2, read_follow_up, read_private
from emplan_ros.logs.navsim.log import CurrentFrame, Log
from emplan_ros.logs.navsim.maps import INDEX
from emplan_ros.scoring.aggregation import Group

_LISTED = {
    "navtrain": "trainval",
    "navtest": "test",
    "navmini": "mini",
    "warmup_test_e2e": "mini",
    "private_test_e2e": "private_test_e2e",
}
FOLDERS = {**_LISTED, "mini": "mini", "trainval": "trainval", "test": "test"}
PRIVATE = "private_test_hard_two_stage"
TWO_STAGE = ("navhard_two_stage", "warmup_two_stage", PRIVATE)
_FILES_A_PART = 32


class SplitPart(NamedTuple):
    """What one process reads at a time: a log, or some files of the second stage."""

    name: str
    files: tuple[Path, ...]
    second_stage: bool = False


@dataclass(frozen=True)
class Split:
    name: str
    logs: tuple[Path, ...]
    sensors: Path
    maps: Path
    filter: SceneFilter
    follow_ups: tuple[Path, ...] = ()
    follow_up_sensors: Path = Path()
    groups: tuple[Group, ...] = ()

    @property
    def is_two_stage(self) -> bool:
        return self.name in TWO_STAGE

    @property
    def is_test(self) -> bool:
        return self.is_two_stage or FOLDERS[self.name] in ("test", "private_test_e2e")

    @property
    def future_frames(self) -> int:
        """How many labelled frames follow each scene."""
        return 0 if self.name == PRIVATE else self.filter.num_future_frames

    @property
    def tokens(self) -> frozenset[str]:
        """Of both stages. Empty where the split lists none."""
        return frozenset(self.filter.tokens or ()) | self.second_stage_tokens

    @property
    def second_stage_tokens(self) -> frozenset[str]:
        return frozenset((self.is_two_stage and self.filter.reactive_synthetic_initial_tokens) or ())

    def parts(self) -> list[SplitPart]:
        return [SplitPart(log.stem, (log,)) for log in self.logs] + [
            SplitPart(
                f"follow-ups from {self.follow_ups[first].stem}", self.follow_ups[first : first + _FILES_A_PART], True
            )
            for first in range(0, len(self.follow_ups), _FILES_A_PART)
        ]

    def for_worker(self) -> "Split":
        """Without the long lists that `moments` does not need."""
        return replace(self, logs=(), follow_ups=(), groups=())

    def moments(self, part: SplitPart) -> Iterator[CurrentFrame]:
        """The part's scenes. Those of a log come in order of time."""
        history = self.filter.num_history_frames
        wanted = self.second_stage_tokens if part.second_stage else self.filter.tokens
        for path in part.files:
            if self.name == PRIVATE:
                runs = read_private(path, grouped=not part.second_stage)
                found = [CurrentFrame(log, frame, history, part.second_stage) for log in runs for frame in (3, 4)]
            elif part.second_stage:
                log, frame = read_follow_up(path)
                found = [CurrentFrame(log, frame, frame + 1, True)]
            else:
                log = Log(path)
                found = [CurrentFrame(log, frame, history) for frame in self.filter.frames(log)]
            yield from (moment for moment in found if wanted is None or moment.token in wanted)

    def images(self, moment: CurrentFrame) -> list[Path]:
        folder = self.follow_up_sensors if moment.is_follow_up else self.sensors
        return [folder / name for name in moment.log.images(moment.frame)]

    def require_all(self, found: Collection[str]) -> None:
        """Fail unless these tokens are all the scenes that were asked for."""
        for tokens, files in ((self.filter.tokens, self.logs), (self.second_stage_tokens, self.follow_ups)):
            if missing := set(tokens or ()).difference(found):
                raise InputError(
                    f"{files[0].parent} has no whole scene for {listing(missing, 'token')}. "
                    "Check --split, and that the download is complete."
                )
        if not found:
            raise InputError(f"{self.logs[0].parent} has no scene that passes the filter of {self.name}.")


def find_split(root: Path | None, name: str, filter_file: Path | None = None) -> Split:
    """`root` is by default OPENSCENE_DATA_ROOT, and an official split's lists are those in NAVSIM_DEVKIT_ROOT."""
    root = root or from_environment("OPENSCENE_DATA_ROOT")
    if root is None:
        raise InputError("Where is the NAVSIM download? Pass --navsim, or set OPENSCENE_DATA_ROOT.")
    if name not in (*FOLDERS, *TWO_STAGE):
        raise InputError(f"There is no split {name!r}. Choose from {', '.join([*FOLDERS, *TWO_STAGE])}.")
    if name in TWO_STAGE:
        stages = read_yaml(devkit_file(f"common/train_test_split/{name}.yaml", ", v2.2 or later"), Stages)
    else:
        stages = Stages(FOLDERS[name])
    if filter_file is None and name in (*_LISTED, *TWO_STAGE):
        filter_file = devkit_file(f"common/train_test_split/scene_filter/{name}.yaml", ", or pass it as --filter")
    scenes = read_yaml(filter_file, SceneFilter) if filter_file else SceneFilter()

    root, folder = root.absolute(), stages.data_split
    logs = find_logs(root, folder)
    if not logs:
        raise InputError(f"{root} has no logs in navsim_logs/{folder} or {folder}_navsim_logs. Check --navsim.")
    if scenes.log_names is not None and name != PRIVATE:
        if missing := scenes.log_names - {log.stem for log in logs}:
            raise InputError(f"{logs[0].parent} lacks {listing(missing, 'log')}. Download the {folder} logs again.")
        logs = [log for log in logs if log.stem in scenes.log_names]
    if not logs or scenes.tokens == frozenset():
        raise InputError(f"{filter_file} selects no scene: its list of logs or of tokens is empty.")

    places = [*_places(root, folder, "sensor_blobs", "sensor_blobs"), *_private_places(root, folder, "sensor")]
    sensors = next((place for place in places if place.is_dir()), root / "sensor_blobs" / folder)
    split = Split(name, tuple(logs), sensors, find_maps(root), scenes)
    if name in TWO_STAGE:
        split = split if name == PRIVATE else _whole_groups(split, stages.reactive_all_mapping or [])
        return _with_second_stage(split, root)
    return split if scenes.max_scenes is None else _first_scenes(split, scenes.max_scenes)


def find_logs(root: Path, folder: str) -> list[Path]:
    places = [*_places(root, folder, "navsim_logs", "meta_datas"), *_private_places(root, folder, "log")]
    return next((found for place in places if (found := _pickles(place))), [])


def find_maps(root: Path) -> Path:
    maps = next((place for place in [root / "nuplan-maps-v1.0"] if (place / INDEX).is_file()), root / "maps")
    return (from_environment("NUPLAN_MAPS_ROOT") or maps).absolute()


def listing(names: Collection[str], noun: str) -> str:
    """Count them all and name the first few."""
    shown = ", ".join(sorted(names)[:3]) + (", ..." if len(names) > 3 else "")
    return f"{len(names)} {noun}{'' if len(names) == 1 else 's'} ({shown})"


def _pickles(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*.pkl"))


def _places(root: Path, folder: str, kind: str, name_in_archive: str) -> list[Path]:
    """Where the devkit wants files, and where its download scripts leave them."""
    moved = (root / kind / folder, root / f"{folder}_{kind}")
    return [
        *(place / inner for place in moved for inner in (folder, "")),
        root / "openscene-v1.1" / name_in_archive / folder,
    ]


def _private_places(root: Path, folder: str, kind: str) -> list[Path]:
    """The script for the private split has names of its own."""
    return [root / f"{folder}_navsim_{kind}" / inner for inner in (folder, "")]


def _first_scenes(split: Split, most: int) -> Split:
    tokens: list[str] = []
    for count, part in enumerate(split.parts(), 1):
        tokens += [moment.token for moment in split.moments(part)]
        if len(tokens) >= most:
            scenes = msgspec.structs.replace(split.filter, tokens=frozenset(tokens[:most]))
            return replace(split, logs=split.logs[:count], filter=scenes)
    return split


def _with_second_stage(split: Split, root: Path) -> Split:
    folder = root / split.name / ("openscene_meta_datas" if split.name == PRIVATE else "synthetic_scene_pickles")
    if not (files := _pickles(folder)):
        raise InputError(f"{folder} holds no scene of the second stage. Download {split.name}, and check --navsim.")
    return replace(split, follow_ups=tuple(files), follow_up_sensors=folder.with_name("sensor_blobs"))


def _whole_groups(split: Split, groups: list[Group]) -> Split:
    """Those whose logged scenes the filter selects, with all their follow-ups."""
    scenes = msgspec.structs.replace(split.filter, frame_interval=1, num_future_frames=FUTURE_FRAMES_V2)
    listed = scenes.tokens
    if listed is None and scenes.log_names is not None:
        listed = frozenset(token for log in split.logs for token in Log(log).tokens)
    if listed is not None:
        groups = [group for group in groups if group.now in listed or group.before in listed]
    if scenes.max_scenes is not None:
        groups = groups[: math.ceil(scenes.max_scenes / 2)]
    if not groups:
        raise InputError(f"No group of {split.name} is selected. Check its `reactive_all_mapping`, and --filter.")
    first = frozenset(token for group in groups for token in (group.now, group.before))
    second = frozenset(token for group in groups for pair in group.follow_ups for token in pair)
    scenes = msgspec.structs.replace(scenes, tokens=first, reactive_synthetic_initial_tokens=second)
    return replace(split, filter=scenes, groups=tuple(groups))
