"""Which paths would touch what the LiDAR sees, or could not stop short of it. The network has no say in this.

Places and directions are complex numbers, x + iy, in the ego frame.
"""

import math
from typing import Any, cast

import cv2
import numpy as np

from emplan_ros.core.geometry import Array, wrap
from emplan_ros.core.observation import EgoState
from emplan_ros.core.pace import COMFORTABLE_BRAKING, HARD_BRAKING
from emplan_ros.core.plan import PLAN_TIMES
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.lidar.tracker import Obstacles
from emplan_ros.scoring.boxes import Box, gaps

SIDE_MARGIN_M, FRONT_MARGIN_M = 0.15, 0.6
REACTION_S = 0.5  # from a thing's braking until ours is commanded: two sweeps, a plan and a command
# m/s², and the sideways grip that is left at that. A path that asks for more is driven further, or wider, than it goes.
FULL_BRAKING, GRIP = 7.0, 4.0
# Traffic is taken to keep its velocity, which is wrong in bends and at junctions. So what lies ahead counts only until
# a little after the car could have stopped.
LEAST_HORIZON_S, SPARE_S = 2.5, 0.8
PARALLEL = math.radians(6)  # a course this close to the car's own is the same, and the rest is error
BEND, LEAVING_M = 1 / 300, 0.7  # 1/m; and how far a path may stray from that bend and still be keeping its lane
MOVED_M = 0.3
PERSON_M = 0.35  # half the least size of what moves, as only one side of it is seen
LANE_SPEED = 3.0  # m/s, above which a thing is taken to follow the road
_STEP_S = 0.25
_TIMES = np.arange(_STEP_S, PLAN_TIMES[-1] + _STEP_S, _STEP_S)
_AT_TIMES = np.array([np.interp(_TIMES, PLAN_TIMES, row) for row in np.eye(len(PLAN_TIMES))])
_CELLS, _FINEST_M = 40_000, 0.04
_FAR_M = 1000.0  # longer than any path


