"""How a node is doing."""

from typing import NamedTuple

from emplan_ros.core.faults import Fault, join_faults

OK, WARN, ERROR = range(3)  # as in diagnostic_msgs/DiagnosticStatus


class Status(NamedTuple):
    level: int
    state: str  # a few words, with no figure that changes
    faults: tuple[Fault, ...] = ()

    def __str__(self) -> str:
        return f"{self.state}: {join_faults(self.faults)}" if self.faults else self.state
