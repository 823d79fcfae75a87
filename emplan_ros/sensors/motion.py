"""The rear axle's recent motion, and its state at an image's stamp."""

import cmath
import math
from collections import deque
from typing import NamedTuple

import numpy as np

from emplan_ros.core.geometry import wrap
from emplan_ros.core.observation import EgoState
from emplan_ros.core.stamps import SECOND

_KEPT = 4 * SECOND
_ACCELERATION_WINDOW = 0.32 * SECOND  # a longer one lags, a shorter one is noisy
_JUMP_M, _JUMP_RAD = 1.0, 0.3
SPEED_NOISE = 1.5  # m/s
_HARDEST_BRAKING, _BRAKING_WINDOW = 12.0, SECOND // 5  # m/s²
_DRIVING_M, _DRIVING_NS = 0.5, SECOND // 2
_STAMP_JITTER_S = 0.05  # many drivers stamp on receipt


class MotionSample(NamedTuple):
    """Planar vectors are complex numbers, x + iy: this runs for each odometry message, where arrays are slow."""

    stamp_ns: int
    position: complex
    heading: float
    velocity: complex  # in the ego frame
    yaw_rate: float
    z: float = 0.0

    def at(self, stamp_ns: int, acceleration: complex = 0) -> "MotionSample":
        """Dead reckoning."""
        dt = (stamp_ns - self.stamp_ns) / SECOND
        turn, gain = self.yaw_rate * dt, acceleration * dt
        step = (self.velocity + gain / 2) * dt * cmath.rect(1, self.heading + turn / 2)
        return MotionSample(
            stamp_ns, self.position + step, self.heading + turn, self.velocity + gain, self.yaw_rate, self.z
        )


class Motion:
    """Takes samples with rising stamps."""

    def __init__(self, frame_id: str = "map") -> None:
        self.frame_id = frame_id
        self.samples: deque[MotionSample] = deque()
        # Over the last second, for each step: its stamp, and the move and turn by the poses and by the twist.
        self._steps: deque[tuple[int, tuple[complex, complex, float, float]]] = deque()
        self._totals: list[complex] = [0, 0, 0, 0]

    def add(self, sample: MotionSample) -> None:
        if self.samples:
            self._steps.append((sample.stamp_ns, step := _step(self.samples[-1], sample)))
            self._totals = [total + part for total, part in zip(self._totals, step, strict=True)]
            while self._steps[0][0] <= sample.stamp_ns - SECOND:
                step = self._steps.popleft()[1]
                self._totals = [total - part for total, part in zip(self._totals, step, strict=True)]
        self.samples.append(sample)
        while self.samples[0].stamp_ns < sample.stamp_ns - _KEPT:
            self.samples.popleft()

    def jumps_to(self, sample: MotionSample) -> bool:
        """Whether neither the twist nor the poses before it lead to a sample. A wrong twist alone is no jump."""
        if len(self.samples) < 2:
            return False
        before, last = self.samples[-2], self.samples[-1]
        move, twist_move, turn, twist_turn = _step(last, sample)
        ratio = (sample.stamp_ns - last.stamp_ns) / (last.stamp_ns - before.stamp_ns)
        last_move, _, last_turn, _ = self._steps[-1][1]
        return (
            min(_miss(move - twist_move, last), _miss(move - ratio * last_move, last)) > _JUMP_M
            or min(abs(turn - twist_turn), abs(turn - ratio * last_turn)) > _JUMP_RAD
        )

    def leaps_to(self, sample: MotionSample) -> MotionSample | None:
        """A recent sample from whose velocity no vehicle could have come to this one's, if there is any."""
        for each in reversed(self.samples):
            age_ns = sample.stamp_ns - each.stamp_ns
            if abs(sample.velocity - each.velocity) > SPEED_NOISE + _HARDEST_BRAKING * age_ns / SECOND:
                return each
            if age_ns >= _BRAKING_WINDOW:
                break
        return None

    @property
    def shows_driving(self) -> bool:
        """Whether the poses and the twist have both moved, for long enough that a disagreement would show."""
        move, twist_move, _, _ = self._totals
        long_enough = self.samples[-1].stamp_ns - self.samples[0].stamp_ns >= _DRIVING_NS
        return long_enough and min(abs(move), abs(twist_move)) > _DRIVING_M

    def disagreement(self) -> str | None:
        """How the twist contradicts the poses of the last second, if it does."""
        move, twist_move, turn, twist_turn = self._totals
        if _miss(move - twist_move, self.samples[-1]) > _JUMP_M + 0.2 * abs(move):
            return f"its poses moved {abs(move):.1f} m, and its twist leads {abs(move - twist_move):.1f} m from there"
        if abs(turn - twist_turn) > _JUMP_RAD + abs(turn):  # a yaw rate left at zero does little harm
            return f"its poses turned {turn.real:.2f} rad, and its twist {twist_turn.real:.2f} rad"
        return None

    def state(self, stamp_ns: int) -> EgoState:
        """At a stamp no older than the first sample. Samples after the one that follows it make no difference.

        The acceleration is what an IMU feels on level ground: the velocity's slope plus the centripetal part.
        """
        # Newest first, to two beyond the window, since slow odometry has none inside it.
        recent: list[MotionSample] = []
        for each in reversed(self.samples):
            recent.append(each)
            if len(recent) > 1 and recent[-2].stamp_ns < stamp_ns - _ACCELERATION_WINDOW:
                break
        index = next(index for index, each in enumerate(recent) if each.stamp_ns <= stamp_ns)
        last = recent[index]
        following = recent[index - 1] if index and last.stamp_ns < stamp_ns else None
        past = recent[index - bool(following) :]
        window = past[:2] + [each for each in past[2:] if each.stamp_ns >= stamp_ns - _ACCELERATION_WINDOW]
        slope = _slope(window)
        now = _between(last, following, stamp_ns) if following else last.at(stamp_ns, slope)
        if len(past) > 1 and self.disagreement():  # Only a stop is planned from this, and it must not ask for more.
            by_poses = (
                abs(window[0].position - window[-1].position) * SECOND / (window[0].stamp_ns - window[-1].stamp_ns)
            )
            now = now._replace(velocity=complex(min(now.velocity.real, by_poses)))
        acceleration = slope + 1j * now.yaw_rate * now.velocity
        return EgoState(
            np.array([now.position.real, now.position.imag, wrap(now.heading)]),
            np.array([now.velocity.real, now.velocity.imag]),
            np.array([acceleration.real, acceleration.imag]),
            self.frame_id,
            now.z,
        )


