"""Flat convex faces with four corners, and the shapes made of them.

A set of faces is one [N, COLUMNS] array, so that selecting and joining them costs one call a frame. A face shows
from the side where its corners run counter-clockwise. Faces are painted in falling order of their anchor's distance
plus their bias; equals keep their order, so the parts of one thing share an anchor and list what covers last.
"""

from collections.abc import Sequence

import numpy as np

from emplan_ros.core.classes import Class
from emplan_ros.core.geometry import Array

CORNERS, NORMAL, ANCHOR = slice(0, 12), slice(12, 15), slice(15, 18)
BIAS, RADIUS, DETAIL, MATERIAL, CLASS, COLUMNS = range(18, 24)
NO_CLASS = -1  # of what only decorates another face
GROUND_BIAS = 1e4  # times a layer's depth: what lies on the ground is painted before all that stands on it
RANGE_M = 130.0


def faces(corners: Array, material: int | Array, detail: float | Array = np.inf, bias: float | Array = 0.0) -> Array:
    """Faces of [..., 4, 3] corners, each its own anchor. One is left out where `detail` metres are under a pixel."""
    corners = np.reshape(corners, (-1, 4, 3))
    rows = np.empty((len(corners), COLUMNS))
    (ax, ay, az), (bx, by, bz) = (corners[:, 2] - corners[:, 0]).T, (corners[:, 3] - corners[:, 1]).T
    normals = np.stack([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx], -1)
    rows[:, CORNERS] = corners.reshape(-1, 12)
    rows[:, NORMAL] = normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-12)
    rows[:, ANCHOR] = corners.mean(1)
    rows[:, RADIUS] = np.linalg.norm(corners - rows[:, None, ANCHOR], axis=-1).max(1)
    rows[:, BIAS], rows[:, DETAIL], rows[:, MATERIAL], rows[:, CLASS] = bias, detail, material, Class.OTHER
    return rows


def ground(corners: Array, material: int, depth: int, detail: float = np.inf) -> Array:
    """Level faces of [..., 4, 2] corners. Layers of less depth, down to 1, cover those of more."""
    rows = faces(np.concatenate([corners, np.zeros_like(corners[..., :1])], -1), material, detail, depth * GROUND_BIAS)
    rows[:, NORMAL] = (0, 0, 1)
    return rows


def classed(rows: Array, kind: int) -> Array:
    """The same faces, now of this class, but for those that have none."""
    rows[rows[:, CLASS] != NO_CLASS, CLASS] = kind
    return rows


def decoration(corners: Array, material: int, detail: float = np.inf) -> Array:
    """Faces that lie on others, and so add nothing to the class picture."""
    return classed(faces(corners, material, detail), NO_CLASS)


def thing(parts: Sequence[Array], x: float = 0.0, y: float = 0.0) -> Array:
    """Parts that are painted in the given order, as one thing standing at (x, y)."""
    rows = np.concatenate(parts)
    rows[:, ANCHOR] = (x, y, 0)
    return rows


def box(
    x: Sequence[float], y: Sequence[float], z: Sequence[float], top_x: Sequence[float] = (), lean: float = 0
) -> Array:
    """[5, 4, 3] corners of the front, left, back, right and top of a box, whose top may be shorter and narrower."""
    (back, front), (right, left), (top_back, top_front) = x, y, top_x or x
    low = [(front, right, z[0]), (front, left, z[0]), (back, left, z[0]), (back, right, z[0])]
    right, left = right + lean, left - lean
    high = [(top_front, right, z[1]), (top_front, left, z[1]), (top_back, left, z[1]), (top_back, right, z[1])]
    corners = np.array([[0, 1, 5, 4], [1, 2, 6, 5], [2, 3, 7, 6], [3, 0, 4, 7], [4, 5, 6, 7]])
    faces: Array = np.array(low + high, float)[corners]
    return faces


def patch(sides: Array, across: Sequence[float], up: Sequence[float]) -> Array:
    """The part of [..., 4, 3] sides that lies between two fractions of their width and two of their height."""
    u, v = np.array(across)[[0, 1, 1, 0]], np.array(up)[[0, 0, 1, 1]]
    corners: Array = np.stack([(1 - u) * (1 - v), u * (1 - v), u * v, (1 - u) * v], -1) @ sides
    return corners


def disc(centre: Sequence[float], right: Sequence[float], up: Sequence[float]) -> Array:
    """[3, 4, 3] corners of an octagon with these two half axes."""
    angles = np.pi / 4 * (np.array([[0, 1, 2, 3], [3, 4, 7, 0], [4, 5, 6, 7]])[..., None] + 0.5)
    corners: Array = np.add(centre, np.cos(angles) * right + np.sin(angles) * up)
    return corners


def lathe(profile: Sequence[tuple[float, float]], sides: int) -> Array:
    """[N, 4, 3] corners of an upright round shape with these rising (radius, height) pairs."""
    angles, (radii, heights) = 2 * np.pi * np.arange(sides + 1) / sides, np.transpose(profile)[..., None]
    rings = np.stack([radii * np.cos(angles), radii * np.sin(angles), heights + 0 * angles], -1)
    return np.stack([rings[:-1, :-1], rings[:-1, 1:], rings[1:, 1:], rings[1:, :-1]], -2).reshape(-1, 4, 3)


def placed(rows: Array, poses: Array) -> Array:
    """Faces moved from a thing's own frame to [N, 3] poses, one for each face."""
    moved = rows.copy()
    x, y = rows[:, 0:18:3], rows[:, 1:18:3]  # four corners, the normal and the anchor
    cos, sin, is_point = np.cos(poses[:, 2:]), np.sin(poses[:, 2:]), np.array([1.0, 1, 1, 1, 0, 1])
    moved[:, 0:18:3] = cos * x - sin * y + poses[:, :1] * is_point
    moved[:, 1:18:3] = sin * x + cos * y + poses[:, 1:2] * is_point
    return moved


def assembled(models: Sequence[Array], poses: Array, variants: Array, varied: Sequence[int]) -> Array:
    """Each model at its pose, with its variant of the `varied` materials."""
    owner = np.repeat(np.arange(len(models)), [len(model) for model in models])
    rows = placed(np.concatenate([np.empty((0, COLUMNS)), *models]), np.reshape(poses, (-1, 3))[owner])
    rows[:, MATERIAL] += (rows[:, MATERIAL] == np.reshape(varied, (-1, 1))).any(0) * variants[owner]
    return rows
