"""Keeping a source a few items ahead of its consumer."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")
_AHEAD = 4


def read_ahead(items: Iterable[Item]) -> Iterator[Item]:
    """The same items. Work that they begin on other threads, such as decoding, goes on while an earlier one is used."""
    waiting: deque[Item] = deque()
    for item in items:
        waiting.append(item)
        if len(waiting) > _AHEAD:
            yield waiting.popleft()
    yield from waiting
