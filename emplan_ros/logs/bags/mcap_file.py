"""One MCAP file: through its index, or from its start up to the cut where it has none."""

import struct
from collections import Counter
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from heapq import heappop, heappush
from pathlib import Path
from typing import BinaryIO, TypeAlias

from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.reader import NonSeekingReader, SeekingReader
from mcap.records import Channel, Chunk, ChunkIndex, Message, Schema
from mcap.stream_reader import get_chunk_data_stream
from mcap.summary import Summary
from zstandard import ZstdError

from emplan_ros.logs.bags.ahead import read_ahead
from emplan_ros.logs.bags.index import Index, Record, Topic, merged

MAGIC = b"\x89MCAP0\r\n"
DAMAGE = (McapError, ZstdError, struct.error, ValueError, KeyError, RuntimeError, OverflowError, MemoryError)
CURE = "`mcap recover` saves what is left"
_RECORD = struct.Struct("<BQ")  # opcode, size
_MESSAGE = struct.Struct("<HIQQ")  # channel, sequence, time of arrival, time of publication
_CHUNK = struct.Struct("<QQQI")  # first and last time, size, checksum
_INDEX = struct.Struct("<HI")  # channel, size
_Found: TypeAlias = tuple[int, int, int, bytes]  # a message's place in its chunk, channel, time of arrival and data


def index(path: Path) -> Index:
    with path.open("rb") as file:
        summary = _summary(path)
        if summary and (statistics := summary.statistics):
            counts = statistics.channel_message_counts
            listed = [
                _topic(summary.schemas.get(c.schema_id), c, counts.get(c.id, 0)) for c in summary.channels.values()
            ]
            return Index(merged(listed), statistics.message_start_time, statistics.message_end_time)
        found: Counter[Topic] = Counter()
        start_ns = end_ns = 0
        for schema, channel, message in _scan(file, None):
            start_ns, end_ns = start_ns if found else message.log_time, message.log_time
            found[_topic(schema, channel, 0)] += 1
        topics = merged(Topic(topic.name, topic.type, topic.encoding, count) for topic, count in found.items())
        return Index(topics, start_ns, end_ns, _cut_off(file))


def records(path: Path, topics: Collection[str]) -> Iterator[Record]:
    with path.open("rb") as file:
        if summary := _summary(path):
            yield from _by_index(file, summary, topics)
        else:
            yield from ((channel.topic, message.log_time, message.data) for _, channel, message in _scan(file, topics))


def _by_index(file: BinaryIO, summary: Summary, topics: Collection[str]) -> Iterator[Record]:
    """The library's own reader builds every message of a chunk, wanted or not, and reads on the caller's thread."""
    names = {channel.id: channel.topic for channel in summary.channels.values() if channel.topic in topics}
    wanted = [c for c in summary.chunk_indexes if not c.message_index_offsets or names.keys() & c.message_index_offsets]
    wanted.sort(key=lambda chunk: (chunk.message_start_time, chunk.chunk_start_offset))

    def load(chunk: ChunkIndex) -> list[tuple[int, int, int, Record]]:
        read = _picked if _can_pick(file, chunk) else _whole
        return [
            (arrival_ns, chunk.chunk_start_offset, place, (names[channel], arrival_ns, data))
            for place, channel, arrival_ns, data in read(file, chunk, names)
        ]

    waiting: list[tuple[int, int, int, Record]] = []  # chunks may overlap in time
    with ThreadPoolExecutor(1) as loader:
        for chunk, loading in read_ahead((chunk, loader.submit(load, chunk)) for chunk in wanted):
            while waiting and waiting[0][0] < chunk.message_start_time:
                yield heappop(waiting)[-1]
            for entry in loading.result():
                heappush(waiting, entry)
    yield from (entry[-1] for entry in sorted(waiting))


