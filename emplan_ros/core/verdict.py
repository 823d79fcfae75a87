"""What the planner made of a decision."""

from dataclasses import dataclass
from enum import IntEnum

from emplan_ros.core.decision import Decision


class Outcome(IntEnum):
    """As in msg/Verdict.msg."""

    FOLLOWED = 0
    PENDING = 1
    VETOED = 2
    DROPPED = 3


@dataclass(frozen=True)
class Verdict:
    decision: Decision | None  # the newest, unless it was invalid
    outcome: Outcome
    reason: str = ""  # for a veto or a drop
    lane: int = 0  # that the car is in or moving to, in lanes to the left of the route's
    changing_lane: bool = False
    imitation_speeds: tuple[float, ...] = ()  # m/s in each half second, of the top imitation candidate
    would_go: bool = False  # whether the planner would drive on, but for the speed state

    def __str__(self) -> str:
        states = f"{self.decision.path.name}, {self.decision.speed.name}: " if self.decision else ""
        return states + self.outcome.name.lower() + (f", as {self.reason}" if self.reason else "")
