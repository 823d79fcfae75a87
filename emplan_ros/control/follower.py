"""Plans and odometry to steering and speed commands."""

import math
from collections import deque
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import Array, arc_lengths, cubic_spline_matrix, rotate, to_local
from emplan_ros.core.pace import HARD_BRAKING, steps_along
from emplan_ros.core.plan import PLAN_TIMES
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.scoring.bicycle import CarState
from emplan_ros.scoring.scene import DT, STEPS
from emplan_ros.scoring.tracker import Tracker

LOOK_AHEAD_S = 1.0
# A car at rest stays there unless the plan moves it this far within this time: less is the network's noise.
REST_SPEED, START_M, START_S = 0.15, 0.15, 1.5
HOLDING_BRAKE = 1.0  # m/s²
MIN_CHORD_M = 0.7  # the direction of a shorter step between waypoints is mostly noise
# The tracker looks one second ahead. At the car's own speed that cuts corners, and in a crawl it hardly steers, so it
# is given the path at a speed of our choice, and its steering is quickened to match.
STEERING_AHEAD_S, MIN_STEERING_AHEAD_M, STEERING_GAIN = 0.7, 3.0, 2.0
CAR_WHEELBASE_M = 2.5  # a shorter vehicle takes tighter corners, and so looks less far ahead
# A plan lasts until its successor is overdue, within these ages of its image. Slow cameras need more than the least.
MIN_TIMEOUT_S, MAX_TIMEOUT_S, OVERDUE_S = 0.6, 1.5, 0.2
STOP_HOLDS_S = 0.6  # so that plans from a second source, between a planner's stops, move nothing
OFF_PLAN_M, OFF_PLAN_RAD = 2.0, 1.0  # a plan that begins further from the car is for some other place
_TIMES = DT * np.arange(STEPS)
_SPLINE = cubic_spline_matrix(PLAN_TIMES, _TIMES)
_NEXT_WAYPOINT = np.minimum(np.searchsorted(PLAN_TIMES, _TIMES, "right"), len(PLAN_TIMES) - 1)


@dataclass(frozen=True)
class Limits:
    max_acceleration: float = 2.5  # m/s²
    max_braking: float = 7.0
    max_speed: float | None = None  # m/s, whatever a plan asks for
    max_steering_angle: float | None = None  # rad; by default the vehicle's
    max_steering_rate: float = 1.0  # rad/s
    plan_timeout: float | None = None  # s since the plan's image was taken; by default it follows the plans' rhythm

    def __post_init__(self) -> None:
        if not all(0 < limit < math.inf for limit in astuple(self) if limit is not None):
            raise InputError(f"{self}: every limit must be a positive number.")


class Control(NamedTuple):
    steering_angle: float  # left is positive
    speed: float  # to be reached at `acceleration`; never negative
    acceleration: float  # negative to brake