def _step(first: MotionSample, second: MotionSample) -> tuple[complex, complex, float, float]:
    dt, turn = (second.stamp_ns - first.stamp_ns) / SECOND, wrap(second.heading - first.heading)
    twist_move = (first.velocity + second.velocity) / 2 * dt * cmath.rect(1, first.heading + turn / 2)
    return second.position - first.position, twist_move, turn, (first.yaw_rate + second.yaw_rate) / 2 * dt


def _miss(error: complex, sample: MotionSample) -> float:
    """The length of an error in position, less what a stamp's jitter explains at the sample's speed."""
    error *= cmath.rect(1, -sample.heading)
    return math.hypot(max(abs(error.real) - _STAMP_JITTER_S * abs(sample.velocity), 0), error.imag)


def _between(first: MotionSample, second: MotionSample, stamp_ns: int) -> MotionSample:
    share = (stamp_ns - first.stamp_ns) / (second.stamp_ns - first.stamp_ns)
    return MotionSample(
        stamp_ns,
        first.position + share * (second.position - first.position),
        first.heading + share * wrap(second.heading - first.heading),
        first.velocity + share * (second.velocity - first.velocity),
        first.yaw_rate + share * (second.yaw_rate - first.yaw_rate),
        first.z + share * (second.z - first.z),
    )


def _slope(samples: list[MotionSample]) -> complex:
    """Of the least-squares line through the velocities."""
    times = [(each.stamp_ns - samples[0].stamp_ns) / SECOND for each in samples]
    mean = sum(times) / len(times)
    spread = sum((time - mean) ** 2 for time in times)
    return sum((time - mean) * each.velocity for time, each in zip(times, samples, strict=True)) / (spread or 1)
