"""A replayed moment, in a form that a page, a video and a file can all hold."""

from typing import Any, TypeAlias

import msgspec
import numpy as np

from emplan_ros.core.geometry import Array
from emplan_ros.reports.overlay import COMPARED, DRIVEN, LIVE, PLANNED

Rows: TypeAlias = list[list[float]]
# The paths that a moment may have, in the order in which they are drawn.
PATH_COLOURS = {"driven": DRIVEN, "live": LIVE, "second": COMPARED, "plan": PLANNED}


class ShownMoment(msgspec.Struct, omit_defaults=True, gc=False):
    """All is in the ego frame."""

    second: float  # since the bag's start
    stamp_ns: str  # a browser would round the number
    speed: float
    command: str
    jpeg: bytes  # the strip
    paths: dict[str, Rows]  # poses, by the names of PATH_COLOURS
    errors_m: dict[str, float]  # the mean displacement of each path that could be scored
    candidates: list[Rows]  # the points of the chosen one, then of the next best
    scores: Rows  # of each: its reward, then its scores
    stop: str = ""
    live_stop: str = ""
    live_difference_m: float | None = None
    obstacles: Rows = []  # x, y, heading, length, width, and 1 if it moves
    collision: bool = False  # whether the plan runs into something that the LiDAR saw
    classes: bytes = b""  # a JPEG of the strip, tinted with what a segmenter took for what

    @property
    def severity(self) -> float:
        """A collision ranks above any displacement."""
        return self.errors_m.get("plan", 0.0) + 1000 * self.collision


def rows(values: Array, decimals: int = 2) -> Any:
    """Nested lists that are short as JSON."""
    return values.astype(np.float64).round(decimals).tolist()
