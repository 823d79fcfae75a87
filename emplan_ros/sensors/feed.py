"""The checks on one camera's frames."""

from collections import deque
from collections.abc import Iterable
from statistics import median_low

from emplan_ros.core.faults import Code, Fault
from emplan_ros.core.stamps import SECOND
from emplan_ros.sensors.odometry import Odometry
from emplan_ros.sensors.picture import Picture
from emplan_ros.sensors.topic_monitor import TopicMonitor

_FROZEN_M = 0.25
# How far the time on the way may differ between a camera and the odometry, and between two cameras.
_MOST_LAG, _MOST_LAG_APART = 2 * SECOND // 5, SECOND // 4
_OTHER_CLOCK_AHEAD, _OTHER_CLOCK_BEHIND = SECOND, 5 * SECOND


class Feed:
    def __init__(self, topic: str) -> None:
        self.topic = topic
        self.monitor = TopicMonitor(topic)
        self.fault: Fault | None = None  # of the newest frame
        self.lag_ns: int | None = None  # how much longer after their stamps its frames arrive than the odometry does
        self._lags_ns: deque[int] = deque(maxlen=9)
        self.picture: Picture | None = None  # the newest
        self._first_seen_m = 0.0
        self._repeats = 0

    @property
    def oldest_ns(self) -> int:
        """How far a frame may lie behind the odometry."""
        return max(SECOND // 2, self.monitor.period_ns or 0)

    def timing_fault(
        self, stamp_ns: int, received_ns: int, odometry: Odometry, peers: Iterable["Feed"]
    ) -> Fault | None:
        """Stamps are held against the odometry's, not the receiver's clock, so that a bag plays with any clock."""
        if odometry.monitor.stamp_ns is None or odometry.monitor.received_ns is None:
            return None
        behind = odometry.monitor.stamp_ns - stamp_ns
        odometry_silence = abs(received_ns - odometry.monitor.received_ns)
        if not -_OTHER_CLOCK_AHEAD - odometry_silence <= behind <= _OTHER_CLOCK_BEHIND:
            return Fault(
                Code.CLOCK,
                self.topic,
                f"its stamps are on another clock, {-behind / SECOND:+.3f} s from the odometry's; "
                "stamp both by one clock (use_sim_time), or set time_offset_s in a calibration file",
            )
        if behind > self.oldest_ns:
            return Fault(
                Code.LATE,
                self.topic,
                f"its frames arrive {behind / SECOND:.2f} s behind the odometry; shorten the "
                "driver's queue or, if the stamps are off, set time_offset_s in a calibration file",
            )
        if odometry_silence <= odometry.monitor.timeout_ns:
            self._lags_ns.append(behind + min(odometry_silence, odometry.monitor.period_ns or 0))
            self.lag_ns = median_low(self._lags_ns)
        return self._offset_fault(peers)

    def reset(self) -> None:
        """After a jump in time."""
        self.monitor.stamp_ns = self.lag_ns = None
        self._lags_ns.clear()

    def _offset_fault(self, peers: Iterable["Feed"]) -> Fault | None:
        """Stamps that are off by whole periods still match, and join pictures of different moments."""
        if self.lag_ns is None:
            return None
        lags = [(peer.lag_ns, peer.topic) for peer in peers if peer.lag_ns is not None]
        usual_ns, other = min(lags, key=lambda each: abs(each[0]), default=(self.lag_ns, self.topic))
        if abs(self.lag_ns) > _MOST_LAG:
            usual_ns, other = 0, "the odometry"
        elif abs(self.lag_ns - usual_ns) <= _MOST_LAG_APART:
            return None
        cause = f"on arrival, its stamps are {(usual_ns - self.lag_ns) / SECOND:+.2f} s from those of {other}"
        return Fault(Code.CLOCK, self.topic, f"{cause}; shorten the queues, or set time_offset_s in a calibration file")

    def is_frozen(self, picture: Picture, distance_m: float) -> bool:
        """Whether the car has moved since this very picture first came. One repeat is skipped, but is no fault yet.

        Stopping the car does not clear the fault: only a new picture does.
        """
        if self.picture is None or not picture.same_as(self.picture):
            self.picture, self._first_seen_m, self._repeats = picture, distance_m, 0
            return False
        self._repeats += 1
        frozen = distance_m - self._first_seen_m > _FROZEN_M
        if frozen and self._repeats > 1:
            self.fault = Fault(Code.FROZEN, self.topic, "frozen, the same picture while the car moved; restart it")
        return frozen
