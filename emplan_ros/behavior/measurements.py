"""What can be measured of a percept without learning, as numbers of about unit size.

A network needs hours to find the next lane in a point cloud. Laid along the route, it is one column of a table.
"""

import numpy as np

from emplan_ros.behavior.cloud import REACH_M
from emplan_ros.behavior.config import BehaviorConfig
from emplan_ros.core.decision import RETURN_GAP_M, gaps_to_change, gaps_to_stay_out
from emplan_ros.core.geometry import Array, as_complex
from emplan_ros.core.percept import ROUTE_STATIONS_M, Percept
from emplan_ros.core.plan import WAYPOINTS
from emplan_ros.core.vehicle import Vehicle

BANDS_M = 0.875 * np.arange(-6, 7)  # to the route's left: a quarter of a lane apart, so that any lane width has one
PLANNER_SIZE = 2 * WAYPOINTS + 1
_HALF_BAND_M = 0.9
_LOWEST_M = 0.4  # over the road and its kerbs
_DEPTH_M = 3.0  # behind a thing's nearest point, within which its height is taken
_SPEEDS = (-2.0, 20.0)  # m/s; any other change is of one thing for another, or of oncoming traffic
_CAR = len(ROUTE_STATIONS_M) // 2  # the index of its own station
_ROUTE_BAND = len(BANDS_M) // 2
# A network that must find a threshold in a plain number puts it a metre or two off, so these also come as soft steps.
_STEPS = {
    "offset_m": (BANDS_M[2:-2], 0.4),
    "room_m": (np.array([5, 15, 30, 45, 60, 85]), 4),
    "speed": (np.array([0.5, 2, 4, 6, 8, 10, 12]), 1),
    "ahead_m": (np.array([15, 20, 30, 40]), 2),
    "behind_m": (np.array([4, 20, 35]), 2),
    "leader_speed": (np.array([5]), 1),
}
_LANES_SIZE = 14 * (len(BANDS_M) + 1) + 2 * (_CAR - 1) + sum(len(edges) for edges, _ in _STEPS.values())


def measurement_size(config: BehaviorConfig) -> int:
    return config.lane_ranges * _LANES_SIZE + config.planner_speeds * PLANNER_SIZE


def measure(percept: Percept, config: BehaviorConfig) -> Array:
    """Float32 [measurement_size]. The planner's part comes last, and is all 0 where the planner has said nothing."""
    parts = [np.zeros(0)]
    if config.lane_ranges:
        ranges, route = lane_ranges(percept), _route(percept)
        distances, heights, speeds = np.moveaxis(ranges, -1, 0)
        nearness, known = 8 / (distances + 4), np.isfinite(speeds)
        parts += [4 * distances / REACH_M - 2, nearness, heights / 1.5, np.nan_to_num(speeds) / 5, known]
        parts += _thresholds(percept, distances, np.nan_to_num(speeds))
        headings = np.unwrap(np.angle(np.diff(route[_CAR:]) + 1e-6))
        parts += [np.tanh(3 * headings[:-1]), np.sqrt(np.abs(np.diff(headings)).clip(max=0.5)) * 3]
    if config.planner_speeds:
        planned = percept.imitation_speeds
        unknown = [np.zeros(PLANNER_SIZE)]
        parts += unknown if planned is None else [(planned - percept.speed) / 1.5, np.exp(-planned), np.ones(1)]
    return np.concatenate([part.ravel() for part in parts], dtype=np.float32)


def lane_ranges(percept: Percept) -> Array:
    """[2, bands + 1, 3]: ahead of the rear axle and behind it, in each band and in that of the car, the nearest thing.

    Of it: the distance along the route, which is REACH_M where there is none; the height; the speed, or NaN.
    """
    assert percept.cloud is not None and percept.earlier_cloud is not None
    route, bands = _route(percept), np.append(BANDS_M, percept.offset_m)
    (distances, heights), (earlier, _) = (
        _nearest(cloud, route, bands) for cloud in (percept.cloud, percept.earlier_cloud)
    )
    (age_s, earlier_age_s), directions = percept.cloud_ages_s, np.array([[1], [-1]])
    with np.errstate(divide="ignore", invalid="ignore"):
        speeds = directions * (distances - earlier) / (earlier_age_s - age_s)
    speeds[~((speeds > _SPEEDS[0]) & (speeds < _SPEEDS[1]))] = np.nan
    distances = distances + directions * np.nan_to_num(speeds) * age_s
    return np.stack([distances.clip(0, REACH_M), heights, speeds], -1)


def route_lane_is_taken(percept: Percept) -> bool:
    """Beside the car."""
    (ahead, _, _), (behind, _, speed) = lane_ranges(percept)[:, _ROUTE_BAND]
    least_ahead, least_behind = gaps_to_stay_out(np.nan_to_num(speed) - percept.speed)
    return bool(ahead - Vehicle.front < least_ahead or behind - Vehicle.rear < least_behind)


def _thresholds(percept: Percept, distances: Array, speeds: Array) -> list[Array]:
    """From -1 to 1: whether each band has the gaps for a change and for a return, and which steps are passed."""
    ahead, behind = distances - [[Vehicle.front], [Vehicle.rear]]
    needed_ahead, needed_behind = gaps_to_change(percept.speed)
    spare_ahead, spare_behind = ahead - needed_ahead, behind - needed_behind
    margins = [spare_ahead / 2, spare_behind / 2, *np.minimum(spare_ahead, [spare_behind, behind - RETURN_GAP_M])]
    values = {"offset_m": percept.offset_m, "room_m": percept.room_m, "speed": percept.speed}
    values |= {"ahead_m": ahead[_ROUTE_BAND], "behind_m": behind[_ROUTE_BAND], "leader_speed": speeds[0, _ROUTE_BAND]}
    margins += [(values[name] - edges) / width for name, (edges, width) in _STEPS.items()]
    return [np.tanh(each) for each in margins]


def _route(percept: Percept) -> Array:
    """As x + iy."""
    route = percept.route
    if route is None or (route == route[0]).all():
        return np.asarray(ROUTE_STATIONS_M - 1j * percept.offset_m)
    return as_complex(route)


def _nearest(cloud: Array, route: Array, bands: Array) -> tuple[Array, Array]:
    """[2, bands] distances, infinite where there is nothing, and heights."""
    arcs = np.append(0, np.abs(np.diff(route)).cumsum())
    stations, kept = np.unique(arcs - arcs[_CAR], return_index=True)  # points beyond the route's ends are the ends
    line, standing = route[kept], cloud[cloud[:, 2] > _LOWEST_M].astype(np.float32)
    points = standing[:, 0] + 1j * standing[:, 1]
    nearest = np.abs(points[:, None] - line.astype(np.complex64)).argmin(1)
    offsets = (points - line[nearest]) * np.exp(-1j * np.angle(np.gradient(line)))[nearest]
    away = np.array([[[1]], [[-1]]]) * (stations[nearest] + offsets.real)
    away = np.where((np.abs(offsets.imag - bands[:, None]) < _HALF_BAND_M) & (away >= 0), away, np.inf)
    distances = away.min(-1, initial=np.inf)
    return distances, np.where(away < distances[..., None] + _DEPTH_M, standing[:, 2], 0).max(-1, initial=0)
