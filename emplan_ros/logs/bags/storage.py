"""One file of a bag, in any format, compressed or not."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType

import zstandard

from emplan_ros.core.errors import InputError
from emplan_ros.logs.bags import mcap_file, ros1_file, sqlite_file
from emplan_ros.logs.bags.index import Index, Record

_FORMATS = (mcap_file, sqlite_file, ros1_file)
_PAUSE_NS = 5 * 10**9
_MOST_LATCHED = 2000


@dataclass
class StorageFile:
    path: Path

    @cached_property
    def index(self) -> Index:
        if not self.path.stat().st_size:  # the recorder lost power just after opening it
            return Index({}, 0, 0, cut_off=True)
        with self._open() as (storage, path, whole):
            index: Index = storage.index(path)
            with suppress(*storage.DAMAGE), closing(storage.records(path, index.topics)) as records:
                index = replace(index, start_ns=_true_start(records) or index.start_ns)
            return index if whole else replace(index, cut_off=True)

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        if not self.index.topics.keys().isdisjoint(topics):
            with self._open() as (storage, path, _):
                begun = False
                for topic, arrival_ns, data in storage.records(path, topics):
                    begun = begun or arrival_ns >= self.index.start_ns
                    # CDR starts with a zero byte, so a compressed message is known without the metadata.
                    if data.startswith(zstandard.FRAME_HEADER) and self.index.topics[topic].encoding == "cdr":
                        data = zstandard.ZstdDecompressor().decompressobj().decompress(data)
                    yield topic, arrival_ns if begun else self.index.start_ns, data

    @contextmanager
    def _open(self) -> Iterator[tuple[ModuleType, Path, bool]]:
        """The module that reads the file, the file once decompressed, and whether it decompressed to its end."""
        with ExitStack() as stack:
            path, whole = self.path, True
            if _head(path).startswith(zstandard.FRAME_HEADER):
                path = Path(stack.enter_context(TemporaryDirectory(prefix="emplan-"))) / "decompressed"
                whole = self._decompress(path)
            storage = next((storage for storage in _FORMATS if _head(path).startswith(storage.MAGIC)), None)
            if storage is None:
                raise InputError(f"{self.path}: not an MCAP, sqlite3 or ROS 1 bag file. Name a bag's folder or file.")
            try:
                yield storage, path, whole
            except (*storage.DAMAGE, zstandard.ZstdError) as error:
                cause = str(error).rstrip(".") or type(error).__name__
                raise InputError(f"{self.path}: damaged ({cause}); {storage.CURE}.") from error

    def _decompress(self, target: Path) -> bool:
        decompressor = zstandard.ZstdDecompressor().decompressobj()
        try:
            with self.path.open("rb") as source, target.open("wb") as sink:
                while not decompressor.eof and (block := source.read(1 << 16)):
                    sink.write(decompressor.decompress(block))
        except zstandard.ZstdError as error:
            raise InputError(f"{self.path}: damaged ({error}). Copy it again from the vehicle.") from error
        except OSError as error:
            raise InputError(f"{self.path}: cannot decompress ({error}). Set TMPDIR to a roomier folder.") from error
        return decompressor.eof


def _true_start(records: Iterator[Record]) -> int | None:
    """When messages begin to flow. Converters log latched ones at time 0, and a cut keeps them at their old times."""
    start_ns, last_ns, first_heard = 0, -_PAUSE_NS, dict[str, int]()
    for topic, arrival_ns, _ in islice(records, _MOST_LATCHED):
        if arrival_ns - last_ns >= _PAUSE_NS:
            start_ns, first_heard = arrival_ns, {}
        last_ns = arrival_ns
        if first_heard.setdefault(topic, arrival_ns) < arrival_ns and not topic.endswith("tf_static"):
            return start_ns
    return None


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(16)
