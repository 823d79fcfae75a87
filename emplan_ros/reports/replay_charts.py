"""A replay's timeline and track, as pictures whose size does not grow with the bag."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from emplan_ros.core.geometry import Array
from emplan_ros.reports.overlay import COMPARED, PLANNED

_DPI = 144  # sharp on a dense screen
_FEW = 200  # moments that can each have a dot


@dataclass(frozen=True)
class Series:
    """One value for each moment, NaN where there is none."""

    seconds: Array
    positions: Array  # [N, 2]
    displacements: Sequence[Array]  # of each checkpoint
    baseline: Array  # constant velocity's displacement
    speeds: Array
    jumps: Array
    stops_s: Array  # when the guard stopped the car
    unplanned_s: Array  # the whole seconds in which a frame was not planned


def draw_timeline(series: Series) -> Array:
    figure = Figure((11, 5.4), _DPI, layout="constrained")
    errors, jumps, speeds = figure.subplots(3, sharex=True, height_ratios=[2.4, 1, 1])
    style = {"linewidth": 1.2, "marker": "." if len(series.seconds) < _FEW else ""}
    errors.plot(series.seconds, series.baseline, color="0.6", label="constant velocity", **style)
    names = ["plan"] if len(series.displacements) == 1 else ["first", "second"]
    for name, values, colour in zip(names, series.displacements, (PLANNED, COMPARED), strict=False):
        errors.plot(series.seconds, values, color=np.divide(colour, 255), label=name, **style)
    if len(series.unplanned_s):
        spans = [(second, 1) for second in series.unplanned_s]
        band = {"color": "gold", "alpha": 0.35, "transform": errors.get_xaxis_transform()}
        errors.broken_barh(spans, (0, 1), label="frames not planned", **band)
    if len(series.stops_s):
        errors.plot(series.stops_s, np.zeros(len(series.stops_s)), "|", color="red", label="stop", clip_on=False, ms=12)
    errors.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=5, frameon=False)
    jumps.plot(series.seconds, series.jumps, color=np.divide(PLANNED, 255), **style)
    speeds.plot(series.seconds, series.speeds, color="0.2", **style)
    for axes, label in ((errors, "mean displacement, m"), (jumps, "jump, m"), (speeds, "speed, m/s")):
        axes.set_ylabel(label)
        axes.set_ylim(bottom=min(0, series.speeds.min()) if axes is speeds else 0, top=1.05 * axes.get_ylim()[1])
        axes.grid(alpha=0.3)
    speeds.set_xlabel("seconds since the bag's start")
    return _pixels(figure)


def draw_track(series: Series, marked_s: Sequence[float]) -> Array:
    """The track, coloured by the first checkpoint's displacement, with some moments numbered from 1."""
    figure = Figure((7, 5), _DPI, layout="constrained")
    axes = figure.subplots()
    (x, y), values = (series.positions - series.positions[0]).T, series.displacements[0]
    size = 30 if len(x) < _FEW else 8
    axes.scatter(x[np.isnan(values)], y[np.isnan(values)], size, color="0.8", label="not scored")
    order = np.argsort(values)[: np.isfinite(values).sum()]  # the worst on top
    if len(order):
        figure.colorbar(axes.scatter(x[order], y[order], size, values[order], vmin=0), label="mean displacement, m")
    axes.plot(0, 0, "k+", ms=14, label="start")
    for number, second in enumerate(marked_s, 1):
        at = int(np.abs(series.seconds - second).argmin())
        axes.annotate(str(number), (x[at], y[at]), (6, 6), textcoords="offset points", weight="bold")
    axes.set(xlabel="x from the start, m", ylabel="y from the start, m")
    axes.set_aspect("equal", "datalim")
    axes.margins(0.08)
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False)
    axes.grid(alpha=0.3)
    return _pixels(figure)


def _pixels(figure: Figure) -> Array:
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3]