class Follower:
    """Steers with the scorer's tracker. Its speed law is our own, as the tracker's overshoots a stop by metres."""

    def __init__(self, vehicle: Vehicle = Vehicle(), limits: Limits | None = None) -> None:
        self._vehicle, self._limits = vehicle, limits or Limits()
        self._course: _Course | None = None
        self._steering, self._lock = 0.0, min(self._limits.max_steering_angle or math.inf, vehicle.full_lock)
        self._under_way: deque[tuple[int, Control]] = deque()  # commands that the vehicle has yet to answer
        self._heard_ns = 0  # the stamp of the last plan
        self._stopped_ns: int | None = None  # the stamp of the last stop
        self._stamp_ns: int | None = None
        self._lifetimes_s: deque[float] = deque(maxlen=10)  # the ages at which the last plans were replaced

    def accept(self, stamp_ns: int, poses: Array, stop: bool = False) -> None:
        """Follow [9, 3] poses at PLAN_TIMES after `stamp_ns`, in the odometry's frame. Others are ignored.

        So is a plan that is older than the last, or that comes hard on a `stop`.
        """
        if np.shape(poses) != (len(PLAN_TIMES), 3) or not np.isfinite(poses).all():
            return
        course = self._course
        if course and not stop and stamp_ns < course.stamp_ns and self.has_plan(self._stamp_ns or 0):
            return
        if course and self._stamp_ns is not None:
            lifetime = (max(stamp_ns, self._stamp_ns) - self._heard_ns) / 1e9
            if 0 < lifetime < MAX_TIMEOUT_S:  # else an outage or a clock jump
                self._lifetimes_s.append(lifetime)
        self._heard_ns = stamp_ns
        if stop:
            self._stopped_ns = stamp_ns
        if stop or self._stopped_ns is None or abs(stamp_ns - self._stopped_ns) > STOP_HOLDS_S * 1e9:
            self._course = _Course(stamp_ns, poses, self._vehicle, stop)

    def forget(self) -> None:
        """After a jump in time or place, the last plan leads somewhere else."""
        self._course = None

    def strays(self, pose: Array) -> bool:
        """Whether the car is not on the last plan."""
        return self._course is not None and self._course.misses(pose)

    def has_plan(self, stamp_ns: int) -> bool:
        """Whether the last plan is recent. One from the future is left over from before a clock jump."""
        return self._course is not None and abs(stamp_ns - self._heard_ns) <= self._timeout_s() * 1e9

    def _timeout_s(self) -> float:
        usual = min(sorted(self._lifetimes_s)[-2:], default=0.0)  # the second longest: one late plan is no rhythm
        return self._limits.plan_timeout or min(max(usual + OVERDUE_S, MIN_TIMEOUT_S), MAX_TIMEOUT_S)

    def brake(self, emergency: bool = False) -> Control:
        """Stop with the steering held, for when the car's place is unknown."""
        self._under_way.clear()
        return Control(self._steering, 0.0, -min(math.inf if emergency else HARD_BRAKING, self._limits.max_braking))

    def command(self, stamp_ns: int, pose: Array, speed: float, stop: bool = False) -> Control:
        """What to do now, given the rear axle's pose. Told to `stop`, or with no recent plan, stop along the last."""
        elapsed = DT if self._stamp_ns is None else min(max((stamp_ns - self._stamp_ns) / 1e9, 0), DT)
        self._stamp_ns = stamp_ns
        course, limits = self._course, self._limits
        if course is None or not np.isfinite([*pose, speed]).all() or course.misses(pose):
            return self.brake()
        pose, speed = self._when_answered(stamp_ns, pose, speed)
        age, covered = max((stamp_ns - course.stamp_ns) / 1e9, 0) + self._vehicle.actuator_delay, course.locate(pose)
        below_top = (limits.max_speed or math.inf) - speed
        acceleration = min(course.acceleration(age, covered, speed), below_top / LOOK_AHEAD_S)
        if stop or not self.has_plan(stamp_ns):
            acceleration = min(acceleration, -HARD_BRAKING)
        elif course.is_stop:
            acceleration = min(acceleration, -HOLDING_BRAKE)
        acceleration = min(max(acceleration, -limits.max_braking), limits.max_acceleration)
        if speed > REST_SPEED or acceleration > 0:
            rate = _within(course.steering_rate(pose, covered, self._steering), limits.max_steering_rate)
            self._steering = _within(self._steering + rate * elapsed, self._lock)
        control = Control(self._steering, max(speed + acceleration * LOOK_AHEAD_S, 0.0), acceleration)
        self._under_way.append((stamp_ns, control))
        return control

    def _when_answered(self, stamp_ns: int, pose: Array, speed: float) -> tuple[Array, float]:
        """The pose and speed at which a command given now takes effect, after those that are under way."""
        under_way, since_ns = self._under_way, stamp_ns - round(self._vehicle.actuator_delay * 1e9)
        while under_way and (under_way[0][0] > stamp_ns or (len(under_way) > 1 and under_way[1][0] <= since_ns)):
            under_way.popleft()
        x, y, heading = pose.tolist()
        ends = [*(given_ns for given_ns, _ in under_way), stamp_ns][1:]
        for (_, control), end_ns in zip(under_way, ends, strict=True):
            seconds, since_ns = max(end_ns - since_ns, 0) / 1e9, max(end_ns, since_ns)
            travel, speed = speed * seconds, max(speed + control.acceleration * seconds, min(speed, 0))
            turn = travel * math.tan(control.steering_angle) / self._vehicle.wheelbase
            x, y = x + travel * math.cos(heading + turn / 2), y + travel * math.sin(heading + turn / 2)
            heading += turn
        return np.array([x, y, heading]), speed


