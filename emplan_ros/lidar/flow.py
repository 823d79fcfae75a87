"""Which clusters of a sweep move, and how fast, from earlier sweeps.

A cluster moves only on evidence: it is where the LiDAR saw through before, or was where it sees through now, and one
velocity lays it onto both earlier sweeps. All else stands, which is what a hedge that looks different each time does.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from emplan_ros.core.geometry import Array
from emplan_ros.lidar.ground import RANGE_M
from emplan_ros.lidar.sweep import Sweep

TOP_SPEED, RUNNING_SPEED, LEAST_SPEED = 30.0, 3.0, 0.5  # m/s
LARGEST_M, FEW = 20.0, 5
SHOWN = 0.15  # the share of a cluster that must have been seen through
THROUGH_M = 0.25  # beyond a place, for it to count as empty
CELL_M, MISS_M = 0.2, 0.6  # a point that lies further from any earlier one is missed, however far
FIT_M, GAIN_M = 0.3, 0.08  # the largest mean miss of a velocity, and the least by which it must beat standing
LEAST_CHANGE_M = 0.15
MOST_PAIRS = 200
# Parts of a vehicle that are clusters of their own, such as its roof, lie this far along and across its course.
VEHICLE_PARTS_M, PERSON_PARTS_M = (6.0, 0.9), (1.2, 0.4)
VEHICLE_M, WHOLE_SPEED = 1.2, 1.0
_SAMPLES = (np.arange(16) + 0.5) / 16
_NUDGES = np.array([0, 1, -1, 1j, -1j, 1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j])
_SIDE = int(3 * RANGE_M / CELL_M)  # with room for a square of that range, however it is turned
_STAMP = sorted(
    ((x * _SIDE + y, round(100 * CELL_M * math.hypot(x, y))) for x in range(-2, 3) for y in range(-2, 3)),
    key=lambda each: -each[1],
)


@dataclass(frozen=True, eq=False)
class IndexedSweep:
    """A sweep, ready to be compared. Places and velocities are complex numbers, x + iy, in the odometry's frame."""

    second: float
    sweep: Sweep

    @cached_property
    def points(self) -> Array:
        return self.sweep.points[:, 0] + 1j * self.sweep.points[:, 1]

    @cached_property
    def starts(self) -> Array:
        """[C] the index of each cluster's first point."""
        return np.flatnonzero(np.diff(self.sweep.clusters, prepend=-1))

    @cached_property
    def counts(self) -> Array:
        return np.diff(self.starts, append=len(self.points))

    @cached_property
    def marks(self) -> Array:
        """[C, 5] the mean of each cluster, and the corners of its bounds."""
        (left, low), (right, high) = (
            each.reduceat(self.sweep.points, self.starts).T for each in (np.minimum, np.maximum)
        )
        mean = np.add.reduceat(self.points, self.starts) / self.counts
        return np.stack([mean, left + 1j * low, left + 1j * high, right + 1j * low, right + 1j * high], -1)

    @cached_property
    def sizes(self) -> Array:
        return np.asarray(abs(self.marks[:, 4] - self.marks[:, 1]))

    @cached_property
    def samples(self) -> Array:
        """[C, 16] points of each cluster."""
        return np.asarray(self.points[self.starts[:, None] + (_SAMPLES * self.counts[:, None]).astype(np.intp)])

    def misses(self, places: Array) -> Array:
        """The distance from each place to the nearest point, up to MISS_M."""
        return np.asarray(self._centimetres.take(self._cells(places), mode="clip") * np.float32(0.01))

    def sees_through(self, places: Array) -> Array:
        return self.sweep.sees_through(places, THROUGH_M)

    @cached_property
    def _centimetres(self) -> Array:
        """Stamping the few cells around each point, the nearest last, is much quicker than a distance transform."""
        grid, cells = np.full(_SIDE * _SIDE, round(100 * MISS_M), np.uint8), self._cells(self.points)
        for offset, centimetres in _STAMP:
            grid[cells + offset] = centimetres
        return grid

    def _cells(self, places: Array) -> Array:
        x, y = self.sweep.pose[:2] / CELL_M - _SIDE / 2
        return np.asarray(
            (places.real / CELL_M - x).astype(np.intp) * _SIDE + (places.imag / CELL_M - y).astype(np.intp)
        )


