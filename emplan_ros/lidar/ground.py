"""Each return's height over the ground.

Heights are measured from a surface that is fitted to this very sweep, so neither a slope nor the car's pitch needs to
be known. Rings are not used, so any scan pattern serves.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from emplan_ros.core.geometry import Array
from emplan_ros.scoring.scene import SECTORS

RANGE_M, BIN_M = 60.0, 0.5
BINS = int(RANGE_M / BIN_M)
UNDER_THE_CAR = int(3.0 / BIN_M)  # the bin up to which the road is taken to lie on the fitted surface
ROAD_SLOPE, TERRAIN_SLOPE = 0.015, 0.06  # the most that each departs from the fitted surface
_RADII = ((np.arange(BINS) + 0.5) * BIN_M).astype(np.float32)
_FITTED = np.random.default_rng(0).random(3000)  # which returns, as shares of their count


@dataclass(frozen=True, eq=False)
class Relief:
    """N returns around the LiDAR, with the car's axes. Sector 0 begins straight behind; they run counter-clockwise."""

    x: Array
    y: Array
    radius: Array
    sector: Array
    cell: Array  # index into a flattened [SECTORS, BINS]
    height: Array  # over the fitted surface
    lowest: Array  # [SECTORS, BINS] height, or infinity
    road_z: float  # of the fitted surface under the LiDAR

    @classmethod
    def of(cls, x: Array, y: Array, z: Array) -> "Relief":
        """From float32 returns within RANGE_M, with z = 0 on the road."""
        radius, sector = polar(x, y)
        cell = sector * BINS + np.minimum(radius * (1 / BIN_M), BINS - 1).astype(np.intp)
        level, along, across, bend = _fit_surface(x, y, z).tolist()
        # Something wide and low that fills the view must not pass for a road that has risen.
        height = z - np.minimum(level + along * x + across * y + bend * _bent(x), 0.15 + 0.15 * radius)
        # An echo from below a wet road must not drag the ground down with it.
        lowest = group_min(np.maximum(height, -0.2 - 0.02 * radius), cell, SECTORS * BINS)
        return cls(x, y, radius, sector, cell, height, lowest.reshape(SECTORS, BINS), level)

    def above(self, slope: float) -> Array:
        """[N] heights over the highest ground that rises no faster than `slope` from the returns nearer the car."""
        return np.asarray(self.height - highest_ground(self.lowest, slope).take(self.cell))

    def nearest(self, among: Array) -> Array:
        """[SECTORS] radii of the nearest return that a mask leaves, or infinity."""
        return group_min(np.where(among, self.radius, np.float32(np.inf)), self.sector, SECTORS)

    def farthest(self, among: Array) -> Array:
        """[SECTORS] radii of the farthest return that a mask leaves, or 0."""
        return np.asarray(np.maximum(-group_min(-self.radius * among, self.sector, SECTORS), 0))


def polar(x: Array, y: Array) -> tuple[Array, Array]:
    """The radius and the sector of each point."""
    if not x.size:
        return np.zeros(x.shape, np.float32), np.zeros(x.shape, np.intp)
    behind, right = (-each.astype(np.float32, copy=False).reshape(1, -1) for each in (x, y))
    radius, angle = (each.reshape(x.shape) for each in cv2.cartToPolar(behind, right))
    return radius, np.minimum(angle * (SECTORS / (2 * np.pi)), SECTORS - 1).astype(np.intp)


def highest_ground(lowest: Array, slope: float) -> Array:
    """By cell, flattened: the highest that ground can be which rises no faster than `slope` from the cells before."""
    floor = lowest - slope * _RADII
    floor[:, : UNDER_THE_CAR + 1] = -slope * _RADII[UNDER_THE_CAR]
    floor = np.minimum.accumulate(floor, axis=1) + slope * _RADII
    floor[:, :UNDER_THE_CAR] = 0
    return np.asarray(floor.ravel())


def group_min(values: Array, groups: Array, count: int) -> Array:
    least = np.full(count, np.inf, np.float32)
    np.minimum.at(least, groups, values.astype(np.float32, copy=False))
    return least


def _bent(x: Array) -> Array:
    """A parabola that runs straight on from 30 m."""
    near = np.minimum(abs(x), 30)
    return np.asarray(near * (2 * abs(x) - near))


def _fit_surface(x: Array, y: Array, z: Array) -> Array:
    """A plane, bent along the car for a crest or a dip."""
    some = (_FITTED[: len(_FITTED) * bool(len(x))] * len(x)).astype(np.intp)
    x, y, heights = (each.take(some).astype(float) for each in (x, y, z))
    terms = np.stack([np.ones_like(x), x, y, _bent(x)])
    fit, stiffness = np.zeros(4), np.diag([1e-2, 1, 10, 1e4])
    # It grows from the car's own lane, and shuns what lies above it, which may be a pavement.
    for along, across, above in ((10, 1.5, 0.6), (12, 1.5, 0.2), (15, 2, 0.08), (20, 5, 0.05), (30, 10, 0.04)):
        errors = heights - fit @ terms
        near = terms * ((abs(x) < along) & (abs(y) < across) & (errors < above) & (errors > -2 * above))
        fit = np.linalg.solve(near @ terms.T + stiffness, near @ heights)
    return fit
