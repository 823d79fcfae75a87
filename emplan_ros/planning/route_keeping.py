"""Taking the route's road. A command of left, forward or right does not say which of several roads is meant."""

import numpy as np

from emplan_ros.core.decision import AT_REST, LANE_WIDTH_M, later_speeds
from emplan_ros.core.geometry import Array, project
from emplan_ros.core.plan import Candidates

STATIONS_M = np.arange(-4.0, 124.0, 4.0)  # as far as a plan at 25 m/s
_BEYOND_M = 6.0  # a path is judged this far past its end, or a short one could point anywhere


def keeping_to(route: Array | None, candidates: Candidates, unsafe_threshold: float | None) -> Array | None:
    """Where the best candidate would drive away from the route, an [N] mask of the safe ones that drive along it.

    `route` is its points at STATIONS_M, in the ego frame. It may be coarse, or a lane off, so it never steers: a path
    leaves it only by getting a lane's width further from it than the car is. None leaves the choice to the policy.
    """
    best = candidates.poses[candidates.rewards.argmax()]
    if route is None or later_speeds(best) < AT_REST or _keeps_to(route, best):
        return None
    onward = candidates.safe(unsafe_threshold) & (later_speeds(candidates.poses) >= AT_REST)
    onward[onward] = _keeps_to(route, candidates.poses[onward])
    return onward if onward.any() else None


def _keeps_to(route: Array, poses: Array) -> Array:
    """[...] of [..., 8, 3] paths."""
    x, y, heading = np.moveaxis(poses[..., -1:, :], -1, 0)
    beyond = np.stack([x + _BEYOND_M * np.cos(heading), y + _BEYOND_M * np.sin(heading)], -1)
    distances = project(route, np.concatenate([0 * beyond, poses[..., 1::2, :2], beyond], -2))[1]
    return np.asarray(distances.max(-1) < distances[..., 0] + LANE_WIDTH_M)
