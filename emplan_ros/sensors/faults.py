"""What can be wrong with the input."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal[
    "waiting",  # for a first message or transform
    "calibration",
    "undecodable",
    "stale",
    "late",
    "frozen",
    "clock",
    "non-finite",
    "twist",
    "unsynchronised",
]


@dataclass(frozen=True)
class Fault:
    kind: Kind
    message: str  # names the topic, the cause and the cure

    def __str__(self) -> str:
        return self.message
