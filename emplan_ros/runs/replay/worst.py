"""The few moments that are worth a picture, kept while the bag streams by."""

from dataclasses import dataclass, field

from emplan_ros.reports.replay_pictures import Shown

_APART_S = 2.0  # neighbouring frames show one and the same event


@dataclass
class Worst:
    count: int
    moments: list[tuple[float, Shown]] = field(default_factory=list)  # the worst first

    def offer(self, badness: float, moment: Shown) -> None:
        """Keep a moment whose badness is above zero, unless a worse one is near it."""
        near = [each for each in self.moments if abs(each[1].second - moment.second) < _APART_S]
        if badness > max((each[0] for each in near), default=0):
            others = [each for each in self.moments if abs(each[1].second - moment.second) >= _APART_S]
            self.moments = sorted([*others, (badness, moment)], key=lambda each: -each[0])[: self.count]
