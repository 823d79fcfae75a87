"""The report of a replay."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from emplan_ros.core.vehicle import Vehicle
from emplan_ros.reports.overlay import COMPARED, DRIVEN, PLANNED
from emplan_ros.reports.page import write_page
from emplan_ros.reports.replay_charts import Series, draw_timeline, draw_track
from emplan_ros.reports.replay_pictures import Shown, camera_view
from emplan_ros.reports.top_view import draw_top_view


def write_replay_page(
    path: Path,
    name: str,
    summary: Mapping[str, Any],
    series: Series,
    shown: Mapping[str, Sequence[Shown]],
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
        in_camera=camera_view,
        from_above=lambda moment: draw_top_view(None, [*moment.truth, *moment.plans], vehicle),
        colours=(PLANNED, COMPARED, DRIVEN),
    )
