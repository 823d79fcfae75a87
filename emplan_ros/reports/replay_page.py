"""The report of a replay."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from emplan_ros.core.geometry import Array
from emplan_ros.core.rig import Rig
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.reports.overlay import COMPARED, DRIVEN, PLANNED
from emplan_ros.reports.page import write_page
from emplan_ros.reports.replay_charts import Series, draw_timeline, draw_track
from emplan_ros.reports.replay_pictures import Paths, camera_view
from emplan_ros.reports.top_view import draw_top_view


class Shown(NamedTuple):
    """A moment with its picture."""

    second: float
    stamp_ns: int
    caption: str
    stop: str
    strip: Array
    paths: Paths
    displacement: float
    compared_displacement: float  # NaN without a second checkpoint


def write_replay_page(
    path: Path,
    name: str,
    summary: Mapping[str, Any],
    series: Series,
    shown: Mapping[str, Sequence[Shown]],
    rig: Rig,
    vehicle: Vehicle,
) -> None:
    write_page(
        path,
        "replay.html",
        name=name,
        summary=summary,
        shown=shown,
        timeline=draw_timeline(series),
        track=draw_track(series, [moment.second for moment in shown["worst"]]),
        in_camera=lambda moment: camera_view(moment.strip, rig, moment.paths),
        from_above=lambda moment: draw_top_view(None, [*moment.paths.truth, *moment.paths.plans], vehicle),
        colours=(PLANNED, COMPARED, DRIVEN),
    )
