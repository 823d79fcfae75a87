"""All that can be wrong, by name, and what the planner does about each. docs/ros.md explains every code."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from emplan_ros.core.errors import InputError

_log = logging.getLogger(__name__)


class Reaction(Enum):
    WARN = auto()  # the car drives on
    HOLD = auto()  # it stands still while the cause lasts, and then moves on by itself
    STOP = auto()  # the same, but under `control` it also waits for ~/resume


class Code(str, Enum):
    """Each row is the name that messages and summaries show, and the reaction."""

    # Sensors
    WAITING = "waiting", Reaction.STOP  # for a first message or transform
    CALIBRATION = "calibration", Reaction.STOP
    UNDECODABLE = "undecodable", Reaction.STOP
    STALE = "stale", Reaction.STOP
    LATE = "late", Reaction.STOP
    FROZEN = "frozen", Reaction.STOP
    BLANK = "blank", Reaction.STOP
    MIRRORED = "mirrored", Reaction.STOP
    CLOCK = "clock", Reaction.STOP
    UNSYNCHRONISED = "unsynchronised", Reaction.STOP
    NON_FINITE = "non-finite", Reaction.STOP
    TWIST = "twist", Reaction.STOP
    IMPLAUSIBLE = "implausible", Reaction.STOP
    JUMPING = "jumping", Reaction.STOP
    LOSSY = "lossy", Reaction.WARN
    # Where to go
    BAD_GUIDANCE = "bad-guidance", Reaction.STOP
    NO_ROUTE = "no-route", Reaction.HOLD
    OFF_ROUTE = "off-route", Reaction.HOLD
    TOLD_TO_STOP = "told-to-stop", Reaction.HOLD
    UNGUIDED = "unguided", Reaction.WARN
    DECISION_DROPPED = "decision-dropped", Reaction.WARN
    # The plan
    TOO_FAST = "too-fast", Reaction.STOP
    SLOW = "slow", Reaction.STOP
    UNDRIVABLE = "undrivable", Reaction.STOP
    UNSAFE = "unsafe", Reaction.STOP
    OBSTACLE = "obstacle", Reaction.HOLD
    # Between the planner and the vehicle
    RIVAL = "rival", Reaction.STOP
    OFF_PLAN = "off-plan", Reaction.STOP
    # The node
    INACTIVE = "inactive", Reaction.STOP
    INTERNAL = "internal", Reaction.STOP
    OTHER = "other", Reaction.STOP  # in a Plan from a publisher whose codes this release does not know

    reaction: Reaction

    def __new__(cls, name: str, reaction: Reaction) -> "Code":
        code = str.__new__(cls, name)
        code._value_, code.reaction = name, reaction
        return code

    @classmethod
    def named(cls, name: str) -> "Code":
        return next((code for code in cls if code == name), cls.OTHER)

    def __str__(self) -> str:
        return str(self.value)


@dataclass(frozen=True)
class Fault:
    code: Code
    source: str  # a topic, or a part of the planner
    text: str  # the cause and the cure, for people: nothing parses it

    def __str__(self) -> str:
        return f"{self.source}: {self.text}" if self.source else self.text


class FaultError(InputError):
    """A fault that shows only once work on a set of frames has begun."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(fault)
        self.fault = fault


def join_faults(faults: Iterable[Fault]) -> str:
    return "; ".join(map(str, faults))


def internal_fault(source: str, error: Exception, before: Fault | None = None) -> Fault:
    """For an exception that nobody expected. Its traceback is logged, unless the fault is the same as `before`."""
    fault = Fault(Code.INTERNAL, source, f"{type(error).__name__}: {' '.join(str(error).split())[:200]}")
    if fault != before:
        _log.error("%s", fault, exc_info=error)
    return fault


class FaultCounts:
    """For a summary: how often each source has had each fault, with the words of the first time."""

    def __init__(self) -> None:
        self.by_code: Counter[str] = Counter()  # each call of `add` counts once, under its first fault
        self._rows: dict[tuple[Code, str], dict[str, Any]] = {}

    def add(self, faults: Sequence[Fault]) -> None:
        self.by_code.update(str(fault.code) for fault in faults[:1])
        for fault in faults:
            row = {"code": str(fault.code), "source": fault.source, "text": fault.text, "count": 0}
            self._rows.setdefault((fault.code, fault.source), row)["count"] += 1

    @property
    def rows(self) -> list[dict[str, Any]]:
        return list(self._rows.values())