def cluster_velocities(
    now: IndexedSweep, recent: Sequence[IndexedSweep], older: Sequence[IndexedSweep], expected: Array
) -> tuple[Array, Array]:
    """[C] velocities, zero for what stands, and which are as `expected` from the last sweep (NaN where nothing is).

    A walker hardly leaves their own outline between the `recent` sweeps, so small things are also sought in `older`
    ones. In both, the oldest comes first.
    """
    velocities, sure = np.zeros(len(now.starts), complex), np.zeros(len(now.starts), bool)
    if not recent or not all(len(look.points) for look in (now, *recent, *older)):
        return velocities, sure
    standing = _miss(now, recent, np.arange(len(velocities)), velocities[:, None])[:, 0]
    changed = np.flatnonzero((standing > LEAST_CHANGE_M) & (now.sizes < LARGEST_M))
    cluster, *found = _match(now, recent, changed, expected, TOP_SPEED)
    velocities[cluster], sure[cluster] = found
    if older:
        small = np.flatnonzero(~sure & (now.sizes < VEHICLE_M) & (standing > LEAST_CHANGE_M / 3))
        cluster, *found = _match(now, older, small, expected, RUNNING_SPEED)
        velocities[cluster], sure[cluster] = found
    _join_parts(now, recent, velocities, sure, standing)
    return velocities, sure


def _match(
    now: IndexedSweep, earlier: Sequence[IndexedSweep], among: Array, expected: Array, top_speed: float
) -> tuple[Array, Array, Array]:
    """The clusters `among` some that move, their velocities, and whether each is as expected."""
    cluster, guesses = _guesses(now, earlier[0], among, expected, top_speed)
    if not len(cluster):
        return cluster, guesses[:, 0], cluster > 0
    misses = _miss(now, earlier, cluster, guesses) + _surprise(guesses, expected[cluster])
    order = np.lexsort((misses.min(1), cluster))
    best = order[np.diff(cluster[order], prepend=-1) > 0]
    cluster, found = cluster[best], guesses[best, misses[best].argmin(1)]
    span_s, rows = now.second - earlier[0].second, np.arange(len(cluster))
    for step_m in (0.25, 0.1):
        tried = found[:, None] + _NUDGES * (step_m / span_s)
        misses = _miss(now, earlier, cluster, tried)
        chosen = (misses + _surprise(tried, expected[cluster])).argmin(1)
        found, miss = tried[rows, chosen], misses[rows, chosen]

    samples = now.samples[cluster]
    origins = samples - found[:, None] * span_s
    shown = np.maximum(earlier[0].sees_through(samples).mean(1), now.sees_through(origins).mean(1)) > SHOWN
    # In a row of posts, each of which returns now and then, any one could have come from another.
    shown &= (now.counts[cluster] >= FEW) | (abs(found) < RUNNING_SPEED)
    shown &= (now.sizes[cluster] > VEHICLE_M) | (now.misses(origins).mean(1) > GAIN_M + LEAST_CHANGE_M)
    agrees = abs(found - expected[cluster]) < 0.7 + 0.3 * abs(found)
    standing = _miss(now, earlier, cluster, 0 * found[:, None])[:, 0]
    fits = (miss < FIT_M) & (miss < standing - GAIN_M) & (abs(found) > LEAST_SPEED)
    moves = fits & ((now.counts[cluster] >= FEW) | (standing > FIT_M)) & (shown | agrees)
    return cluster[moves], found[moves], agrees[moves]


def expectations(now: IndexedSweep, last: IndexedSweep, velocities: Array) -> Array:
    """[C] the velocity of the cluster of the last sweep that was heading for each one's place, or NaN."""
    moving = np.flatnonzero(velocities)
    if not len(moving) or not len(now.points):
        return np.full(len(now.starts), np.nan, complex)
    gaps = abs(now.marks[:, :1] - last.marks[moving, 0] - velocities[moving] * (now.second - last.second))
    gaps -= last.sizes[moving] / 3
    return np.where(gaps.min(1) < MISS_M, velocities[moving[gaps.argmin(1)]], np.nan)


