"""The earlier picture, for a policy that sees motion."""

from collections import deque
from typing import Generic, TypeVar

Item = TypeVar("Item")
# The policy is not told the age. In a younger picture less has changed, so a standing car would seem to drive off.
YOUNGEST_S, EARLIER_S, OLDEST_S = 0.39, 0.5, 0.7


class History(Generic[Item]):
    def __init__(self) -> None:
        self._items: deque[tuple[int, Item]] = deque()

    def clear(self) -> None:
        self._items.clear()

    def earlier(self, stamp_ns: int, item: Item) -> Item | None:
        """Keep an item, and give the one of about EARLIER_S before it, if there is one."""
        while self._items and not 0 < (stamp_ns - self._items[0][0]) * 1e-9 <= OLDEST_S:
            self._items.popleft()
        by_age = {(stamp_ns - then_ns) * 1e-9: each for then_ns, each in self._items}
        self._items.append((stamp_ns, item))
        age = min((age for age in by_age if age >= YOUNGEST_S), key=lambda age: abs(age - EARLIER_S), default=None)
        return None if age is None else by_age[age]
