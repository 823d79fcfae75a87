"""The safe stop: which plans may be driven, what is driven instead, and when driving resumes."""

import cmath
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from emplan_ros.core.faults import Code, Fault, Reaction, join_faults
from emplan_ros.core.geometry import Array, arc_lengths, interpolate, project, to_world, wrap
from emplan_ros.core.observation import Command, EgoState
from emplan_ros.core.pace import HARD_BRAKING
from emplan_ros.core.plan import NO_CANDIDATES, PLAN_TIMES, Candidates, Plan
from emplan_ros.core.vehicle import Vehicle

HEALTHY_NS = 10**9
EMERGENCY_BRAKING = 8.0  # m/s², where the last good path ends too soon for HARD_BRAKING
OFF_PATH_M = 3.0
SHARE_ABOVE_TOP, LEAST_ABOVE_TOP = 0.25, 2.0  # m/s. A car overshoots its plan, and a policy extrapolates a little
# Undrivable means impossible, not uncomfortable. The slack is for the network's noise.
GRIP, FULL_LOCK = 10.0, 0.7  # m/s², rad
SLACK_M, SLACK_RAD, REVERSING_M = 1.0, 0.35, 3.0


class Guard:
    """With `manual_resume`, a stop holds until `resume` is called. Times are on any one clock."""

    def __init__(
        self,
        unsafe_threshold: float | None = None,
        vehicle: Vehicle = Vehicle(),
        manual_resume: bool = False,
        top_speed_mps: float = math.inf,
    ) -> None:
        self.faults: tuple[Fault, ...] = ()  # of the stop that is in force
        self.stops: Counter[Code] = Counter()  # how many have begun, by their first fault
        self.started = False  # Until a first plan there is nothing to stop, and faults are only start-up.
        self._threshold, self._vehicle, self._manual = unsafe_threshold, vehicle, manual_resume
        self._top_speed_mps = top_speed_mps
        self._path: Array | None = None  # the last good one
        self._command = Command.FORWARD
        self._stop_at = math.inf  # metres along that path
        self._fault_ns: int | None = None  # when something was last wrong
        self._ready = False  # whether a good plan has come, after a healthy second
        self._held = False

    def review(self, plan: Plan, now_ns: int) -> bool:
        """Whether to drive a plan that was made from healthy input. Otherwise, drive `stop`."""
        self.started, self._command = True, plan.command
        impossible = too_fast(plan.ego, self._top_speed_mps) or undrivable(plan, self._vehicle)
        if objection := impossible or self._unsafe(plan.candidates):
            self.halt([objection], now_ns)
            return False
        self._ready = self._fault_ns is None or not 0 <= now_ns - self._fault_ns < HEALTHY_NS
        if not self._ready or self._held:
            return False
        self.faults, self._path, self._stop_at = (), plan.poses, math.inf
        return True

    def halt(self, faults: Sequence[Fault], now_ns: int) -> None:
        """Tell what is wrong now, if anything."""
        if faults and self.started:
            self.stops.update([] if self.faults else [faults[0].code])
            self.faults, self._fault_ns, self._ready = tuple(faults), now_ns, False
            self._held |= self._manual and any(fault.code.reaction == Reaction.STOP for fault in faults)

    def resume(self) -> str | None:
        """Let the next good plan through. Returns why not, if that is refused."""
        if self.faults and not self._ready:
            return f"not yet healthy for a second after: {join_faults(self.faults)}"
        self._held = False
        return None

    def reset(self) -> None:
        """After a jump in time or place. A stop lasts until the next good plan, or until `resume` where it must."""
        self._path, self._stop_at, self._fault_ns = None, math.inf, None

    def take_over(self, other: "Guard") -> None:
        self.started, self.faults, self.stops, self._held = other.started, other.faults, other.stops, other._held

    @property
    def awaits_resume(self) -> bool:
        return self._held and self._ready

    def stop(self, stamp_ns: int, known_ns: int, ego: EgoState, room_m: float = math.inf) -> Plan:
        """A stop along the last good path, from `stamp_ns` on. `ego` is the last known state, at `known_ns`.

        Where the odometry has gone silent, the car is taken to have braked since. `room_m` is the way to an obstacle.
        """
        speed = max(float(ego.velocity[0]), 0.0)
        if self._path is None or project(_extended(self._path), ego.pose)[1] > OFF_PATH_M:
            self._path, self._stop_at = _arc_ahead(ego), math.inf
        path = _extended(self._path)
        arcs, place = arc_lengths(path), float(project(path, ego.pose)[0])
        # The place to stop never moves on, so a car that brakes too little is told to brake harder.
        self._stop_at = min(self._stop_at, place + speed**2 / (2 * HARD_BRAKING), place + room_m, arcs[-2])
        braking = np.clip(speed**2 / (2 * max(self._stop_at - place, 1e-6)), HARD_BRAKING, EMERGENCY_BRAKING)
        times = np.minimum(PLAN_TIMES + (stamp_ns - known_ns) * 1e-9, speed / braking)
        along = place + speed * times - braking * times**2 / 2
        poses = interpolate(along, arcs, path)
        speeds = np.maximum(speed - braking * times, 0)
        ego = replace(ego, pose=poses[0], velocity=np.array([speeds[0], 0.0]))
        return Plan(stamp_ns, ego, self._command, poses, speeds, NO_CANDIDATES, 0, self.faults)

    def _unsafe(self, candidates: Candidates) -> Fault | None:
        if self._threshold is None or (safest := candidates.safety.max()) >= self._threshold:
            return None
        figures = f"NC x DAC at best {safest:.3f}, below {self._threshold:.3f}"
        return Fault(Code.UNSAFE, "policy", f"every candidate is predicted unsafe ({figures})")


