"""Distances between bands: stretches of polylines, widened on both sides, with flat ends.

A band is halved until its parts are straight, and a part whose bounding box is too far away is dropped. The slivers
outside the joins are left out. On nuPlan's baselines, with four vertices a metre, they are centimetres wide.
"""

import math
from typing import NamedTuple

from emplan_ros.core.geometry import Array
from emplan_ros.scoring.boxes import Box, distance, separation
from emplan_ros.scoring.compiled import compiled, inlined

# The columns of a table of vertices. The direction is that to the next vertex, and TURNS sums its changes so far.
X, Y, COS, SIN, ARC, HEADING, TURNS = range(7)
COLUMNS = 7
STACK_SHAPE = (64, 4)
_STRAIGHT = 1e-5  # radians


class Band(NamedTuple):
    """From arc length `start`, which is on the segment `first`, to `end`, which is on the segment `last`."""

    first: int
    last: int
    start: float
    end: float
    half_width: float


@inlined
def point_at(table: Array, segment: int, arc: float) -> tuple[float, float]:
    vertex = table[segment]
    return vertex[X] + (arc - vertex[ARC]) * vertex[COS], vertex[Y] + (arc - vertex[ARC]) * vertex[SIN]


@compiled
def outline(table: Array, band: Band, first: int, last: int) -> Box:
    """A box around these segments of a band. Where they are straight, it is that part of the band."""
    start, end = max(band.start, table[first, ARC]), min(band.end, table[last + 1, ARC])
    (x, y), (end_x, end_y) = point_at(table, first, start), point_at(table, last, end)
    dx, dy, length = end_x - x, end_y - y, end - start
    chord, turns = math.sqrt(dx * dx + dy * dy), _turns(table, first, last)
    cos, sin = (dx / chord, dy / chord) if chord > 1e-6 else (table[first, COS], table[first, SIN])
    bulge = math.sqrt(max(length * length - chord * chord, 0.0)) / 2
    return Box(
        x + dx / 2, y + dy / 2, cos, sin, length / 2 + band.half_width * min(turns, 1.0), band.half_width + bulge
    )


@inlined
def _turns(table: Array, first: int, last: int) -> float:
    return float(table[last, TURNS] - table[first, TURNS])


@compiled
def gap(table: Array, one: Band, other: Band, limit: float, stack: Array) -> float:
    """The distance, or `limit` if that is less. The search starts at the end of `one` and the start of `other`."""
    depth = _push(stack, 0, one.first, one.last, other.first, other.last)
    while depth > 0 and limit > 0:
        depth -= 1
        first, last, other_first, other_last = stack[depth, 0], stack[depth, 1], stack[depth, 2], stack[depth, 3]
        box, other_box = outline(table, one, first, last), outline(table, other, other_first, other_last)
        if separation(box, other_box) >= limit:
            continue
        bent, other_bent = _turns(table, first, last) > _STRAIGHT, _turns(table, other_first, other_last) > _STRAIGHT
        if bent and (not other_bent or box.half_length > other_box.half_length):
            middle = (first + last) // 2
            depth = _push(stack, depth, first, middle, other_first, other_last)
            depth = _push(stack, depth, middle + 1, last, other_first, other_last)
        elif other_bent:
            middle = (other_first + other_last) // 2
            depth = _push(stack, depth, first, last, middle + 1, other_last)
            depth = _push(stack, depth, first, last, other_first, middle)
        else:
            limit = min(limit, distance(box, other_box))
    return limit


@inlined
def _push(stack: Array, depth: int, first: int, last: int, other_first: int, other_last: int) -> int:
    stack[depth, 0], stack[depth, 1], stack[depth, 2], stack[depth, 3] = first, last, other_first, other_last
    return depth + 1
