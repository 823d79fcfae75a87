"""One ROS 1 bag file."""

import struct
from collections.abc import Collection, Iterator
from pathlib import Path

from rosbags.rosbag1 import Reader, ReaderError

from emplan_ros.logs.bags.index import Index, Record, Topic, merged

MAGIC = b"#ROSBAG"
DAMAGE = (ReaderError, struct.error, ValueError, KeyError, RuntimeError)
CURE = "`rosbag reindex` saves what is left"
_RENAMED = {"tf/msg/tfMessage": "tf2_msgs/msg/TFMessage"}


def index(path: Path) -> Index:
    with Reader(path) as reader:
        topics = merged(
            Topic(c.topic, _RENAMED.get(c.msgtype, c.msgtype), "ros1", c.msgcount) for c in reader.connections
        )
        return Index(topics, reader.start_time, reader.end_time - 1)  # the library's end is exclusive


def records(path: Path, topics: Collection[str]) -> Iterator[Record]:
    with Reader(path) as reader:
        for connection, arrival_ns, data in reader.messages([c for c in reader.connections if c.topic in topics]):
            yield connection.topic, arrival_ns, data