class ObstacleCheck:
    """For one moment: that of the images, at which the paths begin."""

    def __init__(self, obstacles: Obstacles, stamp_ns: int, ego: EgoState, vehicle: Vehicle) -> None:
        origin, turn = complex(*ego.pose[:2]), np.exp(-1j * ego.pose[2])
        self._vehicle, self._speed = vehicle, max(float(ego.velocity[0]), 0.0)
        self._curvature = float(ego.acceleration[1]) / max(self._speed, 2.0) ** 2
        self._margin_m = max(FRONT_MARGIN_M, obstacles.blind_m - vehicle.width / 4)
        self._reaction_s = REACTION_S + vehicle.actuator_delay
        self._standing, self._new = ((points - origin) * turn for points in (obstacles.standing, obstacles.new))
        velocities, self._sizes = obstacles.velocities * turn, obstacles.sizes
        self._centres = (obstacles.centres - origin) * turn + velocities * (stamp_ns - obstacles.stamp_ns) * 1e-9
        self._speeds = abs(velocities)
        courses = velocities / self._speeds
        self._courses = np.where(abs(courses.imag) < PARALLEL, np.sign(courses.real), courses)

    def room(
        self, paths: Array, speed_limit: float = math.inf, goal_distance: float = math.inf, berth_m: Array | float = 0.0
    ) -> Array:
        """[N] metres that the car can go along [N, 9, 3] paths before it is too near something; infinity if clear.

        The paths are slowed for the limit and the goal, as the planner will slow the one that it takes.
        `berth_m` is added to the margin at the sides, for each path.
        """
        lines, step_s = _Lines(paths, self._speed, self._vehicle), PLAN_TIMES[1]
        fastest = np.maximum(speed_limit, self._speed - COMFORTABLE_BRAKING * (PLAN_TIMES[1:] - step_s / 2))
        planned = np.minimum(lines.steps, fastest * step_s).cumsum(1) @ _AT_TIMES[1:]
        planned = np.minimum(planned, max(goal_distance, self._speed**2 / (2 * HARD_BRAKING)))
        least = _braked(self._speed, np.maximum(_TIMES - self._vehicle.actuator_delay, 0), FULL_BRAKING)
        driven = np.maximum(planned, least + self._speed * np.minimum(_TIMES, self._vehicle.actuator_delay))
        # And if the car brakes instead, as soon as it can have seen a reason to:
        step = math.ceil(self._reaction_s / _STEP_S - 1e-6) - 1
        speeds = (driven[:, step : step + 1] - driven[:, step - 1 : step]) / _STEP_S
        braking = driven[:, step : step + 1] + _braked(speeds, np.maximum(_TIMES - _TIMES[step], 0), HARD_BRAKING)
        braking[:, :step] = driven[:, :step]
        stopping = driven[:, step] + speeds[:, 0] ** 2 / (2 * HARD_BRAKING)
        # The margin is for where the car comes to rest. Beyond a path that goes on, its bend is not known.
        resting = np.clip(1 - (driven[:, -1] - driven[:, -2]) / (_STEP_S * LANE_SPEED), 0, 1)
        berth = np.broadcast_to(berth_m, len(paths)) + self._vehicle.width / 2 + SIDE_MARGIN_M
        rooms = (
            self._standing_room(
                self._standing, lines, driven[:, -1] + np.maximum(resting * self._margin_m, SIDE_MARGIN_M), berth
            ),
            self._standing_room(np.concatenate([self._standing, self._new]), lines, stopping + self._margin_m, berth),
            self._moving_room(lines, driven, braking, berth),
        )
        return np.asarray(np.minimum.reduce(rooms))

    def _standing_room(self, points: Array, lines: "_Lines", reach: Array, radii: Array) -> Array:
        """The car sweeps what three discs on its axis do, and one distance map answers for all of them.

        The first lies so far forward that it covers the outer corner in a tight turn.
        """
        vehicle, room = self._vehicle, np.full(len(reach), np.inf)
        ends = np.minimum(reach, _FAR_M / 10)
        counts = np.ceil(ends / (0.6 * radii)).astype(np.intp) + 1
        rows = np.repeat(np.arange(len(ends)), counts)
        along = (np.arange(len(rows)) - (counts.cumsum() - counts)[rows]) * (ends / (counts - 1))[rows]
        places, directions = lines.at(rows, along)
        offsets = np.linspace(0, max(vehicle.front - vehicle.width / 8, 0), 3)[:, None]
        hit = np.flatnonzero(_within(points, places + offsets * directions, radii[rows]).any(0))
        first = hit[np.diff(rows[hit], prepend=-1) > 0]
        room[rows[first]] = np.maximum(along[first] - self._margin_m, 0)
        return room

    def _moving_room(self, lines: "_Lines", driven: Array, braking: Array, radii: Array) -> Array:
        """The car drives its path while traffic carries on; or it brakes, and so does the traffic ahead."""
        vehicle, speeds, courses, centres = self._vehicle, self._speeds, self._courses, self._centres
        room, times = np.full(len(driven), np.inf), _TIMES[:, None]
        if not len(speeds):
            return room
        along = np.hstack([driven, braking])  # [N, 2 T]
        places, directions = lines.at(np.arange(len(along))[:, None], along)
        theirs = centres + courses * np.vstack([speeds * times, _braked(speeds, times, HARD_BRAKING)])  # [2 T, M]
        # Each is as long as it goes in a step, so that none slips through between two.
        halves = np.maximum(self._sizes / 2, PERSON_M) + np.outer(speeds, [_STEP_S / 2, 0])
        behind = (centres.real < vehicle.front) & (courses.real > 0.7)
        # One that follows in the car's own track must keep its distance, and braking for it would be the worst.
        follows = (abs((centres / courses).imag) < halves[:, 1] + vehicle.width / 2) & (centres.real < 0) & behind
        horizon_s = max(self._reaction_s + self._speed / HARD_BRAKING + SPARE_S, LEAST_HORIZON_S)
        counts = np.vstack([(times <= horizon_s) | behind, np.tile(~behind, (len(times), 1))]) & ~follows

        half_length = (vehicle.length + FRONT_MARGIN_M) / 2
        middles = places + directions * (half_length - vehicle.rear)
        path, step, thing = _near(middles, theirs, counts, np.hypot(*halves.T) + math.hypot(half_length, radii.max()))
        ego = _box(middles[path, step], directions[path, step], half_length, radii[path])
        touches = np.maximum.reduce(gaps(ego, _box(theirs[step, thing], courses[thing], *halves[thing].T))) <= 0
        touches &= along[path, step] > MOVED_M
        if abs(self._curvature) > BEND:  # the next lane bends too, though its traffic seems to come straight at ours
            off_the_bend = abs(abs(places[path, step] - 1j / self._curvature) - 1 / abs(self._curvature))
            touches &= ~behind[thing] | (off_the_bend > LEAVING_M)
        oncoming = (speeds > LANE_SPEED) & (courses.real < 0) & (courses.imag != 0)
        for each in sorted(set(thing[touches & oncoming[thing]].tolist())):
            abreast = np.arange(len(places)), abs(places - centres[each]).argmin(1)
            offsets, width = centres[each] - places[abreast], halves[each, 1] + vehicle.width / 2
            touches &= (thing != each) | ~_keeps_its_lane(offsets, courses[each], directions[abreast], width)[path]
        np.minimum.at(room, path[touches], along[path, step][touches])
        return np.asarray(np.maximum(room - self._speed * _STEP_S, 0))