def _within(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


class _Course:
    """A plan as a path, and the distance to have covered along it at each time."""

    def __init__(self, stamp_ns: int, poses: Array, vehicle: Vehicle, is_stop: bool) -> None:
        self.stamp_ns, self.is_stop = stamp_ns, is_stop
        self._due = due_distances(poses)
        scale = min(max(vehicle.wheelbase / CAR_WHEELBASE_M, 0.4), 1)
        self._pace = max(self._distance(STEERING_AHEAD_S * math.sqrt(scale)), MIN_STEERING_AHEAD_M * scale)
        self._path = even_path(poses, self._pace * DT)
        self._vehicle = vehicle

    @cached_property
    def _tracker(self) -> Tracker:
        """Most of a plan's cost, and a waiting car never needs it."""
        return Tracker(self._path, self._vehicle)

    def locate(self, pose: Array) -> float:
        """The distance along the path, which is negative behind its start."""
        offsets = pose[:2] - self._path[:, :2]
        nearest = int(np.hypot(*offsets.T).argmin())
        return nearest * self._pace * DT + float(rotate(offsets[nearest], -self._path[nearest, 2])[0])

    def misses(self, pose: Array) -> bool:
        """Whether a pose is beside the path, well before its start, or turned away from it."""
        nearest = self._path[np.hypot(*(pose[:2] - self._path[:, :2]).T).argmin()]
        along, aside, turned = to_local(nearest, pose)
        return bool(abs(aside) > OFF_PLAN_M or abs(along) > OFF_PLAN_M + self._pace or abs(turned) > OFF_PLAN_RAD)

    def acceleration(self, age: float, covered: float, speed: float) -> float:
        """The steady acceleration that puts the car where the plan is a second from now, without passing that place."""
        if speed < REST_SPEED and self._distance(age + START_S) - covered < START_M:
            return -HOLDING_BRAKE
        ahead = self._distance(age + LOOK_AHEAD_S) - covered
        if ahead >= speed * LOOK_AHEAD_S / 2:
            return 2 * (ahead - speed * LOOK_AHEAD_S) / LOOK_AHEAD_S**2
        return -max(speed**2 / (2 * max(ahead, 0.02)), HOLDING_BRAKE / 2)

    def steering_rate(self, pose: Array, covered: float, steering: float) -> float:
        state = CarState(float(pose[0]), float(pose[1]), float(pose[2]), self._pace, 0.0, steering)
        return STEERING_GAIN * self._tracker.command(state, round(covered / (self._pace * DT)))[1]

    def _distance(self, time: float) -> float:
        return float(np.interp(time, _TIMES, self._due))


def due_distances(poses: Array) -> Array:
    """[41] distances, never falling, that a plan has covered at each 0.1 s."""
    forward = steps_along(poses)[:, 0]
    due = np.maximum.accumulate(np.concatenate([[0], np.cumsum(forward)]))
    return np.asarray(np.maximum.accumulate(np.clip(_SPLINE @ due, due[_NEXT_WAYPOINT - 1], due[_NEXT_WAYPOINT])))


def even_path(poses: Array, spacing: float) -> Array:
    """[41, 3] poses, `spacing` apart, on a smooth curve through the waypoints that runs straight on after them.

    Given a fresh plan the tracker steers by headings alone. A network's headings are less exact than its positions,
    so they are taken from the directions between the waypoints.
    """
    kept = [poses[0]]
    for pose in poses[1:]:
        if (pose[0] - kept[-1][0]) * math.cos(pose[2]) + (pose[1] - kept[-1][1]) * math.sin(pose[2]) > MIN_CHORD_M:
            kept.append(pose)
    line = np.array(kept)
    arcs, (dx, dy, _) = arc_lengths(line), np.diff(line, axis=0).T
    knots = np.concatenate([[0], (arcs[1:] + arcs[:-1]) / 2, arcs[-1:]])
    directions = np.unwrap(np.concatenate([line[:1, 2], np.arctan2(dy, dx), line[-1:, 2]]))
    headings = np.interp(spacing * np.arange(STEPS), knots, directions)
    steps = rotate(np.array([spacing, 0.0]), (headings[1:] + headings[:-1]) / 2)
    return np.column_stack([line[0, :2] + np.vstack([[0, 0], np.cumsum(steps, axis=0)]), headings])