def _whole(file: BinaryIO, chunk: ChunkIndex, channels: Collection[int]) -> Iterator[_Found]:
    file.seek(chunk.chunk_start_offset + _RECORD.size)
    stream, size = get_chunk_data_stream(Chunk.read(ReadDataStream(file)), validate_crc=True)
    records, end = stream.read(size), 0
    while end < len(records):
        opcode, size = _RECORD.unpack_from(records, end)
        begin, end = end + _RECORD.size, end + _RECORD.size + size
        if opcode == Opcode.MESSAGE:
            channel, _, arrival_ns, _ = _MESSAGE.unpack_from(records, begin)
            if channel in channels:
                yield begin, channel, arrival_ns, records[begin + _MESSAGE.size : end]


def _can_pick(file: BinaryIO, chunk: ChunkIndex) -> bool:
    """Whether a chunk is as `ros2 bag record` writes it by default: indexed, with no compression and no checksum."""
    if chunk.compression or not chunk.message_index_offsets:
        return False
    file.seek(chunk.chunk_start_offset + _RECORD.size)
    return not _CHUNK.unpack(file.read(_CHUNK.size))[-1]


def _picked(file: BinaryIO, chunk: ChunkIndex, channels: Collection[int]) -> Iterator[_Found]:
    """Only the wanted messages are read from the disk: of a pass for the odometry, a thousandth of the file."""
    places = []
    for channel in chunk.message_index_offsets.keys() & channels:
        file.seek(chunk.message_index_offsets[channel] + _RECORD.size)
        _, size = _INDEX.unpack(file.read(_INDEX.size))
        places += [place for _, place in struct.iter_unpack("<QQ", file.read(min(size, chunk.message_index_length)))]
    first = chunk.chunk_start_offset + chunk.chunk_length - chunk.compressed_size
    for place in sorted(places):
        file.seek(first + place)
        opcode, size = _RECORD.unpack(file.read(_RECORD.size))
        channel, _, arrival_ns, _ = _MESSAGE.unpack(file.read(_MESSAGE.size))
        if opcode != Opcode.MESSAGE or channel not in channels or not _MESSAGE.size <= size <= chunk.compressed_size:
            raise ValueError("a chunk does not match its index")
        yield place, channel, arrival_ns, file.read(size - _MESSAGE.size)


def _cut_off(file: BinaryIO) -> bool:
    size = file.seek(0, 2)
    file.seek(max(size - len(MAGIC), 1))
    return file.read() != MAGIC


def _summary(path: Path) -> Summary | None:
    """The summary, if it is complete enough to read by."""
    status = path.stat()
    return _read_summary(path, status.st_size, status.st_ctime_ns)


@lru_cache(maxsize=1)
def _read_summary(path: Path, *version: int) -> Summary | None:
    """A replay makes eight passes over a file, and the summary has an entry for each chunk."""
    with path.open("rb") as file:
        if _cut_off(file):
            return None
        file.seek(0)
        summary = SeekingReader(file).get_summary()
    complete = summary and summary.chunk_indexes and summary.statistics and summary.statistics.channel_message_counts
    return summary if complete else None


def _scan(file: BinaryIO, topics: Collection[str] | None) -> Iterator[tuple[Schema | None, Channel, Message]]:
    with suppress(*(DAMAGE if _cut_off(file) else ())):
        file.seek(0)
        reader = NonSeekingReader(_WholeReads(file), validate_crcs=True)  # type: ignore[arg-type]
        yield from reader.iter_messages(topics, log_time_order=False)


class _WholeReads:
    """The library would pass the first half of a cut-off message for a whole one."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def read(self, size: int) -> bytes:
        data = self._file.read(size)
        return data if len(data) == size else b""


def _topic(schema: Schema | None, channel: Channel, count: int) -> Topic:
    name = schema.name if schema else ""
    if channel.message_encoding == "ros1":
        name = name.replace("/", "/msg/")
    return Topic(channel.topic, name, channel.message_encoding, count)
