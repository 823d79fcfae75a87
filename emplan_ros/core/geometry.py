"""Planar poses (x, y, heading) and polylines, in float64. Metres and radians."""

from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Angle = TypeVar("Angle", bound=Any)


def wrap(angle: Angle) -> Angle:
    """The same angle in [-pi, pi), for a float, an array or a tensor."""
    wrapped: Angle = (angle + np.pi) % (2 * np.pi) - np.pi
    return wrapped


def rotate(vectors: Array, angle: float | Array) -> Array:
    """[..., 2] vectors turned counter-clockwise."""
    cos, sin = np.cos(angle), np.sin(angle)
    x, y = vectors[..., 0], vectors[..., 1]
    return _side_by_side([cos * x - sin * y, sin * x + cos * y])


def to_world(origin: Array, local: Array) -> Array:
    """[..., 2] points or [..., 3] poses given in the frame of the pose `origin`, in its parent frame."""
    world = np.array(local, dtype=np.float64)
    world[..., :2] = rotate(world, origin[2]) + origin[:2]
    world[..., 2:] = wrap(world[..., 2:] + origin[2])
    return world


def to_local(origin: Array, world: Array) -> Array:
    """The inverse of `to_world`."""
    local = np.array(world, dtype=np.float64)
    local[..., :2] = rotate(local[..., :2] - origin[:2], -origin[2])
    local[..., 2:] = wrap(local[..., 2:] - origin[2])
    return local


def interpolate(at: float | Array, knots: Array, path: Array) -> Array:
    """[N, 2] points or [N, 3] poses, linear between rising `knots` (times or arc lengths), held at the ends."""
    columns = [np.interp(at, knots, path[:, 0]), np.interp(at, knots, path[:, 1])]
    if path.shape[1] == 3:
        columns.append(wrap(np.interp(at, knots, unwrap(path[:, 2]))))
    return _side_by_side(columns)


def unwrap(headings: Array) -> Array:
    """NumPy's, which is slow, only where the [N] headings do jump."""
    return np.unwrap(headings) if np.abs(headings[1:] - headings[:-1]).max(initial=0) >= np.pi else headings


def arc_lengths(line: Array) -> Array:
    """The distance along an [N, 2 or more] polyline to each of its vertices."""
    return np.concatenate([[0.0], np.hypot(line[1:, 0] - line[:-1, 0], line[1:, 1] - line[:-1, 1]).cumsum()])


def project(line: Array, points: Array) -> tuple[Array, Array]:
    """For [..., 2] points, the arc length of the closest point of a polyline, and the distance to it.

    The line has two vertices or more, which may repeat. A tie goes to the earliest.
    """
    # Only ufuncs: for one point, NumPy's helpers take several times as long as the arithmetic.
    steps, offsets = line[1:, :2] - line[:-1, :2], points[..., None, :2] - line[:-1, :2]
    squared = _dot(steps, steps)
    fraction = np.minimum(np.maximum(_dot(offsets, steps) / (squared + (squared == 0)), 0), 1)
    misses = offsets - fraction[..., None] * steps
    distances = np.sqrt(_dot(misses, misses))
    nearest = distances.argmin(-1)
    at = (*np.indices(nearest.shape, sparse=True), nearest) if nearest.ndim else nearest
    return (arc_lengths(line)[:-1] + fraction * np.sqrt(squared))[at], distances[at]


def as_complex(points: Array) -> Array:
    """[..., 2 or more] points as x + iy."""
    numbers: Array = np.ascontiguousarray(points[..., :2], np.float64).view(np.complex128)[..., 0]
    return numbers


def rejoin(offset: float, slope: float, length: float, along: Array) -> tuple[Array, Array]:
    """Offsets and slopes, `along` a line, of the cubic that starts beside it and has joined it after `length`."""
    share = np.minimum(along / length, 1)
    offsets = (1 - share) ** 2 * (offset * (1 + 2 * share) + slope * length * share)
    return offsets, (1 - share) * (slope * (1 - 3 * share) - 6 * offset * share / length)


def box_corners(poses: Array, sizes: Array) -> Array:
    """[..., 4, 2] corners of boxes with [..., 3] centre poses and [..., 2] (length, width), from front left."""
    signs = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]]) / 2
    corners: Array = rotate(signs * sizes[..., None, :], poses[..., None, 2]) + poses[..., None, :2]
    return corners


def _dot(first: Array, second: Array) -> Array:
    products: Array = first * second
    return products[..., 0] + products[..., 1]


def _side_by_side(columns: list[Any]) -> Array:
    """`np.stack(columns, -1)`, whose checks take longer than the work on the few poses of a plan."""
    joined = np.empty((*columns[0].shape, len(columns)), columns[0].dtype)
    for index, column in enumerate(columns):
        joined[..., index] = column
    return joined


def cubic_spline_matrix(knots: Array, at: Array) -> Array:
    """Times the values at the knots, it gives SciPy's `CubicSpline` at `at`. SciPy would add 140 MB to a vehicle."""

    def basis(x: Array) -> Array:
        return np.column_stack([np.vander(x, 4), np.maximum(x[:, None] - knots[2:-2], 0) ** 3])

    return np.asarray(np.linalg.solve(basis(knots).T, basis(at).T).T)
