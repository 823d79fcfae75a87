"""The report of a replay. Its script draws the timeline, the track and the moments from the data in the page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from markupsafe import Markup

from emplan_ros.core.geometry import Array
from emplan_ros.core.plan import HEADS
from emplan_ros.core.rig import Rig
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.reports.moment import PATH_COLOURS, ShownMoment, rows
from emplan_ros.reports.overlay import TINTS, ground_grids
from emplan_ros.reports.page import write_page

_MOST_POINTS = 20_000


@dataclass(frozen=True)
class Timeline:
    seconds: Array  # of each moment
    values: Mapping[str, Array]  # x, y, speed, jump and the displacements: one for each moment, NaN where there is none
    bands: Mapping[str, Sequence[int]]  # the whole seconds with a stop, or with a frame that was not planned


@dataclass(frozen=True)
class Pictures:
    moments: Sequence[bytes]  # each a ShownMoment as JSON, in order of time
    listed: Mapping[str, Sequence[ShownMoment]]  # those that the page names, by the kind of list
    rig: Rig  # as it is mounted
    strip_size: tuple[int, int]
    vehicle: Vehicle


def write_replay_page(path: Path, name: str, summary: Mapping[str, Any], timeline: Timeline, shown: Pictures) -> None:
    kept, car = _peaks(timeline.values["plan"]), shown.vehicle
    data = {
        "series": {key: rows(each[kept], 3) for key, each in {"second": timeline.seconds, **timeline.values}.items()},
        "bands": {key: _spans(seconds) for key, seconds in timeline.bands.items()},
        "moments": [msgspec.Raw(each) for each in shown.moments],
        "worst": [moment.second for moment in shown.listed["worst"]],
        "grids": ground_grids(shown.rig, shown.strip_size),
        "strip": shown.strip_size,
        "car": [car.axle_to_centre, 0, 0, car.length, car.width],
        "colours": {key: f"rgb{colour}" for key, colour in PATH_COLOURS.items()},
    }
    # Within a script, only `<` could end it, and JSON has that only in strings.
    script = Markup(msgspec.json.encode(data).decode().replace("<", "\\u003c"))
    context = {"listed": shown.listed, "thinned": len(shown.moments), "colours": data["colours"], "heads": HEADS}
    write_page(path, "replay.html", name=name, summary=summary, data=script, tints=TINTS, **context)


def _peaks(values: Array) -> Array:
    """Every index, or for a long bag that of the highest value in each short run."""
    run = -(-len(values) // _MOST_POINTS)
    padded = np.pad(np.nan_to_num(values, nan=-1), (0, -len(values) % run), constant_values=-2).reshape(-1, run)
    indices: Array = padded.argmax(1) + run * np.arange(len(padded))
    return indices


def _spans(seconds: Sequence[int]) -> list[tuple[int, int]]:
    whole = set(seconds)
    firsts, lasts = (sorted(each for each in whole if each + step not in whole) for step in (-1, 1))
    return [(first, last + 1) for first, last in zip(firsts, lasts, strict=True)]
