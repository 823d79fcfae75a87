"""Plans held against the driven path. All is computed from one small record for each moment."""

from typing import Any

import numpy as np

from emplan_ros.core.geometry import Array, rotate, wrap
from emplan_ros.core.plan import PLAN_TIMES
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.scoring import score
from emplan_ros.scoring.scene import Polygons, Scene

_PATH = (np.float32, (len(PLAN_TIMES), 3))  # in the ego frame
MOMENT = np.dtype(
    [
        ("stamp_ns", np.int64),
        ("second", np.float64),  # of the frames' arrival, since the bag's start
        ("pose", np.float64, 3),
        ("velocity", np.float32, 2),
        ("acceleration", np.float32, 2),
        ("plan", *_PATH),
        ("driven", *_PATH),
        ("scored", np.bool_),  # whether the driven path is one that a plan can be held against
        ("parked", np.bool_),
        ("stop", np.bool_),
        ("jump_m", np.float32),  # from the plan before; NaN where there is none
        ("planning_ms", np.float32),
        ("delay_ms", np.float32),  # from the frames' stamp to their arrival
    ]
)
HORIZONS_S = (1, 2, 3, 4)
_COMFORT_BATCH = 256
_OTHER_CLOCK_MS = 10_000
_LATEST_S = 2.0  # between two planners' plans for one set of frames
_START_UP_S = 2.0  # for every sensor to be heard, and a video's first key frame


def displacement(paths: Array, moments: Array) -> Array:
    """The mean distance of each [9, 3] path from the driven one, t = 0 left out. NaN where a moment is not scored."""
    distances = np.linalg.norm((paths - moments["driven"])[..., 1:, :2], axis=-1)
    return np.where(moments["scored"], distances.mean(-1), np.nan)


def constant_velocity(moments: Array) -> Array:
    """Paths that go straight on, at the velocity of the moment."""
    paths = np.zeros_like(moments["plan"])
    paths[..., :2] = moments["velocity"][..., None, :] * PLAN_TIMES[:, None]
    return paths


def errors(paths: Array, moments: Array) -> dict[str, Any] | None:
    """Means over the scored moments. Along and across are absolute, and relative to the driven heading."""
    if not moments["scored"].any():
        return None
    mean = displacement(paths, moments)[moments["scored"]]
    moving = ~moments["parked"][moments["scored"]]
    result: dict[str, Any] = {
        "mean_displacement_m": _number(mean.mean()),
        "mean_displacement_moving_m": _number(mean[moving].mean()) if moving.any() else None,
        "p95_displacement_m": _number(np.percentile(mean, 95)),
    }
    for horizon in HORIZONS_S:
        step = int(np.searchsorted(PLAN_TIMES, horizon))
        planned, driven = paths[moments["scored"], step], moments["driven"][moments["scored"], step]
        along, across = np.abs(rotate(planned - driven, -driven[:, 2])).T
        result[f"at_{horizon}s"] = {
            "displacement_m": _number(np.hypot(along, across).mean()),
            "along_m": _number(along.mean()),
            "across_m": _number(across.mean()),
            "heading_deg": _number(np.degrees(np.abs(wrap(planned[:, 2] - driven[:, 2]))).mean()),
        }
    return result


def comfortable_shares(moments: Array, vehicle: Vehicle) -> dict[str, float] | None:
    """Of the scored moments, by the scorer's comfort check on a car that tracks the plan, or the driven path."""
    nowhere, line = Polygons.from_rings([]), np.array([[0.0, 0.0], [1.0, 0.0]])
    scored, comfortable = np.flatnonzero(moments["scored"]), np.zeros(2)
    for first in range(0, len(scored), _COMFORT_BATCH):
        some = moments[scored[first : first + _COMFORT_BATCH]]
        scenes = [Scene(moment["velocity"], moment["acceleration"], nowhere, line) for moment in some]
        paths = np.stack([some["plan"], some["driven"]], axis=1)[:, :, 1:]
        comfortable += score(scenes, paths, vehicle).comfort.sum(0).numpy() / len(scored)
    return {"plans": _number(comfortable[0]), "driven": _number(comfortable[1])} if len(scored) else None


def lateral_acceleration(paths: Array, moments: Array) -> Array:
    """The peak of each scored path, in m/s². NAVSIM's comfort check sees it only at the start."""
    steps = np.diff(paths[moments["scored"]], axis=1)
    peaks: Array = np.abs(np.hypot(steps[..., 0], steps[..., 1]) * wrap(steps[..., 2])).max(1) / PLAN_TIMES[1] ** 2
    return peaks


def spread(values: Array) -> dict[str, float] | None:
    known = values[np.isfinite(values)]
    if not len(known):
        return None
    return dict(zip(("median", "p95", "max"), map(_number, np.percentile(known, [50, 95, 100])), strict=True))


def delays(moments: Array) -> dict[str, float] | None:
    """From the stamps to the arrivals, in ms, where both are on one clock."""
    return spread(np.where(np.abs(moments["delay_ms"]) < _OTHER_CLOCK_MS, moments["delay_ms"], np.nan))


class MomentIndex:
    """Finds a moment among those of another planner."""

    def __init__(self, moments: Array) -> None:
        self.moments = moments
        self._order = np.argsort(moments["stamp_ns"], kind="stable")
        self._stamps = moments["stamp_ns"][self._order]

    def find(self, moment: Array) -> int:
        """The index, or -1. A clock that is set back repeats stamps, so of equal ones the nearest in the bag counts."""
        first, end = self._stamps.searchsorted([moment["stamp_ns"], moment["stamp_ns"] + 1])
        gaps = [(abs(self.moments["second"][at] - moment["second"]), int(at)) for at in self._order[first:end]]
        return min(gaps)[1] if gaps and min(gaps)[0] < _LATEST_S else -1


def planned_share(seconds: Array, span_s: tuple[float, float], max_rate_hz: float | None) -> float:
    """Of a span of the bag, the share that does not lie in a gap between the moments that were planned."""
    slowest = max(1.0, 1 / (max_rate_hz or 1))
    usual = min(float(np.median(np.diff(seconds))), slowest) if len(seconds) > 1 else slowest
    gaps = np.diff([min(span_s[0] + _START_UP_S, seconds[0]), *seconds, span_s[1]])
    missing = (gaps[gaps > max(2.5 * usual, 0.25)] - usual).sum()
    return max(1 - float(missing) / max(span_s[1] - span_s[0], 1e-3), 0.0)


def compare(first: Array, second: Array) -> dict[str, Any]:
    """Two checkpoints' mean displacements at the same moments, NaN where either has none."""
    both = np.isfinite(first) & np.isfinite(second)
    first, second = first[both], second[both]
    return {
        "moments": int(both.sum()),
        "first_better": int((first < second).sum()),
        "second_better": int((second < first).sum()),
        "first_minus_second_m": _number((first - second).mean()) if both.any() else None,
    }


def _number(value: Any) -> float:
    return round(float(value), 4)
