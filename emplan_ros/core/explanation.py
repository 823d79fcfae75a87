"""A behaviour layer's answer to "why?"."""

from dataclasses import dataclass

from emplan_ros.core.decision import Decision


@dataclass(frozen=True)
class Explanation:
    decision: Decision  # that it is about; newer ones may have been made while it was being written
    text: str
