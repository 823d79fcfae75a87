"""The decisions that have come, and which of them are fresh enough to act on."""

from typing import Any, NamedTuple

from emplan_ros.core.decision import Decision, SpeedState
from emplan_ros.core.errors import InputError
from emplan_ros.core.faults import Code, Fault

MAX_AGE_S = 1.5  # from the images of a decision to those of a plan
MAX_LEAD_S = 0.5  # a behaviour layer may have seen frames that the planner has not
CONFIRM_S = 0.3  # two decisions that are closer in time are no second opinion
MEMORY_S = 3.0
_MOST_KEPT = 1000


class RecentDecisions(NamedTuple):
    decisions: tuple[Decision, ...]  # those of the last seconds, oldest first; none if the newest is stale
    newest: Decision | None  # the last to come, unless it was invalid
    dropped: str | None  # why that one is not acted on
    topic: str
    held: bool = False  # by STOP, until two decisions in a row say otherwise

    @property
    def warning(self) -> Fault | None:
        text = f"the last decision is dropped, as {self.dropped}"
        return Fault(Code.DECISION_DROPPED, self.topic, text) if self.dropped else None

    @property
    def confirming(self) -> tuple[Decision, ...]:
        """The last decision, after the one before it that counts as a second opinion, if there is one."""
        before = [each for each in self.decisions if self.decisions[-1].stamp_ns - each.stamp_ns >= CONFIRM_S * 1e9]
        return (*before[-1:], *self.decisions[-1:])


class DecisionBuffer:
    def __init__(self) -> None:
        self._kept: dict[int, Decision] = {}  # by stamp, so that one sent twice does not confirm itself
        self._newest: Decision | None = None
        self._dropped: str | None = None
        self._topic = ""
        self._stopping = False  # whether STOP was the last word
        self._held = False
        self.fault: Fault | None = None  # for the last frames: a STOP that no fresh decision has lifted

    def add(self, topic: str, message: Any) -> None:
        self._topic = topic
        try:
            self._newest, self._dropped = Decision.from_message(message), None
        except InputError as error:
            self._newest, self._dropped = None, str(error)
            return
        self._stopping |= self._newest.speed == SpeedState.STOP  # whatever its stamp
        self._kept[self._newest.stamp_ns] = self._newest
        if len(self._kept) > _MOST_KEPT:
            del self._kept[next(iter(self._kept))]

    def reset(self) -> None:
        """After a jump in time or place. A STOP still holds."""
        self._kept.clear()

    def at(self, stamp_ns: int) -> RecentDecisions | None:
        """For the frames with this stamp. Nothing, if no decision has ever come."""
        if not (self._newest or self._dropped):
            return None
        ages = {stamp: (stamp_ns - stamp) * 1e-9 for stamp in sorted(self._kept)}
        self._kept = {stamp: self._kept[stamp] for stamp, age in ages.items() if -MAX_LEAD_S <= age <= MEMORY_S}
        fresh = any(ages[stamp] <= MAX_AGE_S for stamp in self._kept)
        dropped = self._dropped
        if self._newest and not dropped:
            age = (stamp_ns - self._newest.stamp_ns) * 1e-9
            if age > MAX_AGE_S:
                dropped = f"it is {age:.1f} s old"
            elif age < -MAX_LEAD_S:
                dropped = self._dropped = f"its stamp was {-age:.1f} s ahead of the cameras'; use their clock"
            elif not fresh:
                dropped = "time or place has jumped since"
        recent = RecentDecisions(tuple(self._kept.values()) if fresh else (), self._newest, dropped, self._topic)
        self._latch(recent)
        return recent._replace(held=self._held)

    def _latch(self, recent: RecentDecisions) -> None:
        """Only fresh decisions lift a STOP: its sender may have died because of what it stopped for."""
        stops = [each.speed == SpeedState.STOP for each in recent.confirming]
        if stops and not recent.dropped:
            self._stopping = stops[-1]
            self._held = stops == [True, True] or (self._held and stops != [False, False])
        else:
            self._held |= self._stopping
        text = "STOP holds, and no fresh decision lifts it; send two that say otherwise, on the cameras' clock"
        self.fault = Fault(Code.TOLD_TO_STOP, self._topic, text) if self._held and not stops else None
