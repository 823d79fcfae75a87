"""Matching the frames of several cameras by their stamps."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import NamedTuple

from emplan_ros.sensors.pulse import SECOND, Pulse
from emplan_ros.sensors.strip import Part

_QUEUE = 16
_TOLERANCE_UNTIL_KNOWN = SECOND // 40


class Frame(NamedTuple):
    stamp_ns: int
    part: Part


class Synchroniser:
    """The slowest camera sets the pace, and each other one gives its nearest frame. No frame is used twice.

    Free-running cameras always have a frame within about half their period, and one that lost a frame has none.
    """

    def __init__(self, pulses: Mapping[str, Pulse], front: str, min_period_ns: int, skipped: Counter[str]) -> None:
        self._pulses, self._front, self._min_period_ns, self._skipped = pulses, front, min_period_ns, skipped
        self._queues: dict[str, list[Frame]] = {topic: [] for topic in pulses}
        self._paced_ns: int | None = None  # the pacing camera's stamp in the last set

    def add(self, topic: str, frame: Frame) -> None:
        queue = self._queues[topic]
        if queue and frame.stamp_ns <= queue[-1].stamp_ns:
            self._drop(topic, len(queue), "reset")
            self._paced_ns = None
        pacer = self._pacer()
        if topic == pacer and self._too_soon(frame.stamp_ns, pacer):
            self._skipped["faster than needed"] += 1
            return
        if queue:
            queue[-1].part.cancel()  # so that decoding never falls behind
        queue.append(frame)
        if not self._too_soon(frame.stamp_ns + self._tolerance(topic), pacer, paced=topic != pacer):
            frame.part.start()
        self._drop(topic, len(queue) - _QUEUE, "no partner")

    def take(self, usable: Callable[[int], bool]) -> dict[str, Frame] | None:
        """The newest complete set whose front camera's stamp is `usable`. It supersedes all earlier frames."""
        if not all(self._queues.values()):
            return None
        pacer = self._pacer()
        for pace, _ in reversed(self._queues[pacer]):
            frames = {
                topic: min(queue, key=lambda frame: abs(frame.stamp_ns - pace)) for topic, queue in self._queues.items()
            }
            complete = all(abs(frame.stamp_ns - pace) <= self._tolerance(topic) for topic, frame in frames.items())
            if complete and usable(frames[self._front].stamp_ns):
                for topic, frame in frames.items():
                    spare = topic != pacer and (self._min_period_ns or self._period(topic) < 0.9 * self._period(pacer))
                    earlier = self._queues[topic].index(frame)
                    self._drop(topic, earlier, "faster than needed" if spare else "no partner")
                    del self._queues[topic][0]
                self._paced_ns = pace
                return frames
        return None

    def drop_before(self, stamp_ns: int, reason: str) -> None:
        for topic, queue in self._queues.items():
            if queue and queue[0].stamp_ns < stamp_ns:
                self._drop(topic, sum(frame.stamp_ns < stamp_ns for frame in queue), reason)

    def clear(self, reason: str) -> None:
        self._paced_ns = None
        for topic, queue in self._queues.items():
            self._drop(topic, len(queue), reason)

    def _drop(self, topic: str, count: int, reason: str) -> None:
        for _ in range(count):
            self._queues[topic].pop(0).part.cancel()
            self._skipped[reason] += 1

    def _period(self, topic: str) -> int:
        return self._pulses[topic].period_ns or 0

    def _pacer(self) -> str:
        slowest = max(self._queues, key=self._period)
        return slowest if 0 < self._period(self._front) < 0.9 * self._period(slowest) else self._front

    def _tolerance(self, topic: str) -> int:
        return int(0.6 * min(self._period(topic), self._period(self._pacer()))) or _TOLERANCE_UNTIL_KNOWN

    def _too_soon(self, stamp_ns: int, pacer: str, paced: bool = False) -> bool:
        """Whether a stamp comes before the next set is due: by the rate limit and, if `paced`, by the pacing camera."""
        if self._paced_ns is None:
            return False
        period = self._period(pacer)
        wait = max(self._min_period_ns - period // 2, 0.9 * period if paced else 0)
        return 0 <= stamp_ns - self._paced_ns < wait
