"""A simulated drive's map and speed trace, as the numbers of two SVG pictures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from emplan_ros.core.geometry import Array

MAP_PIXELS, TRACE_PIXELS = 320, (700, 280)


@dataclass(frozen=True)
class DriveTrace:
    """What a report draws of one drive. Places are in the town's frame."""

    states: list[tuple[float, float, float, float, bool]]  # seconds, x, y, speed, and whether it is a safe stop
    route: list[tuple[float, float]]
    roads: list[list[tuple[float, float]]]  # the centre lines of the lanes around it


def chart_drive(trace: DriveTrace, marked_s: Sequence[float]) -> dict[str, Any]:
    """Polylines' `points` in pixels. North is up."""
    seconds, x, y, speeds, stopped = np.array(trace.states, float).T
    places = np.column_stack([x, y])
    every = np.vstack([places, trace.route])
    centre, scale = (every.min(0) + every.max(0)) / 2, (MAP_PIXELS - 40) / max(float(np.ptp(every, axis=0).max()), 40)
    top_kmh, end_s = 10 * max(np.ceil(0.36 * speeds.max()), 1), max(float(seconds[-1]), 1)

    def on_map(points: Any) -> Array:
        pixels: Array = MAP_PIXELS / 2 + (np.reshape(points, (-1, 2)) - centre) * [scale, -scale]
        return pixels

    over_time = np.column_stack([seconds / end_s, 1 - 3.6 * speeds / top_kmh]) * TRACE_PIXELS
    marked = np.minimum(np.searchsorted(seconds, marked_s), len(seconds) - 1)
    stops = np.flatnonzero(np.diff(stopped, prepend=0, append=0)).reshape(-1, 2)
    return {
        "roads": [_points(on_map(road)) for road in trace.roads],
        "lane_pixels": round(max(3.6 * scale, 1), 1),
        "route": _points(on_map(trace.route)),
        "driven": _points(on_map(places)),
        "start": on_map(places[0])[0].round(1).tolist(),
        "bar_pixels": round(20 * scale, 1),
        "speed": _points(over_time),
        "top_kmh": int(top_kmh),
        "end_s": end_s,
        "stops": [(over_time[first, 0], over_time[min(end, len(seconds) - 1), 0]) for first, end in stops],
        "marks": list(zip(on_map(places[marked]).round(1).tolist(), over_time[marked].round(1).tolist(), strict=True)),
    }


def _points(pixels: Array) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in pixels.tolist())
