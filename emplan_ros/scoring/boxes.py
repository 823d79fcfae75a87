"""Rectangles in the plane."""

import math
from typing import NamedTuple

from emplan_ros.scoring.compiled import compiled, inlined


class Box(NamedTuple):
    x: float  # of the centre
    y: float
    cos: float
    sin: float
    half_length: float
    half_width: float


@inlined
def separation(one: Box, other: Box) -> float:
    """The widest gap along an axis of either box. It is at most their distance, and above 0 only if they are apart."""
    along, across, other_along, other_across = gaps(one, other)
    return max(max(along, across), max(other_along, other_across))


@inlined
def gaps(one: Box, other: Box) -> tuple[float, float, float, float]:
    """The gap along each of the boxes' four axes. Called from Python, it takes boxes of arrays too."""
    dx, dy = other.x - one.x, other.y - one.y
    cos, sin = abs(one.cos * other.cos + one.sin * other.sin), abs(one.cos * other.sin - one.sin * other.cos)
    return _axis_gaps(one, other, dx, dy, cos, sin) + _axis_gaps(other, one, dx, dy, cos, sin)


@inlined
def _axis_gaps(one: Box, other: Box, dx: float, dy: float, cos: float, sin: float) -> tuple[float, float]:
    along = abs(dx * one.cos + dy * one.sin) - one.half_length - cos * other.half_length - sin * other.half_width
    across = abs(dy * one.cos - dx * one.sin) - one.half_width - sin * other.half_length - cos * other.half_width
    return along, across


@compiled
def distance(one: Box, other: Box) -> float:
    if separation(one, other) <= 0:
        return 0.0
    least = math.inf
    for number in range(4):
        least = min(least, _squared_distance(one, corner(other, number)), _squared_distance(other, corner(one, number)))
    return math.sqrt(least)


@inlined
def _squared_distance(box: Box, point: tuple[float, float]) -> float:
    dx, dy = point[0] - box.x, point[1] - box.y
    along = max(abs(dx * box.cos + dy * box.sin) - box.half_length, 0.0)
    across = max(abs(dy * box.cos - dx * box.sin) - box.half_width, 0.0)
    return along * along + across * across


@inlined
def corner(box: Box, number: int) -> tuple[float, float]:
    """Corners 0 and 1 are at the front."""
    forward = box.half_length if number < 2 else -box.half_length
    left = box.half_width if number % 2 == 0 else -box.half_width
    return box.x + forward * box.cos - left * box.sin, box.y + forward * box.sin + left * box.cos


@inlined
def bounds(box: Box) -> tuple[float, float, float, float]:
    """The least x and y, then the greatest."""
    reach_x = abs(box.cos) * box.half_length + abs(box.sin) * box.half_width
    reach_y = abs(box.sin) * box.half_length + abs(box.cos) * box.half_width
    return box.x - reach_x, box.y - reach_y, box.x + reach_x, box.y + reach_y