def _guesses(
    now: IndexedSweep, before: IndexedSweep, among: Array, expected: Array, top_speed: float
) -> tuple[Array, Array]:
    """[P] clusters and [P, 5] velocities: those expected, and those that bring an earlier cluster of their size."""
    span_s = now.second - before.second
    new, old = among[now.counts[among] > 1], np.flatnonzero(before.counts > 1)
    arrived = before.sees_through(now.samples[new, ::2]).mean(1) > SHOWN
    left = now.sees_through(before.samples[old, ::2]).mean(1) > SHOWN
    first, second = np.nonzero(arrived[:, None] | left)
    new, old = new[first], old[second]
    gaps, ratios = now.marks[new, 0] - before.marks[old, 0], now.counts[new] / before.counts[old]
    alike = np.flatnonzero(
        (gaps.real**2 + gaps.imag**2 < (top_speed * span_s) ** 2) & (ratios <= 3) & (ratios >= 1 / 3)
    )
    nearest = alike[np.argsort(abs(now.marks[new[alike], 0] - complex(*now.sweep.pose[:2])))[:MOST_PAIRS]]
    known = among[abs(expected[among]) < top_speed]
    brought = (now.marks[new[nearest]] - before.marks[old[nearest]]) / span_s
    return np.concatenate([new[nearest], known]), np.vstack([brought, expected[known, None] + _NUDGES[:5]])


def _surprise(velocities: Array, expected: Array) -> Array:
    """A small cost, in metres. It settles what the shape leaves open, such as a flat side's speed along itself."""
    return np.asarray(0.02 * np.fmin(abs(velocities - expected[:, None]), 4))


def _miss(now: IndexedSweep, earlier: Sequence[IndexedSweep], cluster: Array, velocities: Array) -> Array:
    """[P, V] how far, on average, [P] clusters miss the earlier sweeps if they came at [P, V] velocities."""
    samples = now.samples[cluster, None]
    misses = sum(look.misses(samples - velocities[..., None] * (now.second - look.second)) for look in earlier)
    return np.asarray(misses @ np.full(len(_SAMPLES), 1 / len(_SAMPLES) / len(earlier), np.float32))


def _join_parts(
    now: IndexedSweep, earlier: Sequence[IndexedSweep], velocities: Array, sure: Array, standing: Array
) -> None:
    """A vehicle's roof and far side move with it, though nothing shows that.

    What clearly stood there before is never taken along. It is only put in doubt, where the vehicle has just been.
    """
    wholes = np.flatnonzero(sure & (abs(velocities) > WHOLE_SPEED))
    if not len(wholes):
        return
    speeds = abs(velocities[wholes])
    course = velocities[wholes] / speeds
    seen, centres = now.samples[wholes] / course[:, None], now.marks[:, :1] / course
    along, across = (
        np.maximum(axis(seen).min(1) - axis(centres), axis(centres) - axis(seen).max(1)) for axis in (np.real, np.imag)
    )
    most_along, most_across = np.where(now.sizes[wholes, None] > VEHICLE_M, VEHICLE_PARTS_M, PERSON_PARTS_M).T
    stood = (standing < LEAST_CHANGE_M) & (now.counts > 2)
    most_along = np.where(stood[:, None], np.minimum(most_along, speeds * (now.second - earlier[0].second)), most_along)
    smaller = now.counts[:, None] < np.where(sure[:, None], 1, 2) * now.counts[wholes]
    inside = smaller & (along < most_along) & (across < most_across)
    parts = np.flatnonzero(inside.any(1))
    theirs = velocities[wholes[(inside[parts] * now.counts[wholes]).argmax(1)]]
    fits = _miss(now, earlier, parts, theirs[:, None])[:, 0] < standing[parts] + GAIN_M
    velocities[parts], sure[parts] = theirs, (fits | (standing[parts] > FIT_M)) & ~stood[parts]
