"""Bags as they come. The storage files are the truth; `metadata.yaml` is only checked against them."""

import os
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml
from rosbags.serde import SerdeError

from emplan_ros.core.errors import InputError
from emplan_ros.logs.bags.index import Record, Topic, merged
from emplan_ros.logs.bags.storage import StorageFile
from emplan_ros.logs.bags.types import typestore

_STORAGE_NAMES = [
    re.compile(rf"(?!\.){name}(\.zstd|\.active)?")
    for name in (
        r"(?P<number>\d+)_(?P<prefix>.*)_\d{4}_\d\d_\d\d-\d\d_\d\d_\d\d\.(?P<format>mcap|db3)",  # rosbag2 since 2026
        r"(?P<prefix>.*?)(?P<date>\d{4}(-\d\d){5})_(?P<number>\d+)\.(?P<format>bag)",  # ROS 1 dates each part
        r"(?P<prefix>.+?)(_(?P<number>\d+))?\.(?P<format>mcap|db3|bag)",
    )
]
_STAMP_END = 12  # in the CDR of a message that starts with a header
_MOST_DAMAGED = 100
_SPLIT_GAP_NS = 5 * 10**9  # numbered files further apart than this are separate recordings


@dataclass
class Bag:
    """One recording, which may be split over several files."""

    path: Path
    files: list[StorageFile]
    _damaged: dict[str, set[int]] = field(default_factory=dict)  # by topic, the messages that would not decode

    @staticmethod
    def open(path: Path) -> "Bag":
        """The one bag at a path: its folder, its `metadata.yaml`, or a bare file."""
        bags = find_bags(path)
        if len(bags) > 1:
            raise InputError(f"{path}: holds {len(bags)} bags. Name one, such as {bags[0].path}.")
        return bags[0]

    @cached_property
    def topics(self) -> dict[str, Topic]:
        """The topics that have messages."""
        return merged(topic for file in self.files for topic in file.index.topics.values())

    @property
    def name(self) -> str:
        return self.path.resolve().name

    @property
    def span_ns(self) -> tuple[int, int]:
        """When the first and the last message arrived."""
        indexes = [file.index for file in self.files if file.index.topics]
        return min(index.start_ns for index in indexes), max(index.end_ns for index in indexes)

    @property
    def notes(self) -> list[str]:
        """How the bag falls short of a complete recording, as far as it has been read."""
        notes = [
            f"{file.path.name} is cut off, and was read up to the cut" for file in self.files if file.index.cut_off
        ]
        listed, promised = _metadata(self.path)
        present = {_plain_name(file.path.name) for file in self.files}
        notes += [f"metadata.yaml lists {name}, which is missing" for name in listed if name not in present]
        count = sum(topic.count for topic in self.topics.values())
        if promised not in (None, count):
            notes.append(f"metadata.yaml counts {promised} messages, and the files hold {count}")
        return notes + [f"{name}: damaged messages were skipped: {len(lost)}" for name, lost in self._damaged.items()]

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        """(topic, time of arrival, CDR bytes) in order of arrival, whatever the topics' types."""
        for name in topics:
            if (topic := self.topics.get(name)) and topic.encoding not in ("cdr", "ros1"):
                raise InputError(f"{self.path}: {name} is encoded as {topic.encoding}. Use a bag that ROS recorded.")
        for file in self.files:
            for name, arrival_ns, data in file.records(topics):
                if file.index.topics[name].encoding != "ros1":
                    yield name, arrival_ns, data
                elif converted := self._convert(typestore().ros1_to_cdr, name, arrival_ns, data):
                    yield name, arrival_ns, bytes(converted)

    def messages(self, topics: Collection[str], changes_of: Collection[str] = ()) -> Iterator[tuple[str, int, Any]]:
        """(topic, time of arrival, message) in order of arrival. ROS 1's messages come as ROS 2's.

        Of the topics `changes_of`, a message that differs from the one before only in its stamp is left out.
        """
        before: dict[str, bytes] = {}
        for name, arrival_ns, data in self.records(topics):
            if name in changes_of:
                if before.get(name) == data[_STAMP_END:]:
                    continue
                before[name] = data[_STAMP_END:]
            if message := self.decode(name, arrival_ns, data):
                yield name, arrival_ns, message

    def decode(self, name: str, arrival_ns: int, data: bytes) -> Any:
        """The message of one of `records`, or None."""
        return self._convert(typestore().deserialize_cdr, name, arrival_ns, data)

    def _convert(self, convert: Callable[[bytes, str], Any], name: str, arrival_ns: int, data: bytes) -> Any:
        """None for a damaged message. A few of those cost only themselves."""
        topic = self.topics[name]
        try:
            return convert(data, topic.type)
        except SerdeError as error:
            lost = self._damaged.setdefault(name, set())
            lost.add(arrival_ns)
            if len(lost) < min(topic.count, _MOST_DAMAGED):
                return None
            cause = f"the messages on {name} are damaged, or are not the standard {topic.type}"
            raise InputError(f"{self.path}: {cause}. Use another topic, or record it again.") from error


