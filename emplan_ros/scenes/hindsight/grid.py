"""Masks of the ground around the car, and their outlines."""

from collections.abc import Sequence

import cv2
import numpy as np

from emplan_ros.core.geometry import Array

CELL_M = 0.2
BEHIND_M, ASIDE_M = 10.0, 36.0
_SHIFT = 4  # OpenCV's fractional bits of a pixel
_SPECK_M2 = 0.5


class Grid:
    """Masks are uint8 [y, x]. Points are in the ego frame."""

    def __init__(self, ahead_m: float) -> None:
        self._low = np.array([-BEHIND_M, -ASIDE_M])
        self._size = np.array([(BEHIND_M + ahead_m) / CELL_M, 2 * ASIDE_M / CELL_M]).astype(int)

    def blank(self) -> Array:
        return np.zeros(self._size[::-1], np.uint8)

    def cells(self, points: Array) -> Array:
        """The index of each of [N, 2] points in a flattened mask, or -1 outside."""
        x, y = np.rint((points - self._low) / CELL_M).astype(np.intp).T
        return np.where((x >= 0) & (x < self._size[0]) & (y >= 0) & (y < self._size[1]), y * self._size[0] + x, -1)

    def to_border(self, points: Array, directions: Array) -> Array:
        """How far rays go before they leave the grid."""
        border = self._low + (directions > 0) * self._size * CELL_M
        distances: Array = ((border - points) / np.where(directions == 0, -1e-9, directions)).min(-1).clip(0)
        return distances

    def area(self, rings: Sequence[Array] | Array) -> Array:
        return cv2.fillPoly(self.blank(), list(self._pixels(np.asarray(rings))), (1,), cv2.LINE_8, _SHIFT)

    def band(self, line: Array, width_m: float) -> Array:
        return cv2.polylines(self.blank(), [self._pixels(line)], False, (1,), int(width_m / CELL_M), cv2.LINE_8, _SHIFT)

    def polygons(self, mask: Array) -> list[list[Array]]:
        """The [outline, hole, ...] of each part of a mask, without specks."""
        contours, hierarchy = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
        found: dict[int, list[Array]] = {}
        for index, contour in enumerate(contours):
            if cv2.contourArea(contour) * CELL_M**2 > _SPECK_M2 and len(ring := self._simplified(contour)) > 2:
                parent = int(hierarchy[0, index, 3])
                if parent < 0:
                    found[index] = [ring]
                elif parent in found:
                    found[parent].append(ring)
        return list(found.values())

    def surroundings(self) -> list[Array]:
        """A polygon of all that lies beyond the grid."""
        square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
        return [1000 * (square - 0.5), self._low + (1 + square * (self._size - 3)) * CELL_M]

    def edges(self, mask: Array) -> Array:
        """[N, 2, 2] ends of segments that outline a mask, however thin its parts are."""
        rings = map(self._simplified, cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0])
        pairs = [np.stack([ring, np.roll(ring, 1, 0)], 1)[len(ring) == 2 :] for ring in rings]
        return np.concatenate([np.zeros((0, 2, 2)), *pairs])

    def _simplified(self, contour: Array) -> Array:
        ring: Array = cv2.approxPolyDP(contour, 1.0, True).reshape(-1, 2) * CELL_M + self._low
        return ring

    def _pixels(self, points: Array) -> Array:
        pixels: Array = np.rint((points[..., :2] - self._low) * (2**_SHIFT / CELL_M)).astype(np.int32, order="C")
        return pixels
