"""A spinning LiDAR on the car's roof. It sees the road, kerbs and pavements, and all else as upright boxes."""

import numpy as np
import shapely

from emplan_ros.core.geometry import Array, rotate, to_local, to_world
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.sim.render.renderer import scenery
from emplan_ros.sim.render.streets import outlines, surfaces
from emplan_ros.sim.state import State
from emplan_ros.sim.town import Town

POSITION = (1.3, 0.0, 1.95)  # in the ego frame, with the same axes
PERIOD_STEPS = 2  # 5 Hz
RANGE_M, NOISE_M = 70.0, 0.02
KERB_M, SCENERY_M = 0.12, 8.0  # heights
_SLOPES = np.tan(np.radians(np.linspace(-24, 4, 32))).astype(np.float32)
_AZIMUTHS = np.radians(np.arange(0.25, 360, 0.5)).astype(np.float32)
_COS, _SIN = np.cos(_AZIMUTHS)[:, None], np.sin(_AZIMUTHS)[:, None]


class Lidar:
    """32 beams at 720 azimuths, all fired at one instant. Distances here are horizontal."""

    def __init__(self, town: Town, position: tuple[float, float, float] = POSITION) -> None:
        self._position = position
        self._road = surfaces(town)[0]
        shapely.prepare(self._road)
        rings = outlines(self._road)
        self._kerbs = np.concatenate([np.stack([ring[:-1], ring[1:]], 1) for ring in rings])  # the road on their left
        self._near_kerbs = shapely.STRtree(shapely.linestrings(self._kerbs))
        self._poses, self._sizes = scenery_boxes(town)

    def scan(self, state: State) -> Array:
        """Float32 [N, 3] returns in the LiDAR's frame."""
        pose = to_world(state.pose, np.array([*self._position[:2], 0]))
        distances = np.minimum(self._ground(pose), self._boxes(pose, state))
        azimuth, beam = np.nonzero(distances < RANGE_M)
        noise = np.random.default_rng(round(10 * state.time)).standard_normal(len(beam), np.float32)
        found = distances[azimuth, beam] + NOISE_M * noise
        return np.stack([found * _COS[azimuth, 0], found * _SIN[azimuth, 0], found * _SLOPES[beam]], -1)

    def _ground(self, pose: Array) -> Array:
        """[azimuths, beams]: each ends on a pavement if it is over one at that height, else on a kerb or the road."""
        near = self._near_kerbs.query(shapely.box(*(pose[:2] - RANGE_M), *(pose[:2] + RANGE_M)))
        (ax, bx), (ay, by) = to_local(pose, self._kerbs[near]).astype(np.float32).T
        left_a, left_b = _COS * ay - _SIN * ax, _COS * by - _SIN * bx
        azimuth, kerb = np.nonzero((left_a > 0) != (left_b > 0))
        turn = left_b[azimuth, kerb] - left_a[azimuth, kerb]  # positive where the ray leaves the road
        crossing = ((ax * by - ay * bx)[kerb] / turn)[:, None]
        to_pavement, to_road = _falls(self._position[2] - KERB_M), _falls(self._position[2])
        passed = np.sign(turn)[:, None] * ((crossing > 0) & (crossing < to_pavement))
        off_road = _by_azimuth(np.add, passed, azimuth, 0) + (not shapely.contains_xy(self._road, *pose[:2])) > 0
        face = _by_azimuth(np.minimum, np.where(crossing >= to_pavement, crossing, np.inf), azimuth, np.inf)
        return np.where(off_road, to_pavement, np.minimum(face, to_road))

    def _boxes(self, pose: Array, state: State) -> Array:
        poses = np.concatenate([self._poses, state.actors.poses])
        sizes = np.concatenate([np.c_[self._sizes, np.full(len(self._sizes), SCENERY_M)], state.actors.sizes])
        near = np.hypot(*(poses[:, :2] - pose[:2]).T) < RANGE_M + sizes[:, 0]
        poses, sizes = to_local(pose, poses[near]).astype(np.float32), sizes[near].astype(np.float32)
        x, y, heading = poses.T
        radius = np.hypot(sizes[:, 0], sizes[:, 1]) / 2
        azimuth, box = np.nonzero((abs(_COS * y - _SIN * x) < radius) & (_COS * x + _SIN * y > -radius))
        centre, angle = rotate(poses[box], -heading[box]).T, _AZIMUTHS[azimuth] - heading[box]
        with np.errstate(divide="ignore", invalid="ignore"):
            sides = np.array([centre - sizes[box, :2].T / 2, centre + sizes[box, :2].T / 2]) / [
                np.cos(angle),
                np.sin(angle),
            ]
        enter, leave = sides.min(0).max(0), sides.max(0).min(0)
        met = (enter > 0) & (enter < leave)
        enter, leave, above = enter[met, None], leave[met, None], self._position[2] - sizes[box[met], 2:]
        hit = np.where(above + enter * _SLOPES <= 0, enter, np.where(above > 0, _falls(above), np.inf))  # wall or roof
        return _by_azimuth(np.minimum, np.where(hit <= leave, hit, np.inf), azimuth[met], np.inf)


def mount_on(vehicle: Vehicle) -> tuple[float, float, float]:
    """POSITION on the default car, and on the roof of any other."""
    return min(POSITION[0], vehicle.axle_to_centre), 0.0, vehicle.height * POSITION[2] / Vehicle().height


def scenery_boxes(town: Town) -> tuple[Array, Array]:
    """[N, 3] poses and [N, 2] sizes of the houses, trees and posts, each of which stands on a rectangle."""
    corners = shapely.get_coordinates(scenery(town).obstacles).reshape(-1, 5, 2)[:, :4]
    along, across = corners[:, 0] - corners[:, 1], corners[:, 1] - corners[:, 2]
    poses = np.column_stack([corners.mean(1), np.arctan2(along[:, 1], along[:, 0])])
    return poses, np.column_stack([np.hypot(*along.T), np.hypot(*across.T)])


def _falls(metres: float | Array) -> Array:
    """How far each beam goes until it has come down this much."""
    return np.where(_SLOPES < 0, metres / -_SLOPES, np.inf)


def _by_azimuth(combine: np.ufunc, values: Array, azimuth: Array, empty: float) -> Array:
    """[azimuths, beams] from [pairs, beams] values with rising `azimuth`."""
    table = np.full((len(_AZIMUTHS), len(_SLOPES)), empty, np.float32)
    present, first = np.unique(azimuth, return_index=True)
    table[present] = combine.reduceat(values, first)
    return table
