"""The model's thread, which decisions and explanations share."""

import threading
from collections.abc import Callable, Iterator

from emplan_ros.behavior.copilot import Copilot, Job
from emplan_ros.core.errors import failure
from emplan_ros.core.explanation import Explanation

Listener = Callable[[Explanation | str], None]  # is given the whole explanation, or why there is none


class Turns:
    """A decision on the newest job, then one token of an explanation, and so on. So neither starves the other.

    `decided` and the listeners are called on this thread.
    """

    def __init__(self, copilot: Copilot, decided: Callable[[Job], None]) -> None:
        self.running: Job | None = None
        self._copilot, self._decided = copilot, decided
        self._job: Job | None = None
        self._asking: list[Listener] = []
        self._tellings: list[Iterator[Explanation]] = []
        self._closed = False
        self._error: Exception | None = None
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._loop, name="model", daemon=True)
        self._thread.start()

    @property
    def explaining(self) -> bool:
        return bool(self._asking or self._tellings)

    def offer(self, job: Job) -> None:
        """It replaces a job that is still waiting. Raises what a callback raised, which ended the thread."""
        if self._error:
            raise self._error
        with self._changed:
            self._job = job
            self._changed.notify()

    def ask(self, listener: Listener) -> None:
        """Explain the decision that is the newest now."""
        with self._changed:
            self._asking.append(listener)
            self._changed.notify()

    def close(self, patience_s: float = 5.0) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join(patience_s)

    def _loop(self) -> None:
        try:
            while self._turn():
                pass
        except Exception as error:
            self._error = error

    def _turn(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._job or self.explaining)
            if self._closed:
                return False
            self.running, self._job = self._job, None
            asking, self._asking = self._asking, []
        if asking:
            self._tellings.append(telling := self._tell(asking))
            next(telling, None)  # before the next decision replaces the one that was asked about
        if self.running:
            self._decided(self._copilot.run(self.running))
            self.running = None
        if self._tellings and next(self._tellings[0], None) is None:
            del self._tellings[0]
        return True

    def _tell(self, listeners: list[Listener]) -> Iterator[Explanation]:
        answer: Explanation | str = "the model gave no explanation"
        try:
            for answer in self._copilot.explaining():
                yield answer
        except Exception as error:
            answer = failure(error)
        for listener in listeners:
            listener(answer)
