"""One MCAP file: through its index, or from its start up to the cut where it has none."""

import struct
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from mcap.exceptions import McapError
from mcap.reader import NonSeekingReader, SeekingReader
from mcap.records import Channel, Message, Schema
from mcap.summary import Summary
from zstandard import ZstdError

from emplan_ros.logs.bags.index import Index, Record, Topic, merged

MAGIC = b"\x89MCAP0\r\n"
DAMAGE = (McapError, ZstdError, struct.error, ValueError, KeyError, RuntimeError, OverflowError, MemoryError)
CURE = "`mcap recover` saves what is left"


def index(path: Path) -> Index:
    with path.open("rb") as file:
        summary = _summary(file)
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
        if _summary(file):
            file.seek(0)
            messages = SeekingReader(file, validate_crcs=True).iter_messages(topics)
        else:
            messages = _scan(file, topics)
        for _, channel, message in messages:
            yield channel.topic, message.log_time, message.data


def _cut_off(file: BinaryIO) -> bool:
    size = file.seek(0, 2)
    file.seek(max(size - len(MAGIC), 1))
    return file.read() != MAGIC


def _summary(file: BinaryIO) -> Summary | None:
    """The summary, if it is complete enough to read by."""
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
