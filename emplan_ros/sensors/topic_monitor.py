"""The rhythm of one sensor's messages."""

from collections import deque

from emplan_ros.core.faults import Code, Fault
from emplan_ros.core.stamps import SECOND

_STALE_PERIODS = 2.5  # one lost message is forgiven
_STALE_AT_LEAST = SECOND // 5  # a fast sensor's jitter is many of its periods
_PERIOD_UNTIL_KNOWN = SECOND // 2


class TopicMonitor:
    def __init__(self, topic: str) -> None:
        self.topic = topic
        self.stamp_ns: int | None = None  # the newest
        self.received_ns: int | None = None
        self._gaps: deque[int] = deque(maxlen=15)
        self.period_ns: int | None = None  # the sensor's own, even where half of its messages are lost
        self.jitter_ns = 0  # told by the short gaps, since a long one may be a lost message
        self.timeout_ns = int(_STALE_PERIODS * _PERIOD_UNTIL_KNOWN)

    def add(self, stamp_ns: int, received_ns: int) -> None:
        if self.stamp_ns is not None and stamp_ns > self.stamp_ns:
            self._gaps.append(stamp_ns - self.stamp_ns)
            gaps = sorted(self._gaps)
            self.period_ns = gaps[len(gaps) // 4]
            self.jitter_ns = self.period_ns - gaps[0]
            self.timeout_ns = max(int(_STALE_PERIODS * gaps[(len(gaps) - 1) // 2]), _STALE_AT_LEAST)
        self.stamp_ns, self.received_ns = stamp_ns, received_ns

    def is_repeat(self, stamp_ns: int) -> bool:
        """Whether a stamp is not new, yet too recent for a clock that was set back."""
        return self.stamp_ns is not None and 0 <= self.stamp_ns - stamp_ns < SECOND // 2

    def fault(self, now_ns: int) -> Fault | None:
        if self.received_ns is None:
            return Fault(Code.WAITING, self.topic, "waiting for its first message; check the topic's name")
        if (silence := abs(now_ns - self.received_ns)) > self.timeout_ns:
            return Fault(
                Code.STALE, self.topic, f"stale, no new stamp for {silence / SECOND:.2f} s; check its driver and link"
            )
        return None