def too_fast(ego: EgoState, top_speed_mps: float) -> Fault | None:
    """A policy plans nonsense at speeds that it has never seen, and is sure of it."""
    speed = float(ego.velocity[0])
    if speed < -LEAST_ABOVE_TOP:
        return Fault(Code.TOO_FAST, "weights", f"the car reverses at {-speed:.1f} m/s, and they know only forwards")
    if speed <= top_speed_mps + max(SHARE_ABOVE_TOP * top_speed_mps, LEAST_ABOVE_TOP):
        return None
    cause = f"the car does {speed:.1f} m/s, and they know speeds up to {top_speed_mps:.1f} m/s"
    return Fault(Code.TOO_FAST, "weights", f"{cause}; drive slower, or train them on faster drives")


def undrivable(plan: Plan, vehicle: Vehicle) -> Fault | None:
    """Why no car could follow a plan. Braking too hard is no reason: our own stop would be gentler."""
    if not (np.isfinite(plan.poses).all() and np.isfinite(plan.speeds).all()):
        return Fault(Code.NON_FINITE, "policy", "the plan is not finite")
    what = _impossible_move(plan.poses.tolist(), abs(float(plan.speeds[0])), vehicle)
    return Fault(Code.UNDRIVABLE, "policy", f"the plan is undrivable: it {what}") if what else None


def _impossible_move(poses: list[list[float]], speed: float, vehicle: Vehicle) -> str | None:
    """In plain floats, which are quicker than arrays for nine poses."""
    dt, curvature = float(PLAN_TIMES[1]), math.tan(max(FULL_LOCK, vehicle.full_lock)) / vehicle.wheelbase
    before, travelled = speed * dt, 0.0
    for (x, y, heading), (next_x, next_y, next_heading) in pairwise(poses):
        turn = wrap(next_heading - heading)
        move = complex(next_x - x, next_y - y) * cmath.rect(1, -heading - turn / 2)
        length, travelled = abs(move.real), travelled + move.real
        if length > before + GRIP * dt**2 + SLACK_M:
            return "accelerates beyond the tyres' grip"
        if abs(move.imag) > SLACK_M + 0.3 * length:
            return "moves sideways"
        if abs(turn) > SLACK_RAD + length * curvature:
            return "turns tighter than full lock"
        if length * abs(turn) > GRIP * dt**2 + SLACK_M:
            return "corners beyond the tyres' grip"
        if travelled < -REVERSING_M:
            return "reverses"
        before = length
    return None


def _extended(path: Array) -> Array:
    """Straight on at both ends: the last odometry may lie before a path, and a car may be too fast to stop on it."""
    return np.vstack([to_world(path[0], np.array([-10.0, 0, 0])), path, to_world(path[-1], np.array([200.0, 0, 0]))])


def _arc_ahead(ego: EgoState) -> Array:
    """With no good path, the car keeps the curve that it is on."""
    speed = max(float(ego.velocity[0]), 1.0)
    along = np.linspace(0, speed**2 / (2 * HARD_BRAKING), 16)
    turned = np.clip(ego.acceleration[1] / speed**2, -0.2, 0.2) * along
    chords = along * np.sinc(turned / (2 * np.pi))
    return to_world(ego.pose, np.stack([chords * np.cos(turned / 2), chords * np.sin(turned / 2), turned], axis=-1))
