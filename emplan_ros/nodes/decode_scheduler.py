"""The model's thread, which decisions and explanations share."""

from collections import deque
from collections.abc import Callable, Iterator

from emplan_ros.behavior.pipeline import BehaviorPipeline, DecisionJob
from emplan_ros.core.explanation import Explanation
from emplan_ros.nodes.latest_worker import LatestWorker

Listener = Callable[[Explanation | str], None]  # is given the whole explanation, or why there is none


class DecodeScheduler:
    """A decision on the newest job, then one token of an explanation, and so on. So neither starves the other.

    `decided` and the listeners are called on this thread.
    """

    def __init__(self, pipeline: BehaviorPipeline, decided: Callable[[DecisionJob], None]) -> None:
        self.running: DecisionJob | None = None
        self._pipeline, self._decided = pipeline, decided
        self._jobs = deque[DecisionJob](maxlen=1)
        self._asking = deque[Listener]()
        self._tellings = deque[Iterator[Explanation]]()
        self._closed = False
        self._thread = LatestWorker[bool](self._work)  # which is only woken: an offer must not displace a question

    @property
    def explaining(self) -> bool:
        return bool(self._asking or self._tellings)

    def offer(self, job: DecisionJob) -> None:
        """It replaces a job that is still waiting."""
        self._jobs.append(job)
        self._thread.offer(True)

    def ask(self, listener: Listener) -> None:
        """Explain the decision that is the newest now."""
        self._asking.append(listener)
        self._thread.offer(True)

    def close(self) -> None:
        self._closed = True
        self._thread.close()

    def _work(self, _: bool) -> None:
        while (self._jobs or self.explaining) and not self._closed:
            if self._asking:
                self._tellings.append(self._tell([self._asking.popleft() for _ in range(len(self._asking))]))
                next(self._tellings[-1], None)  # before the next decision replaces the one that was asked about
            if self._jobs:
                self.running = self._jobs.pop()
                self._decided(self._pipeline.run(self.running))
                self.running = None
            if self._tellings and next(self._tellings[0], None) is None:
                self._tellings.popleft()

    def _tell(self, listeners: list[Listener]) -> Iterator[Explanation]:
        answer: Explanation | str = "the model gave no explanation"
        try:
            for answer in self._pipeline.explaining():
                yield answer
        except Exception as error:
            answer = self._pipeline.fault_of("explanation", error).text
        for listener in listeners:
            listener(answer)
