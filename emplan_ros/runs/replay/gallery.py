"""The moments that a report can show, kept in bounded memory while a bag of any length streams by."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from emplan_ros.core.errors import InputError
from emplan_ros.core.rig import Rig
from emplan_ros.reports.moment import ShownMoment

REPORT_BYTES = 18_000_000  # of moments; the timeline of a long bag takes 2 MB more
_APART_S = 4.0  # plans that overlap in time show one and the same event
_CLIP_S, _CLIP_STEP_S = 2.0, 0.09  # each side of its moment


class Event(msgspec.Struct):
    badness: float
    moment: ShownMoment
    clip: list[ShownMoment]  # the moments around it, itself included


class SavedEvents(msgspec.Struct):
    """A bag's worst moments, from which the summary of many bags makes its clips."""

    rig: Rig
    events: list[Event]

    @staticmethod
    def load(path: Path) -> "SavedEvents":
        try:
            return msgspec.msgpack.decode(path.read_bytes(), type=SavedEvents)
        except (FileNotFoundError, msgspec.DecodeError):
            raise InputError(f"{path} is missing or damaged. Delete its folder, and repeat the command.") from None


@dataclass
class WorstMoments:
    count: int
    with_clips: bool = False
    events: list[Event] = field(default_factory=list)  # the worst first
    _recent: deque[ShownMoment] = field(default_factory=deque)

    def offer(self, badness: float, moment: ShownMoment) -> None:
        """Keep a moment whose badness is above zero, unless a worse one is near it."""
        near = [each for each in self.events if abs(each.moment.second - moment.second) < _APART_S]
        if self.with_clips:
            self._film(moment, near)
        weakest = self.events[-1].badness if len(self.events) == self.count else 0
        if badness > max([weakest, *(each.badness for each in near)]):
            clip = [*(each for each in self._recent if each is not moment), moment]
            others = [each for each in self.events if abs(each.moment.second - moment.second) >= _APART_S]
            self.events = sorted([*others, Event(badness, moment, clip)], key=lambda each: -each.badness)[: self.count]

    def _film(self, moment: ShownMoment, near: list[Event]) -> None:
        recent = self._recent
        if recent and 0 <= moment.second - recent[-1].second < _CLIP_STEP_S:
            return
        recent.append(moment)
        while abs(moment.second - recent[0].second) > _CLIP_S:
            recent.popleft()
        for event in near:
            if moment.second - event.moment.second <= _CLIP_S:
                event.clip.append(moment)


class Gallery:
    """Every moment while they fit; then the worst of each two, of each three, and so on. So each peak has a picture."""

    def __init__(self, size_bytes: int = REPORT_BYTES) -> None:
        self._limit, self._size, self._count, self._run = size_bytes, 0, 0, 1
        self._kept: dict[int, tuple[float, int, float, bytes]] = {}  # by run: severity, number, second, JSON

    def add(self, moment: ShownMoment) -> None:
        kept = self._kept.get(self._count // self._run)
        if kept is None or moment.severity > kept[0]:
            self._keep((moment.severity, self._count, moment.second, msgspec.json.encode(moment)))
            self._thin(self._limit)
        self._count += 1

    def moments(self, events: Iterable[Event]) -> list[bytes]:
        """As JSON, in order of time. The events are among them, and of their clips as much as a third of the room."""
        events = list(events)
        chosen = {event.moment.second: msgspec.json.encode(event.moment) for event in events}
        around = [(abs(each.second - event.moment.second), each) for event in events for each in event.clip]
        size = sum(map(len, chosen.values()))
        for _, moment in sorted(around, key=lambda each: each[0]) if self._run > 1 else ():
            if size < self._limit / 3 and moment.second not in chosen:
                size += len(chosen.setdefault(moment.second, msgspec.json.encode(moment)))
        self._thin(self._limit - size * (self._run > 1))
        chosen |= {second: text for _, _, second, text in self._kept.values()}
        return [chosen[second] for second in sorted(chosen)]

    def _keep(self, entry: tuple[float, int, float, bytes]) -> None:
        rival = self._kept.get(entry[1] // self._run)
        if rival is None or entry[0] > rival[0]:
            self._kept[entry[1] // self._run] = entry
            self._size += len(entry[3]) - (len(rival[3]) if rival else 0)

    def _thin(self, limit: int) -> None:
        while self._size > limit and len(self._kept) > 1:
            entries, self._kept, self._size = self._kept.values(), {}, 0
            self._run += self._run // 3 + 1
            for entry in entries:
                self._keep(entry)
