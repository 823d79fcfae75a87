"""One sweep of a LiDAR, seen from above: what stands in the way, and how far the way is clear."""

import cmath
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from emplan_ros.core.geometry import Array, to_world
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.lidar.body import SelfFilter
from emplan_ros.lidar.ground import RANGE_M, ROAD_SLOPE, TERRAIN_SLOPE, Relief, group_min, polar
from emplan_ros.scoring.scene import SECTORS

OBSTACLE_M, HEADROOM_M = 0.3, 0.2  # what lies from this height to that much above the vehicle is in the way
POINT_M, CLUSTER_M = 0.15, 0.4


@dataclass(frozen=True, eq=False)
class Sweep:
    """In the odometry's frame. Sector 0 begins straight behind the LiDAR, and they run counter-clockwise."""

    pose: Array  # [3] the LiDAR's place and the car's heading
    points: Array  # [N, 2] on obstacles, in the order of their clusters
    clusters: Array  # [N] from 0, equal for points that hang together
    clear_m: Array  # [SECTORS] how far nothing stands in the way

    def sees_through(self, places: Array, margin_m: float) -> Array:
        """Whether the way was clear to each place, x + iy, and for `margin_m` beyond."""
        local = (places - complex(*self.pose[:2])) * cmath.rect(1, -self.pose[2])
        radius, sector = polar(local.real, local.imag)
        return np.asarray(radius < self._surely_clear_m[sector] - margin_m)

    @cached_property
    def _surely_clear_m(self) -> Array:
        """A wall that is seen at a glancing angle lies in one sector and is hit in the next."""
        return np.asarray(np.minimum.reduce([np.roll(self.clear_m, shift) for shift in (-1, 0, 1)]))


def around(points: Array, origin: Array, body: SelfFilter) -> tuple[Array, Array, Array]:
    """Of [3, N] points in the ego frame, those in range that are not the car's own, measured from the LiDAR's place."""
    x, y, z = points.astype(np.float32, copy=False)
    own = body.owns(x, y)
    x, y = x - float(origin[0]), y - float(origin[1])
    kept = np.flatnonzero(~own & (np.maximum(abs(x), abs(y)) < RANGE_M))
    return x.take(kept), y.take(kept), z.take(kept)


def in_the_way(relief: Relief, vehicle: Vehicle) -> tuple[Array, Array]:
    """Masks of the returns that are obstacles, and of all that are lower than the vehicle's roof."""
    low = relief.above(ROAD_SLOPE) < vehicle.height + HEADROOM_M
    return (relief.above(TERRAIN_SLOPE) > OBSTACLE_M) & low & (relief.radius < RANGE_M), low


def cloud_sweep(relief: Relief, pose: Array, vehicle: Vehicle) -> Sweep:
    """`pose` is the LiDAR's place and the car's heading."""
    solid, low = in_the_way(relief, vehicle)
    clear_m = np.minimum(relief.nearest(solid), np.minimum(relief.farthest(low), RANGE_M))
    found = np.flatnonzero(solid)
    return _clustered(pose, relief.x.take(found), relief.y.take(found), clear_m)


def scan_sweep(x: Array, y: Array, pose: Array, reach_m: Array) -> Sweep:
    """Of a scanner that sees one plane: each return is an obstacle. `reach_m` is how far each sector reaches."""
    radius, sector = polar(x, y)
    return _clustered(pose, x, y, np.minimum(group_min(radius, sector, SECTORS), np.minimum(reach_m, RANGE_M)))


def _clustered(pose: Array, x: Array, y: Array, clear_m: Array) -> Sweep:
    """With one point to each square of POINT_M."""
    side = int(2 * RANGE_M / POINT_M) + 1
    squares = ((x + RANGE_M) / POINT_M).astype(np.intp) * side + ((y + RANGE_M) / POINT_M).astype(np.intp)
    square, index = np.divmod(np.sort(squares * len(x) + np.arange(len(x))), max(len(x), 1))  # argsort is far slower
    kept = np.sort(index[np.diff(square, append=-1) != 0])
    points = np.stack([x[kept], y[kept]], -1)
    column, row = ((points + RANGE_M) / CLUSTER_M).astype(np.intp).T
    grid = np.zeros((int(2 * RANGE_M / CLUSTER_M) + 1,) * 2, np.uint8)
    grid[column, row] = 1
    clusters = cv2.connectedComponents(grid, ltype=cv2.CV_16U)[1][column, row] - 1
    order = np.argsort(clusters, kind="stable")
    return Sweep(pose, to_world(pose, points[order]), clusters[order].astype(np.intp), clear_m)
