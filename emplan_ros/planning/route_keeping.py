"""Taking the route's road. A command of left, forward or right does not say which of several roads is meant."""

import numpy as np

from emplan_ros.core.decision import AT_REST, LANE_WIDTH_M, later_speeds
from emplan_ros.core.geometry import Array, as_complex
from emplan_ros.core.plan import HEADS, Candidates

STATIONS_M = np.arange(-4.0, 124.0, 2.0)  # as far as a plan at 25 m/s
_ASTRAY_RAD, _ALONG_RAD = np.radians([35, 20])  # between the end of a path and the route beside it
_MOST_BRAKING_M = 1.5  # less than the best candidate in the first second, which is 3 m/s²


def keeping_to(route: Array | None, candidates: Candidates, unsafe_threshold: float | None) -> Array | None:
    """Where the best candidate would turn away from the route, an [N] mask of the safe ones that drive along it.

    `route` is its points at STATIONS_M, in the ego frame. It may be coarse, or a lane off, so it only decides between
    directions, and only for a policy that can vouch for the road. None leaves the choice to the policy.
    """
    poses, best = candidates.poses, int(candidates.rewards.argmax())
    if route is None or np.isnan(candidates.scores[best, HEADS.index("dac")]) or later_speeds(poses[best]) < AT_REST:
        return None
    line = as_complex(route)
    steps = np.diff(line)
    line, steps = line[1:][steps != 0], steps[steps != 0]  # stations beyond its ends are the ends
    if not len(line) or _beside(line, steps, poses[best, -1])[1] < _ASTRAY_RAD:
        return None
    distances, angles = _beside(line, steps, poses[:, -1])
    along = (angles < _ALONG_RAD) & (distances < np.abs(line).min() + LANE_WIDTH_M)
    onward = (later_speeds(poses) >= AT_REST) & (poses[:, 1, 0] > poses[best, 1, 0] - _MOST_BRAKING_M)
    # One that ends before the roads part would only put off the choice.
    turns = np.abs(poses[:, -1, 2] - poses[best, -1, 2]) > _ASTRAY_RAD - _ALONG_RAD
    among: Array = along & onward & turns & candidates.safe(unsafe_threshold)
    return among if among.any() else None


def _beside(line: Array, steps: Array, poses: Array) -> tuple[Array, Array]:
    """How far [..., 3] poses are from the nearest point of a line, and by what angle they point another way."""
    distances = np.abs(as_complex(poses)[..., None] - line)
    return distances.min(-1), np.abs(np.angle(steps[distances.argmin(-1)] * np.exp(-1j * poses[..., 2])))
