"""What only the pixels tell: a camera that shows nothing or nothing new, and one that turns against the odometry."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import cv2
import numpy as np

from emplan_ros.core.faults import Code, Fault
from emplan_ros.core.geometry import Array, wrap
from emplan_ros.core.observation import Observation
from emplan_ros.core.stamps import SECOND
from emplan_ros.sensors.strip import Pixels
from emplan_ros.sensors.table import Warp

# The strip is sampled on this grid, and averaged over cells, which takes out the noise.
_GRID, _CELL = (384, 96), 8
_LEAST_CELLS = 16  # below the horizon. A camera that gives only sky or a sliver may well be featureless
# An edge stands out by so many grey levels, and from the noise; a picture has edges in this share of its cells.
_EDGE_LEVELS, _EDGE_OVER_NOISE, _EDGE_SHARE = 2.0, 1.8, 0.03
_FROZEN_M = 10.0  # of driving, in which the view ahead always changes
# The view ahead, near the horizon, moves by what the car has turned.
_AHEAD, _BELOW, _ABOVE = np.radians([24, -3, 12])
_LEAST_TURN, _MOST_TURN, _LONGEST_NS = math.radians(3), math.radians(14), 3 * SECOND // 2
_BETTER_FIT, _VOTES = 0.75, 3


class _View(NamedTuple):
    stamp_ns: int
    pose: Array
    resets: int
    grey: Array  # on the grid
    cells: Array  # flat


class ViewCheck:
    """For the strips of one table, in their order."""

    def __init__(self, rays: Array, warps: Mapping[str, Warp], front: str) -> None:
        """`rays` are the directions of the strip's pixels, and `warps` the part of each camera."""
        self._front, self._strides = front, (max(len(rays) // _GRID[1], 1), max(rays.shape[1] // _GRID[0], 1))
        x, y, z = np.moveaxis(self._sampled(rays.astype(np.float32)), -1, 0)
        self._triples: dict[str, Array] = {}  # by camera, [3, N] flat indices of cells in a row or a column
        owned = {}
        for topic, warp in warps.items():
            mask = np.zeros(rays.shape[:2], np.float32)
            mask[:, warp.columns] = warp.pixels[..., 0] >= 0
            owned[topic] = self._sampled(mask)
            cells = _cells(owned[topic]) > 0.999
            if (cells & (_cells(z) < 0)).sum() >= _LEAST_CELLS and (triples := _triples(cells)).size:
                self._triples[topic] = triples
        self._columns = np.flatnonzero((np.abs(np.arctan2(y, x)) < _AHEAD).all(0))
        seen = (owned[front] > 0) & (z > _BELOW) & (z < _ABOVE)
        self._rows = np.flatnonzero(seen[:, self._columns].all(1))
        self._azimuths = np.arctan2(y, x)[self._rows[:1], self._columns[:, None]].ravel()
        self._last_new: _View | None = None  # the first view that looked like the present one
        self._before_turn: _View | None = None
        self._votes = 0  # for a mirror, from 0 to _VOTES
        self._mirrored = False

    def fault(self, seen: Observation, resets: int, odometry_topic: str) -> Fault | None:
        grey = cv2.cvtColor(self._sampled(seen.strip), cv2.COLOR_RGB2GRAY).astype(np.float32)
        view = _View(seen.stamp_ns, seen.ego.pose, resets, grey, _cells(grey).ravel())
        variances = _cells(grey * grey).ravel() - view.cells**2
        for topic, triples in self._triples.items():
            first, middle, last = view.cells[triples]
            noise = math.sqrt(max(np.sort(variances[triples[1]])[len(middle) // 4], 0))  # by the smoother cells
            edge = max(_EDGE_LEVELS, _EDGE_OVER_NOISE * noise)
            # A second difference, since the smooth glow of a covered lens is no picture either.
            if np.count_nonzero(np.abs(first - 2 * middle + last) > edge) < _EDGE_SHARE * len(middle):
                return Fault(Code.BLANK, topic, "its picture shows nothing; check its lens, exposure and driver")
            if topic == self._front and self._is_frozen(view, triples[1], edge / 2):
                return Fault(Code.FROZEN, topic, "frozen, the same view while the car moved; restart it")
        if not self._is_mirrored(view):
            return None
        cause = f"it turns left where {self._front} shows a turn to the right, and the reverse"
        return Fault(Code.MIRRORED, odometry_topic, f"{cause}; yaw must count anticlockwise, and no picture be flipped")

    def _is_frozen(self, now: _View, cells: Array, change: float) -> bool:
        """Noise, a clock in its corner or a video encoder make a frozen picture differ from itself, byte for byte."""
        before = self._last_new
        if (
            before is None
            or before.resets != now.resets
            or np.count_nonzero(np.abs(now.cells[cells] - before.cells[cells]) > change) >= _EDGE_SHARE * len(cells)
        ):
            before = self._last_new = now
        return math.dist(now.pose[:2], before.pose[:2]) > _FROZEN_M

    def _is_mirrored(self, now: _View) -> bool:
        """The fault outlasts the bend that showed it: only bends that agree end it."""
        before = self._before_turn
        if before and before.resets == now.resets and 0 < now.stamp_ns - before.stamp_ns <= _LONGEST_NS:
            turn = float(wrap(now.pose[2] - before.pose[2]))
            if abs(turn) < _LEAST_TURN:
                return self._mirrored
            if abs(turn) <= _MOST_TURN and len(self._azimuths):
                agreeing, still, mirrored = (self._misfit(before, now, sign * turn, abs(turn)) for sign in (1, 0, -1))
                if mirrored < _BETTER_FIT * min(agreeing, still):
                    self._votes = min(self._votes + 1, _VOTES)
                elif agreeing < _BETTER_FIT * mirrored:
                    self._votes = max(self._votes - 1, 0)
                self._mirrored = self._votes == _VOTES or (self._mirrored and self._votes > 0)
        self._before_turn = now
        return self._mirrored

    def _misfit(self, before: _View, now: _View, turn: float, margin: float) -> float:
        """How much the view differs from the one before, had the car turned by so much to the left."""
        inner = np.flatnonzero(np.abs(self._azimuths) < _AHEAD - margin)
        were = np.abs(self._azimuths[inner, None] + turn - self._azimuths).argmin(1)
        difference = now.grey[self._rows][:, self._columns[inner]] - before.grey[self._rows][:, self._columns[were]]
        return float(difference.std())  # whatever the exposure has done

    def _sampled(self, image: Pixels) -> Array:
        if not isinstance(image, np.ndarray):  # Few pixels leave the GPU.
            image = image[:: self._strides[0], :: self._strides[1]].numpy(force=True)
        return image if image.shape[1::-1] == _GRID else cv2.resize(image, _GRID, interpolation=cv2.INTER_NEAREST)


def _cells(grid: Array) -> Array:
    return cv2.resize(grid, None, fx=1 / _CELL, fy=1 / _CELL, interpolation=cv2.INTER_AREA)


def _triples(cells: Array) -> Array:
    index = np.arange(cells.size).reshape(cells.shape)
    triples = np.hstack([np.reshape([each[:-2], each[1:-1], each[2:]], (3, -1)) for each in (index, index.T)])
    return np.asarray(triples[:, cells.ravel()[triples].all(0)])
