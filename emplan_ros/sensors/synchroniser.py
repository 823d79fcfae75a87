"""Matching the frames of several cameras by their stamps."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from emplan_ros.core.stamps import SECOND
from emplan_ros.sensors.strip import StripPart
from emplan_ros.sensors.topic_monitor import TopicMonitor

OnSkip = Callable[[str, int, str], None]  # topic, stamp, reason
_QUEUE = 16
_SPARE = "faster than needed"
_HARMLESS_SKEW = SECOND // 20  # what free-running cameras at 10 Hz have anyway
_TOLERANCE_UNTIL_KNOWN = SECOND // 40


class Frame(NamedTuple):
    stamp_ns: int
    part: StripPart
    spare: bool  # too early for the next set, by all that was known when it came


class Synchroniser:
    """The slowest camera sets the pace, and each other one gives its nearest frame. No frame is used twice.

    Free-running cameras always have a frame within half their period and their jitter; one that lost a frame has none.
    """

    def __init__(self, monitors: Mapping[str, TopicMonitor], front: str, min_period_ns: int, skip: OnSkip) -> None:
        self._monitors, self._front, self._min_period_ns, self._skip = monitors, front, min_period_ns, skip
        self._queues: dict[str, list[Frame]] = {topic: [] for topic in monitors}
        self._paced_ns: int | None = None  # the pacing camera's stamp in the last set
        self._started: dict[str, StripPart] = {}

    def add(self, topic: str, stamp_ns: int, part: StripPart) -> None:
        queue = self._queues[topic]
        if queue and stamp_ns <= queue[-1].stamp_ns:
            self.clear("reset")
        spare = self._is_spare(topic, stamp_ns)
        if spare and topic == self._pacer():
            self._skip(topic, stamp_ns, _SPARE)
            return
        queue.append(Frame(stamp_ns, part, spare))
        self._drop(topic, len(queue) - _QUEUE, "no partner")
        if not spare:
            if topic in self._started:
                self._started[topic].cancel()  # so that no backlog builds up on a slow machine
            self._started[topic] = part
            part.start()

    def take(self, usable: Callable[[int], bool]) -> dict[str, Frame] | None:
        """The newest complete set whose front camera's stamp is `usable`. It supersedes all earlier frames."""
        if not all(self._queues.values()):
            return None
        pacer = self._pacer()
        for pace, *_ in reversed(self._queues[pacer]):
            frames = {
                topic: min(queue, key=lambda frame: abs(frame.stamp_ns - pace)) for topic, queue in self._queues.items()
            }
            complete = all(
                abs(frame.stamp_ns - pace) <= self._tolerance(topic, pacer) for topic, frame in frames.items()
            )
            if complete and usable(frames[self._front].stamp_ns):
                for topic, frame in frames.items():
                    while (oldest := self._queues[topic][0]) is not frame:
                        self._drop(topic, 1, "no partner" if usable(oldest.stamp_ns) else "no odometry")
                    del self._queues[topic][0]
                self._paced_ns = pace
                return frames
        return None

    def drop_before(self, stamp_ns: int, reason: str) -> None:
        for topic, queue in self._queues.items():
            if queue and queue[0].stamp_ns < stamp_ns:
                self._drop(topic, sum(frame.stamp_ns < stamp_ns for frame in queue), reason)

    def drop_camera(self, topic: str, reason: str) -> None:
        self._drop(topic, len(self._queues.get(topic, ())), reason)

    def clear(self, reason: str) -> None:
        self._paced_ns = None
        for topic, queue in self._queues.items():
            self._drop(topic, len(queue), reason)

    def _drop(self, topic: str, count: int, reason: str) -> None:
        for _ in range(count):
            frame = self._queues[topic].pop(0)
            frame.part.cancel()
            self._skip(topic, frame.stamp_ns, _SPARE if frame.spare else reason)

    def _period(self, topic: str) -> int:
        return self._monitors[topic].period_ns or 0

    def _pacer(self) -> str:
        slowest = max(self._queues, key=self._period)
        return slowest if 0 < self._period(self._front) < 0.9 * self._period(slowest) else self._front

    def _tolerance(self, topic: str, pacer: str) -> int:
        pair = (topic, pacer)
        period, jitter = min(map(self._period, pair)), sum(self._monitors[each].jitter_ns for each in pair)
        return int(min(0.6 * period + 2 * jitter, max(0.9 * period, _HARMLESS_SKEW))) or _TOLERANCE_UNTIL_KNOWN

    def _is_spare(self, topic: str, stamp_ns: int) -> bool:
        pacer = self._pacer()
        period = self._period(pacer)
        if self._paced_ns is None or stamp_ns < self._paced_ns or not period:
            return False
        wait = self._min_period_ns - period // 2
        if topic != pacer:
            wait = max(math.ceil(wait / period), 1) * period - self._tolerance(topic, pacer)
        return stamp_ns - self._paced_ns < wait
