"""A thread that works on the newest item."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

Item = TypeVar("Item")


class LatestWorker(Generic[Item]):
    """An item that is still waiting when the next comes is dropped: a queue would only make the input older."""

    def __init__(self, work: Callable[[Item], None]) -> None:
        self.running: Item | None = None
        self._work = work
        self._waiting: Item | None = None
        self._closed = False
        self._error: Exception | None = None
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._loop, name="latest", daemon=True)
        self._thread.start()

    def offer(self, item: Item) -> None:
        """Raises what the work raised, so that the thread cannot die in silence."""
        if self._error:
            raise self._error
        with self._changed:
            self._waiting = item
            self._changed.notify()
            if self.running is None:
                # Hand over the interpreter now. The executor would keep it for a millisecond more.
                self._changed.wait(0.002)

    def close(self, timeout_s: float = 5.0) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join(timeout_s)

    def _loop(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._closed or self._waiting is not None)
                item = self.running = self._waiting
                self._waiting = None
                self._changed.notify()
            if self._closed or item is None:
                return
            try:
                self._work(item)
            except Exception as error:
                self._error = error
            self.running = None
