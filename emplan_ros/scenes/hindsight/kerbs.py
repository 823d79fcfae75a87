"""One sweep, read outwards in each direction: road, then perhaps a kerb, then perhaps an obstacle."""

from dataclasses import dataclass

import numpy as np

from emplan_ros.core.geometry import Array, to_world
from emplan_ros.lidar.body import SelfFilter
from emplan_ros.lidar.ground import BIN_M, RANGE_M, ROAD_SLOPE, TERRAIN_SLOPE, UNDER_THE_CAR, Relief, highest_ground
from emplan_ros.lidar.sweep import HEADROOM_M, OBSTACLE_M, Sweep, around, cloud_sweep, in_the_way
from emplan_ros.lidar.tracker import ObstacleTracker

KERB_M, DITCH_M = 0.06, 0.15
KERB_GAP_M = 3.0  # between returns further apart, a kerb would pass for a slope


@dataclass(frozen=True, eq=False)
class RoadSweep(Sweep):
    road_m: Array  # [SECTORS] how far the road surely goes
    kerb_m: Array  # [SECTORS] where it has surely ended, or infinity
    moving: Array  # whether each cluster is seen to move


def read_sweep(
    points: Array, origin: Array, ego_pose: Array, body: SelfFilter, tracker: ObstacleTracker, stamp_ns: int
) -> RoadSweep:
    """From [3, N] returns and the LiDAR's [2] place, both in the ego frame but with z = 0 on the road.

    The tracker has had the sweeps before this one.
    """
    relief, vehicle = Relief.of(*around(points, origin, body)), body.vehicle
    sweep = cloud_sweep(relief, to_world(ego_pose, np.array([*origin, 0])), vehicle)
    solid, low = in_the_way(relief, vehicle)
    low &= relief.radius < RANGE_M
    # The road beyond a bridge or a branch is no drop from it.
    deepest = highest_ground(np.where(relief.lowest < OBSTACLE_M, -relief.lowest, np.inf), TERRAIN_SLOPE)
    sunken = relief.height + deepest[relief.cell] < -DITCH_M
    step_m = relief.nearest(((relief.above(ROAD_SLOPE) > KERB_M) | sunken) & low)
    gap_m = _first_gap(relief.lowest < vehicle.height + HEADROOM_M)
    # A step just before an obstacle is its foot, and it may move away.
    kerb_m = np.where((step_m < gap_m) & (step_m + 1 < relief.nearest(solid)), step_m, np.inf)
    road_m = relief.farthest(low & (relief.radius < np.minimum(step_m, gap_m)[relief.sector]))
    tracker.add(stamp_ns, sweep)
    return RoadSweep(sweep.pose, sweep.points, sweep.clusters, sweep.clear_m, road_m, kerb_m, tracker.moving)


def _first_gap(returned: Array) -> Array:
    """By sector, where the first long stretch without a return begins. The blind ring around the car is none."""
    counts, bins = returned.cumsum(1, dtype=np.int16), int(KERB_GAP_M / BIN_M)
    gap = (counts[:, bins:] == counts[:, :-bins]) & (counts[:, :-bins] > 0)
    ends = np.where(gap.any(1), (gap.argmax(1) + 1) * BIN_M, RANGE_M)
    return np.where(counts[:, 2 * bins + UNDER_THE_CAR] > 0, ends, 0)