def find_bags(path: Path) -> list[Bag]:
    """Every bag at or beneath a path."""
    if not path.exists():
        raise InputError(f"{path}: no such bag. Name a bag's folder, or an .mcap, .db3 or .bag file.")
    if path.name == "metadata.yaml":
        path = path.parent
    bags = _bags_beneath(path) if path.is_dir() else [Bag(path, [StorageFile(path)])]
    if not bags:
        raise InputError(f"{path}: holds no .mcap, .db3 or .bag file. Name a bag's folder or file.")
    return bags


def _bags_beneath(folder: Path) -> list[Bag]:
    entries = sorted(folder.iterdir())
    series: dict[tuple[str, str], dict[tuple[str, int, str], StorageFile]] = {}
    for entry in entries:
        name = next(filter(None, (pattern.fullmatch(entry.name) for pattern in _STORAGE_NAMES)), None)
        if name and entry.is_file():
            place = name.groupdict().get("date", ""), int(name["number"] or -1), entry.name[: name.end("format")]
            # Playing a compressed bag leaves the plain file beside it, which sorts first and is kept.
            series.setdefault((name["prefix"], name["format"]), {}).setdefault(place, StorageFile(entry))
    ordered = [[files[place] for place in sorted(files)] for files in series.values()]
    listed = _metadata(folder)[0]
    own = [file for files in ordered if any(_plain_name(f.path.name) in listed for f in files) for file in files]
    if own:
        return [Bag(folder, own)]
    recordings = [files for numbered_files in ordered for files in _recordings(numbered_files)]
    if len(recordings) == 1 and (listed or len(recordings[0]) > 1):
        bags = [Bag(folder, recordings[0])]
    else:
        bags = [Bag(files[0].path, files) for files in recordings]
    folders = [entry for entry in entries if entry.is_dir() and not entry.name.startswith(".")]
    readable = [entry for entry in folders if os.access(entry, os.R_OK)]  # a disk's lost+found is not
    # A replay's plans.mcap is no recording, and people keep their results beside their bags.
    return bags + [bag for entry in readable if not any(entry.glob(".emplan-replay*")) for bag in _bags_beneath(entry)]


def _recordings(files: list[StorageFile]) -> list[list[StorageFile]]:
    """Numbered files, joined where each starts as the one before it ends."""
    recordings = [files[:1]]
    for file in files[1:]:
        try:
            goes_on = (
                not file.index.topics or abs(file.index.start_ns - recordings[-1][-1].index.end_ns) < _SPLIT_GAP_NS
            )
        except InputError:  # whoever reads the damaged file will say so, and it must not hide the others
            goes_on = False
        if goes_on:
            recordings[-1].append(file)
        else:
            recordings.append([file])
    return recordings


def _metadata(folder: Path) -> tuple[list[str], int | None]:
    """The files and the number of messages that a readable `metadata.yaml` promises."""
    try:
        information = yaml.safe_load((folder / "metadata.yaml").read_bytes())["rosbag2_bagfile_information"]
        return [_plain_name(name) for name in information["relative_file_paths"]], int(information["message_count"])
    except (OSError, yaml.YAMLError, KeyError, TypeError, ValueError):
        return [], None


def _plain_name(name: str) -> str:
    return Path(name).name.removesuffix(".zstd")
