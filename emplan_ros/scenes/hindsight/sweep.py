"""One LiDAR sweep, read outwards in each direction: road, then perhaps a kerb, then perhaps an obstacle.

Heights are measured from a surface that is fitted to this very sweep, so neither a slope nor the car's pitch needs to
be known. Rings are not used, so any scan pattern serves.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from emplan_ros.core.geometry import Array, to_world
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.scoring.scene import SECTORS

RANGE_M, BIN_M = 60.0, 0.5
BODY_MARGIN_M = 0.2  # for mirrors
OBSTACLE_M, OVERHEAD_M = 0.3, 2.2  # what lies between these heights is in the way
KERB_M, DITCH_M = 0.06, 0.15
ROAD_SLOPE, TERRAIN_SLOPE = 0.015, 0.06  # the most that each departs from the fitted surface
KERB_GAP_M = 3.0  # between returns further apart, a kerb would pass for a slope
POINT_M, CLUSTER_M = 0.15, 0.5
_BINS = int(RANGE_M / BIN_M)
_RADII = ((np.arange(_BINS) + 0.5) * BIN_M).astype(np.float32)
_UNDER_THE_CAR = int(3.0 / BIN_M)  # the bin up to which the road is taken to lie on the fitted surface


@dataclass(frozen=True, eq=False)
class Sweep:
    """In the odometry's frame. Sector 0 begins straight behind the LiDAR, and they run counter-clockwise."""

    pose: Array  # [3] the LiDAR's place and the car's heading
    points: Array  # [N, 2] on obstacles
    clusters: Array  # [N] equal for points that hang together
    clear_m: Array  # [SECTORS] how far nothing stands in the way
    road_m: Array  # [SECTORS] how far the road surely goes
    kerb_m: Array  # [SECTORS] where it has surely ended, or infinity


def read_sweep(points: Array, origin: Array, ego_pose: Array, vehicle: Vehicle) -> Sweep:
    """From [N, 3] returns and the LiDAR's [2] place, both in the ego frame but with z = 0 on the road."""
    x, y, z = np.ascontiguousarray(points.T, np.float32)
    half_length, half_width = vehicle.length / 2 + BODY_MARGIN_M, vehicle.width / 2 + BODY_MARGIN_M
    own = (abs(x - vehicle.axle_to_centre) < half_length) & (abs(y) < half_width)
    x, y = x - float(origin[0]), y - float(origin[1])
    kept = ~own & (np.maximum(abs(x), abs(y)) < RANGE_M)
    x, y, z = x[kept], y[kept], z[kept]
    radius, sector = np.sqrt(x * x + y * y), sector_of(x, y)
    cell = sector * _BINS + np.minimum(radius / BIN_M, _BINS - 1).astype(np.intp)
    height = z - _surface(x, y, z)

    # An echo from below a wet road must not drag the ground down with it.
    lowest = _least(np.maximum(height, -0.2 - 0.02 * radius), cell, SECTORS * _BINS).reshape(SECTORS, _BINS)
    returned = lowest < OVERHEAD_M
    lowest[:, _UNDER_THE_CAR] = 0
    lowest[:, :_UNDER_THE_CAR] = np.inf
    over_road, over_terrain = (height - _floor(lowest, slope)[cell] for slope in (ROAD_SLOPE, TERRAIN_SLOPE))
    # The road beyond a bridge or a branch is no drop from it.
    sunken = height + _floor(np.where(lowest < OBSTACLE_M, -lowest, np.inf), TERRAIN_SLOPE)[cell] < -DITCH_M
    below_roof = (over_road < OVERHEAD_M) & (radius < RANGE_M)
    solid = (over_terrain > OBSTACLE_M) & below_roof

    def first(among: Array) -> Array:
        return _least(radius[among], sector[among], SECTORS)

    def last(among: Array) -> Array:
        return np.asarray(np.maximum(-_least(-radius[among], sector[among], SECTORS), 0))

    obstacle_m, step_m, gap_m = first(solid), first(((over_road > KERB_M) | sunken) & below_roof), _first_gap(returned)
    # A step just before an obstacle is its foot, and it may move away.
    kerb_m = np.where((step_m < gap_m) & (step_m + 1 < obstacle_m), step_m, np.inf)
    road_m = last(below_roof & (radius < np.minimum(step_m, gap_m)[sector]))
    clear_m = np.minimum(obstacle_m, np.minimum(last(over_road < OVERHEAD_M), RANGE_M))
    pose = to_world(ego_pose, np.array([*origin, 0]))
    outline, clusters = _clustered(np.stack([x[solid], y[solid]], -1))
    return Sweep(pose, to_world(pose, outline), clusters, clear_m, road_m, kerb_m)


