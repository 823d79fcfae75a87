"""What a storage file holds, whatever its format."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TypeAlias

Record: TypeAlias = tuple[str, int, bytes]  # topic, time of arrival in nanoseconds, serialised message


@dataclass(frozen=True)
class Topic:
    name: str
    type: str  # as ROS 2 spells it: sensor_msgs/msg/Image
    encoding: str  # of its messages: cdr, ros1, or something that is not ROS
    count: int


@dataclass(frozen=True)
class Index:
    topics: dict[str, Topic]  # those with messages
    start_ns: int
    end_ns: int
    cut_off: bool = False


def merged(topics: Iterable[Topic]) -> dict[str, Topic]:
    """One entry for each name that has messages, where publishers or files gave several."""
    by_name: dict[str, Topic] = {}
    for topic in topics:
        if topic.count:
            known = by_name.get(topic.name)
            by_name[topic.name] = replace(known, count=known.count + topic.count) if known else topic
    return by_name
