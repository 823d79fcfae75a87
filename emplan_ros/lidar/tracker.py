"""Sweep after sweep in, the obstacles of the newest out."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from emplan_ros.core.geometry import Array
from emplan_ros.lidar.flow import FIT_M, IndexedSweep, cluster_velocities, expectations
from emplan_ros.lidar.sweep import Sweep

RECENT_S, OLDER_S, KEPT_S = (0.4, 0.2), (0.8, 0.4), 1.1  # the ages of the sweeps that each is compared with


@dataclass(frozen=True, eq=False)
class Obstacles:
    """In the odometry's frame. Places and velocities are complex numbers, x + iy."""

    stamp_ns: int
    standing: Array  # [N] points that were there before
    new: Array  # [K] points of which it is not yet known whether they stand or move
    centres: Array  # [M] of the boxes around what moves
    velocities: Array  # [M]
    sizes: Array  # [M, 2] along and across the velocity
    blind_m: float = 0.0  # ahead of the bumper, within which a low thing would be lost from sight


class ObstacleTracker:
    """A stamp that goes back begins anew."""

    def __init__(self) -> None:
        self.moving = np.zeros(0, bool)  # for each cluster of the newest sweep
        self._looks: deque[IndexedSweep] = deque()
        self._velocities = np.zeros(0, complex)  # of the newest look's clusters

    def add(self, stamp_ns: int, sweep: Sweep, blind_m: float = 0.0) -> Obstacles:
        now, looks = IndexedSweep(stamp_ns * 1e-9, sweep), self._looks
        if looks and now.second <= looks[-1].second:
            looks.clear()
        while looks and now.second - looks[0].second > KEPT_S:
            looks.popleft()
        earlier, older = (self._aged(now.second, ages) for ages in (RECENT_S, OLDER_S))
        expected = expectations(now, looks[-1], self._velocities) if looks else np.zeros(0)
        velocities, sure = cluster_velocities(now, earlier, older if older[:1] != earlier[:1] else [], expected)
        self._velocities, self.moving = velocities, sure
        looks.append(now)

        moving, moves = np.flatnonzero(sure), sure[sweep.clusters]
        seen = sum((look.misses(now.points) < FIT_M for look in earlier), np.zeros(len(now.points), int))
        stands = (seen == 2) & (velocities[sweep.clusters] == 0)
        dust = (seen == 0) & (now.counts[sweep.clusters] == 1) & bool(earlier)  # a lone return, seen once
        course, counts = velocities[moving] / abs(velocities[moving]), now.counts[moving]
        turned = (now.points[moves] / np.repeat(course, counts)).view(float).reshape(-1, 2)
        low, high = (each.reduceat(turned, counts.cumsum() - counts) for each in (np.minimum, np.maximum))
        centres = ((low + high) / 2).view(complex)[:, 0] * course
        return Obstacles(
            stamp_ns,
            now.points[stands],
            now.points[~(stands | moves | dust)],
            centres,
            velocities[moving],
            high - low,
            blind_m,
        )

    def _aged(self, second: float, ages: tuple[float, float]) -> list[IndexedSweep]:
        """The looks that are nearest to those ages, each once."""
        nearest = [min(self._looks, key=lambda look: abs(second - look.second - age), default=None) for age in ages]
        return list(dict.fromkeys(filter(None, nearest)))
