"""Where a point is along and beside the centreline, and crossings of stop lines."""

import math
from typing import NamedTuple

import numpy as np

from emplan_ros.core.geometry import Array
from emplan_ros.scoring.compiled import compiled, inlined
from emplan_ros.scoring.scene import STEPS
from emplan_ros.scoring.tracker import COS, SIN, X, Y

RUN = 12  # segments that are ruled out together


class LineIndex(NamedTuple):
    first_run: Array  # [scenes + 1]
    bounds: Array  # [runs, 4] least x and y, greatest x and y
    segments: Array  # [runs, RUN, 6] x, y, cos, sin, length, and the arc length at the start


def index_lines(vertices: Array, counts: Array) -> LineIndex:
    """From the centrelines of all scenes, joined, with `counts` vertices to each."""
    first_run = np.zeros(len(counts) + 1, np.int64)
    for scene in range(len(counts)):
        first_run[scene + 1] = first_run[scene] + (counts[scene] + RUN - 2) // RUN
    extents, segments = np.empty((first_run[-1], 4)), np.empty((first_run[-1], RUN, 6))
    at = 0
    for scene in range(len(counts)):
        last, arc = at + counts[scene] - 1, 0.0
        x, y = vertices[at, 0] + 0.0, vertices[at, 1] + 0.0
        for run in range(first_run[scene], first_run[scene + 1]):
            extent = extents[run]
            extent[0], extent[1], extent[2], extent[3] = x, y, x, y
            for segment in segments[run]:
                at = min(at + 1, last)  # the last run is filled up with segments of no length
                dx, dy = vertices[at, 0] - x, vertices[at, 1] - y
                length = math.sqrt(dx * dx + dy * dy)
                segment[0], segment[1], segment[4], segment[5] = x, y, length, arc
                segment[2], segment[3] = dx / max(length, 1e-30), dy / max(length, 1e-30)
                x, y, arc = x + dx, y + dy, arc + length
                extent[0], extent[1] = min(extent[0], x), min(extent[1], y)
                extent[2], extent[3] = max(extent[2], x), max(extent[3], y)
        at = last + 1
    return LineIndex(first_run, extents, segments)


@compiled
def arc_position(index: LineIndex, scene: int, x: float, y: float) -> float:
    """`core.geometry.project` on a scene's centreline."""
    first, end = index.first_run[scene], index.first_run[scene + 1]
    likeliest, least = first, math.inf
    for run in range(first, end):
        squared = _to_bounds(index, run, x, y)
        if squared < least:
            likeliest, least = run, squared
    least, arc = _to_run(index, likeliest, x, y)
    for run in range(first, end):
        if run != likeliest and _to_bounds(index, run, x, y) <= least:
            squared, along = _to_run(index, run, x, y)
            if squared < least or (squared == least and along < arc):
                least, arc = squared, along
    return arc


@inlined
def run_within(index: LineIndex, scene: int, x: float, y: float, radius: float, guess: int) -> int:
    """A run of the centreline that is so near to the point, or -1. The `guess`, an earlier answer, is tried first."""
    first, end = index.first_run[scene], index.first_run[scene + 1]
    run = max(guess, first)
    for _ in range(end - first):
        if _to_bounds(index, run, x, y) <= radius * radius and _to_run(index, run, x, y)[0] <= radius * radius:
            return run
        run = run + 1 if run + 1 < end else first
    return -1


@inlined
def _to_bounds(index: LineIndex, run: int, x: float, y: float) -> float:
    """The squared distance."""
    extent = index.bounds[run]
    dx, dy = x - min(max(x, extent[0]), extent[2]), y - min(max(y, extent[1]), extent[3])
    return float(dx * dx + dy * dy)


@inlined
def _to_run(index: LineIndex, run: int, x: float, y: float) -> tuple[float, float]:
    """The squared distance to the closest point, and its arc length."""
    least, arc = math.inf, 0.0
    for number in range(RUN):
        segment = index.segments[run, number]
        dx, dy = x - segment[0], y - segment[1]
        along = min(max(dx * segment[2] + dy * segment[3], 0.0), segment[4])
        squared = (dx - along * segment[2]) ** 2 + (dy - along * segment[3]) ** 2
        if squared < least:
            least, arc = squared, segment[5] + along
    return least, arc


@compiled
def red_crossing(ends: Array, red: Array, motion: Array, front_m: float) -> int:
    """The first step at which the bumper has just crossed one of [lines, 2, 2] forwards while it is red, or -1."""
    first = STEPS
    for line in range(len(ends)):
        dx, dy = ends[line, 1, 0] - ends[line, 0, 0], ends[line, 1, 1] - ends[line, 0, 1]
        was_past = was_along = 1.0
        for step in range(first):
            x = motion[X, step] + front_m * motion[COS, step] - ends[line, 0, 0]
            y = motion[Y, step] + front_m * motion[SIN, step] - ends[line, 0, 1]
            past, along = y * dx - x * dy, x * dx + y * dy
            if past > 0 >= was_past and red[line, step]:
                share = (was_along + (along - was_along) * was_past / (was_past - past)) / (dx * dx + dy * dy)
                if 0 <= share <= 1:
                    first = step
                    break
            was_past, was_along = past, along
    return first if first < STEPS else -1
