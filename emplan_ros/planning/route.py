"""Following a route: where the car is on it, and the command that this gives."""

import cmath

import numpy as np

from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import Array, arc_lengths, interpolate, project, to_local, wrap
from emplan_ros.core.observation import Command

LOOKAHEAD_M, TURN_OFFSET_M = 20.0, 2.0  # NAVSIM's rule
SEARCH_BEHIND_M, SEARCH_AHEAD_M, LOST_M = 5.0, 25.0, 8.0
OFF_ROUTE_M = 25.0  # a coarse route cuts corners by less
_OPPOSITE_RAD = np.radians(120)  # at a corner, the two differ by a right angle
MAX_LENGTH_M = MAX_POINTS = 1_000_000
MAX_ROOM_M = 100
_NEAR_M = np.array([-1.0, 0.0, 1.0, LOOKAHEAD_M])
_KINK_M, _KINK_RAD = 8, 0.35  # a turn or a step into another lane; a bend in the road is gentler


def command_towards(left_m: float) -> Command:
    """Given how far to the car's left the route lies, LOOKAHEAD_M along it."""
    return Command.LEFT if left_m > TURN_OFFSET_M else Command.RIGHT if left_m < -TURN_OFFSET_M else Command.FORWARD


class Route:
    """A polyline in the odometry's frame. It keeps the car's place, so it may cross or repeat itself."""

    def __init__(self, points: Array) -> None:
        line = np.asarray(points, np.float64)
        if line.ndim != 2 or len(line) < 2 or not np.isfinite(line).all():
            raise InputError("A route needs two or more points, all finite.")
        if len(line) > MAX_POINTS:
            raise InputError(f"The route has {len(line)} points; it may have {MAX_POINTS}. One a metre is enough.")
        arcs = arc_lengths(line)
        self.length = float(arcs[-1])
        if not 0 < self.length <= MAX_LENGTH_M:
            raise InputError(f"The route is {self.length:.0f} m long; it must be over 0 and at most {MAX_LENGTH_M} m.")
        # A vertex at least every metre, so that a window of the route is as short as it is meant to be.
        self._arcs = np.union1d(arcs, np.arange(0, self.length))
        # By columns, or each interpolation would copy the whole route.
        self.points = np.asfortranarray(interpolate(self._arcs, arcs, line[:, :2]))
        self._place: float | None = None
        self._pose: list[float] = []  # that the place is for
        self._near: list[complex] = []  # the points at _NEAR_M from the place, in that pose's frame

    def locate(self, pose: Array) -> float:
        """The distance along the route of the rear axle's pose."""
        if self._place is not None and pose.tolist() == self._pose:
            return self._place
        distance, self._pose = np.inf, pose.tolist()
        if self._place is not None:
            place, distance = self._project(pose, self._place)
        if distance > LOST_M:
            place, _ = self._project(pose, self._best_pass(pose))
        self._place, car, turn = place, complex(*self._pose[:2]), cmath.rect(1, -self._pose[2])
        points = interpolate(place + _NEAR_M, self._arcs, self.points).tolist()
        self._near = [(complex(*point) - car) * turn for point in points]
        return place

    def target_point(self, pose: Array) -> Array:
        """x, y in the ego frame, LOOKAHEAD_M along the route."""
        self.locate(pose)
        return np.array([self._near[-1].real, self._near[-1].imag])

    def command(self, pose: Array) -> Command:
        return command_towards(self.target_point(pose)[1])

    def ahead(self, pose: Array, metres: float | Array) -> Array:
        """[..., 2] points of the route, so far beyond the car's place, in the ego frame."""
        return to_local(pose, interpolate(self.locate(pose) + metres, self._arcs, self.points))

    def remaining(self, pose: Array) -> float:
        """Metres to the goal."""
        return self.length - self.locate(pose)

    def astray(self, pose: Array) -> str | None:
        """Why the car cannot be said to follow the route, if so."""
        self.locate(pose)
        before, here, after, ahead = self._near
        if abs(here) > OFF_ROUTE_M:
            return f"the route is {abs(here):.0f} m away"
        if abs(cmath.phase(after - before)) > _OPPOSITE_RAD and ahead.real <= here.real:
            return "the route runs against the way that the car faces"
        return None

    def offset(self, pose: Array) -> float:
        """Metres to the left of the route."""
        start, end = interpolate(self.locate(pose) + np.array([-1.0, 1.0]), self._arcs, self.points)
        return float(to_local(np.array([*start, np.arctan2(*(end - start)[::-1])]), pose[:2])[1])

    def room(self, pose: Array) -> float:
        """Metres to where the route next turns, steps into another lane or ends; MAX_ROOM_M at most."""
        place = self.locate(pose)
        # At whole metres of the route, so that a bend near the threshold does not come and go as the car moves.
        ahead = np.arange(max(int(place) - _KINK_M, 0), min(place + MAX_ROOM_M + 1, self.length))
        steps = np.diff(interpolate(ahead, self._arcs, self.points), axis=0)
        headings = np.unwrap(np.arctan2(steps[:, 1], steps[:, 0]))
        kinks = np.flatnonzero(np.abs(headings[_KINK_M:] - headings[:-_KINK_M]) > _KINK_RAD)
        first = max(ahead[kinks[0] + _KINK_M] - place, 0) if len(kinks) else MAX_ROOM_M
        return float(min(first, MAX_ROOM_M, self.length - place))

    def _project(self, pose: Array, near: float) -> tuple[float, float]:
        first, last = self._arcs.searchsorted([near - SEARCH_BEHIND_M, near + SEARCH_AHEAD_M])
        along, distance = project(self.points[first : last + 1], pose)
        return float(self._arcs[first] + along), float(distance)

    def _best_pass(self, pose: Array) -> float:
        """Of the places where the route passes the car going its way, the first; a lap begins at its start."""
        steps = np.diff(self.points, axis=0)
        turned = np.abs(wrap(np.arctan2(steps[:, 1], steps[:, 0]) - pose[2]))
        cost = np.hypot(*(self.points[:-1] - pose[:2]).T) + 4 * turned
        return 0.0 if cost[0] < LOST_M else float(self._arcs[np.argmax(cost < cost.min() + 2)])
