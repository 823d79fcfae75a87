"""Which returns come from the vehicle itself."""

from collections import deque

import cv2
import numpy as np

from emplan_ros.core.geometry import Array
from emplan_ros.core.vehicle import Vehicle

MIRROR_M, BUMPER_M = 0.2, 0.05  # returns this near the sides and the back, or the front, are always its own
REACH_M, CELL_M = 1.0, 0.1  # how far a fitting may stick out, and the grid that it is learnt on
LOWEST_M = 0.25
STRIDE_M = 0.5  # between two looks: only driving tells a fitting from a thing that stands beside the car
LOOKS, SHARE = 20, 0.8
FEWEST_LOOKS, LEAST_DRIVEN_M = 3, 3.0
_NEIGHBOURS = np.ones((3, 3), np.uint8)


class SelfFilter:
    """The vehicle's outline, and the aerials, racks and ghost echoes beside and behind it, which are learnt.

    Nothing ahead of the bumper is learnt, since what keeps its distance there may be a person who walks in front.
    Points are in the ego frame, with z = 0 on the road.
    """

    def __init__(self, vehicle: Vehicle) -> None:
        self.vehicle = vehicle
        self._low = -vehicle.rear - REACH_M, -vehicle.width / 2 - REACH_M
        self._shape = round((vehicle.length + 2 * REACH_M) / CELL_M), round((vehicle.width + 2 * REACH_M) / CELL_M)
        self._fittings: Array = np.zeros(self._shape, np.uint8)
        self._looks: deque[Array] = deque(maxlen=LOOKS)
        self._looked_from, self._driven_m = np.full(2, np.inf), 0.0

    @property
    def learnt(self) -> bool:
        return len(self._looks) == LOOKS

    def wants_a_look(self, pose: Array) -> bool:
        return bool(np.hypot(*(pose[:2] - self._looked_from)) >= STRIDE_M)

    def learn(self, points: Array, pose: Array) -> None:
        """From one sweep's [3, N] points, taken with the car at `pose` in the odometry's frame."""
        if not self.wants_a_look(pose):
            return
        x, y, z = points
        near, cells = self._cells(x, y)
        raised = (z[near] > LOWEST_M) & (z[near] < self.vehicle.height + REACH_M)
        taken = np.zeros(self._shape, np.uint8)
        taken.ravel()[cells[raised & ~self._within_outline(x[near], y[near], 0)]] = 1
        self._looks.append(cv2.dilate(taken, _NEIGHBOURS))
        self._driven_m += np.hypot(*(pose[:2] - self._looked_from)) if len(self._looks) > 1 else 0
        self._looked_from = pose[:2]
        if len(self._looks) >= FEWEST_LOOKS and self._driven_m >= LEAST_DRIVEN_M:
            often = np.asarray(np.sum(self._looks, 0, np.uint8) >= SHARE * len(self._looks))
            labels = cv2.connectedComponents(often.view(np.uint8))[1]
            # A wall that the car drives along also stays in its place, but it reaches ahead of the bumper.
            ahead = labels[int((self.vehicle.length + REACH_M) / CELL_M) :]
            fixed = (labels > 0) & ~np.isin(labels, ahead)
            self._fittings = cv2.dilate(fixed.view(np.uint8), _NEIGHBOURS)

    def owns(self, x: Array, y: Array) -> Array:
        near, cells = self._cells(x, y)
        own = np.zeros(len(x), bool)
        own[near] = self._within_outline(x[near], y[near], MIRROR_M) | (self._fittings.ravel()[cells] > 0)
        return own

    def fittings(self) -> Array:
        """[N, 2] places of what has been learnt."""
        centres = cv2.connectedComponentsWithStats(self._fittings)[3][1:, ::-1]
        return np.asarray((centres + 0.5) * CELL_M + self._low)

    def _within_outline(self, x: Array, y: Array, margin_m: float) -> Array:
        car = self.vehicle
        return np.asarray((x > -car.rear - margin_m) & (x < car.front + BUMPER_M) & (abs(y) < car.width / 2 + margin_m))

    def _cells(self, x: Array, y: Array) -> tuple[Array, Array]:
        """The indices of the points on the grid, and their cells."""
        (left, low), (rows, columns) = self._low, self._shape
        near = np.flatnonzero(
            (y > low) & (y < low + (columns - 0.5) * CELL_M) & (x > left) & (x < left + (rows - 0.5) * CELL_M)
        )
        return near, ((x[near] - left) / CELL_M).astype(np.intp) * columns + ((y[near] - low) / CELL_M).astype(np.intp)
