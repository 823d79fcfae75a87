"""Where the car went, known from hindsight."""

import cmath
import math
from array import array
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from emplan_ros.core.geometry import Array, interpolate
from emplan_ros.core.observation import Command
from emplan_ros.core.plan import PLAN_TIMES
from emplan_ros.planning.route import LOOKAHEAD_M, command_towards
from emplan_ros.sensors.motion import MotionSample

ENDED, JUMPED, REVERSING = "too near the end of the odometry", "a jump or gap in the odometry follows", "reversing"
_REVERSED_M = 0.3  # within one future; less is noise, or a car settling on its brakes
_MOVED_M, _STARTED_M = 0.5, 0.2
_TRACK_STEP_M = 2.0


@dataclass
class OdometrySegment:
    """Odometry with no jump in place or time."""

    start_ns: int
    arrival_ns: int
    seconds: "array[float]" = field(default_factory=lambda: array("d"))  # since the start
    poses: "array[float]" = field(default_factory=lambda: array("d"))  # x, y, heading, x, ...
    track: "array[int]" = field(default_factory=lambda: array("q"))  # samples far enough apart not to be noise

    def add(self, sample: MotionSample) -> None:
        second = (sample.stamp_ns - self.start_ns) * 1e-9
        if self.seconds and second <= self.seconds[-1]:
            return
        if not self.track or abs(sample.position - complex(*self._point(self.track[-1]))) > _TRACK_STEP_M:
            self.track.append(len(self.seconds))
        self.seconds.append(second)
        self.poses.extend((sample.position.real, sample.position.imag, sample.heading))

    def further_along(self, second: float, start: complex, metres: float) -> complex:
        """The place so far along the track from where the car is. Beyond its end the track goes straight on."""
        first = bisect_right(self.track, second, key=self.seconds.__getitem__)
        for index in [*self.track[first : first + int(metres / _TRACK_STEP_M) + 2], len(self.seconds) - 1]:
            step = complex(*self._point(index)) - start
            if abs(step) >= metres:
                return start + step * metres / abs(step)
            start, metres = start + step, metres - abs(step)
        return start + cmath.rect(metres, self.poses[-1])

    def _point(self, index: int) -> Sequence[float]:
        return self.poses[3 * index : 3 * index + 2]

    def at(self, seconds: Array) -> Array:
        first, last = max(bisect_right(self.seconds, seconds[0]) - 1, 0), bisect_right(self.seconds, seconds[-1]) + 1
        poses = np.frombuffer(self.poses[3 * first : 3 * last]).reshape(-1, 3)
        return interpolate(seconds, np.frombuffer(self.seconds[first:last]), poses)

    def forwards(self, seconds: Array) -> Array:
        """The poses at these times, up to the stretch's end or until the car reverses."""
        return _until_reversing(self.at(seconds[seconds <= self.seconds[-1] + 1e-6]))


@dataclass(frozen=True)
class Future:
    poses: Array  # [9, 3] in the odometry's frame, at PLAN_TIMES; NaN from where they are not known
    flaw: str  # why a plan cannot be held against it, if so

    @property
    def parked(self) -> bool:
        return not (np.hypot(*(self.poses - self.poses[0])[:, :2].T) >= _MOVED_M).any()

    @property
    def waiting(self) -> bool:
        """Whether the car stands for another second."""
        return not (np.hypot(*(self.poses[:3] - self.poses[0])[:, :2].T) >= _STARTED_M).any()


@dataclass
class DrivenPath:
    """A moment is named by its stamp and its time of arrival, because a clock that is set back repeats stamps."""

    stretches: list[OdometrySegment] = field(default_factory=list)

    def future(self, stamp_ns: int, arrival_ns: int) -> Future:
        stretch = self.stretch(stamp_ns, arrival_ns)
        seconds = (stamp_ns - stretch.start_ns) * 1e-9 + PLAN_TIMES
        poses = stretch.at(seconds)
        known = int(seconds.searchsorted(stretch.seconds[-1] + 1e-6, "right"))
        poses[known:] = np.nan
        if known and len(_until_reversing(poses[:known])) < known:
            return Future(poses, REVERSING)
        return Future(poses, "" if known == len(poses) else ENDED if stretch is self.stretches[-1] else JUMPED)

    def command(self, stamp_ns: int, arrival_ns: int, pose: Array) -> Command:
        """What a route along the driven path would have said."""
        stretch = self.stretch(stamp_ns, arrival_ns)
        x, y, heading = pose.tolist()
        ahead = stretch.further_along((stamp_ns - stretch.start_ns) * 1e-9, complex(x, y), LOOKAHEAD_M)
        return command_towards(((ahead - complex(x, y)) * cmath.rect(1, -heading)).imag)

    def stretch(self, stamp_ns: int, arrival_ns: int) -> OdometrySegment:
        last = max(bisect_right(self.stretches, arrival_ns, key=lambda stretch: stretch.arrival_ns) - 1, 0)
        # Where a jump came at the very time of the frames, their stamp says on which side of it they lie.
        return self.stretches[last - 1 if last and stamp_ns < self.stretches[last].start_ns else last]


def _until_reversing(poses: Array) -> Array:
    travelled = furthest = 0.0
    for count, ((x, y, heading), (next_x, next_y, _)) in enumerate(pairwise(poses.tolist()), 1):
        travelled += (next_x - x) * math.cos(heading) + (next_y - y) * math.sin(heading)
        furthest = max(furthest, travelled)
        if furthest - travelled > _REVERSED_M:
            return poses[:count]
    return poses