class _Lines:
    """Paths as the car would drive them, running straight on after their ends."""

    def __init__(self, paths: Array, speed: float, vehicle: Vehicle) -> None:
        headings = paths[..., 2].astype(float)
        moves = np.diff(paths[..., 0] + 1j * paths[..., 1], axis=1)
        moves = moves * (np.cos(np.angle(moves) - headings[:, 1:]) > 0)  # the follower never reverses
        self.steps = abs(moves)
        arcs = np.cumsum(np.column_stack([np.zeros(len(paths)), self.steps, np.full(len(paths), _FAR_M)]), axis=1)
        # What the steering or the tyres cannot turn is missing from the heading from then on.
        squared_speeds = np.maximum(speed**2 - 2 * FULL_BRAKING * arcs[:, 1:-1], 1)
        most = self.steps * np.minimum(math.tan(vehicle.full_lock) / vehicle.wheelbase, GRIP / squared_speeds)
        turns = wrap(np.diff(headings, axis=1))
        excess = turns - turns.clip(-most, most)
        missing = excess.cumsum(1)
        directions = np.exp(1j * np.column_stack([headings[:, 0], headings[:, 1:] - missing]))
        moves = moves * np.exp(-1j * (missing - excess / 2))
        self._places = np.column_stack([np.zeros(len(paths)), moves, _FAR_M * directions[:, -1]]).cumsum(1).ravel()
        self._directions = np.hstack([directions, directions[:, -1:]]).ravel()
        self._knots = (arcs + 2 * _FAR_M * np.arange(len(paths))[:, None]).ravel()

    def at(self, rows: Array, along: Array) -> tuple[Array, Array]:
        """Places and directions. All paths lie end to end, so that one interpolation serves."""
        where = along + 2 * _FAR_M * rows
        return np.interp(where, self._knots, self._places), np.interp(where, self._knots, self._directions)


def _near(ours: Array, theirs: Array, counts: Array, radii: Array) -> tuple[Array, Array, Array]:
    """The (path, step, thing) at which [N, T] places are within [M] radii of the [T, M] places that count."""
    for axis in (np.real, np.imag):
        low, high = axis(ours).min(0)[:, None], axis(ours).max(0)[:, None]
        counts = counts & (axis(theirs) > low - radii) & (axis(theirs) < high + radii)
    step, thing = np.nonzero(counts)
    apart = ours.T.astype(np.complex64, order="C")[step] - theirs[step, thing, None].astype(np.complex64)
    pair, path = np.nonzero(apart.real**2 + apart.imag**2 < radii[thing, None].astype(np.float32) ** 2)
    return path, step[pair], thing[pair]


def _keeps_its_lane(offset: Array, course: Array, direction: Array, width: Array) -> Array:
    """Whether an oncoming thing further round a bend is on a lane inside the path's, and only seems to head across it.

    The chord between two places on one bend halves the angle between their directions. `offset` is from the path.
    """
    axis = np.where((course / direction).real < 0, -course, course)
    further, inward = (axis / direction).imag, (offset / (axis + direction)).imag * abs(axis + direction)
    same_bend = (abs(further) < 0.75) & (direction.imag * np.sign(further) > -PARALLEL)
    inside = same_bend & (inward * np.sign(further) > width)
    return np.asarray(np.where(abs(further) < 2 * PARALLEL, abs(inward) > width, inside))


def _braked(speed: Array | float, seconds: Array, braking: float) -> Array:
    """The distance covered."""
    seconds = np.minimum(seconds, speed / braking)
    return np.asarray(seconds * (speed - braking / 2 * seconds))


def _within(points: Array, places: Array, radii: Array) -> Array:
    """Whether any of the points is within its radius of each place."""
    x, y, radius = places.real.astype(np.float32), places.imag.astype(np.float32), radii.max()
    left, right, low, high = x.min() - radius, x.max() + radius, y.min() - radius, y.max() + radius
    points = points[(points.real > left) & (points.real < right) & (points.imag > low) & (points.imag < high)]
    if not len(points):
        return np.zeros(places.shape, bool)
    cell_m = max(math.sqrt((right - left) * (high - low) / _CELLS), _FINEST_M)
    grid = np.ones((int((right - left) / cell_m) + 2, int((high - low) / cell_m) + 2), np.uint8)

    def cells(x: Array, y: Array) -> Array:
        return np.asarray(
            ((x - left) / cell_m).astype(np.int32) * grid.shape[1] + ((y - low) / cell_m).astype(np.int32)
        )

    grid.ravel()[cells(points.real, points.imag)] = 0
    return np.asarray(cv2.distanceTransform(grid, cv2.DIST_L2, 5).take(cells(x, y)) < radii / cell_m)


def _box(centres: Array, directions: Array, *halves: Array | float) -> Box:
    """Many boxes as one, of arrays."""
    parts: list[Any] = [centres.real, centres.imag, directions.real, directions.imag, *halves]
    return Box(*(cast(float, np.asarray(each, np.float32)) for each in parts))