def sector_of(x: Array, y: Array) -> Array:
    sector: Array = np.minimum((np.arctan2(y, x) + np.pi) * (SECTORS / (2 * np.pi)), SECTORS - 1).astype(np.intp)
    return sector


def _surface(x: Array, y: Array, z: Array) -> Array:
    """The road's height under each point: a plane, bent along the car for a crest or a dip."""
    terms = np.stack([np.ones_like(x), x, y, np.minimum(x * x, 60 * abs(x) - 900 + (abs(x) < 30) * np.float32(1e4))])
    some = np.random.default_rng(0).integers(len(x), size=3000) if len(x) else np.zeros(0, int)
    known, heights = terms[:, some].astype(float), z[some]
    fit, stiffness = np.zeros(4), np.diag([1e-2, 1, 10, 1e4])
    # It grows from the car's own lane, and shuns what lies above it, which may be a pavement.
    for along, across, above in ((10, 1.5, 0.6), (12, 1.5, 0.2), (15, 2, 0.08), (20, 5, 0.05), (30, 10, 0.04)):
        errors = heights - fit @ known
        near = (abs(known[1]) < along) & (abs(known[2]) < across) & (errors < above) & (errors > -2 * above)
        fit = np.linalg.solve(known[:, near] @ known[:, near].T + stiffness, known[:, near] @ heights[near])
    surface: Array = fit.astype(np.float32) @ terms
    return surface


def _floor(lowest: Array, slope: float) -> Array:
    """By cell, the highest that ground can be which rises no faster than `slope` from the returns nearer the car."""
    floor = np.minimum.accumulate(lowest - slope * _RADII, axis=1) + slope * _RADII
    floor[:, :_UNDER_THE_CAR] = 0
    return np.asarray(floor.ravel())


def _first_gap(returned: Array) -> Array:
    """By sector, where the first long stretch without a return begins. The blind ring around the car is none."""
    counts, bins = returned.cumsum(1, dtype=np.int16), int(KERB_GAP_M / BIN_M)
    gap = (counts[:, bins:] == counts[:, :-bins]) & (counts[:, :-bins] > 0)
    ends = np.where(gap.any(1), (gap.argmax(1) + 1) * BIN_M, RANGE_M)
    return np.where(counts[:, 2 * bins + _UNDER_THE_CAR] > 0, ends, 0)


def _least(values: Array, groups: Array, count: int) -> Array:
    least = np.full(count, np.inf, np.float32)
    np.minimum.at(least, groups, values.astype(np.float32, copy=False))
    return least


def _clustered(points: Array) -> tuple[Array, Array]:
    """[N, 2] points thinned out, and the cluster of each."""
    column, row = ((points + RANGE_M) / POINT_M).astype(np.int32).T
    points = points[np.unique(column << 16 | row, return_index=True)[1]]
    column, row = ((points + RANGE_M) / CLUSTER_M).astype(np.intp).T
    grid = np.zeros((int(2 * RANGE_M / CLUSTER_M) + 1,) * 2, np.uint8)
    grid[column, row] = 1
    return points, cv2.connectedComponents(grid)[1][column, row]
