"""A way to drive without changing lanes: its smooth line, its speeds, and where it may have to stop.

Nothing here needs more than a driver can see from the car, so that a policy can learn it from one picture.
"""

import cmath
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from emplan_ros.core.geometry import Array, arc_lengths
from emplan_ros.sim.maps import AVENUE_SPEED, STREET_SPEED
from emplan_ros.sim.state import Light, State
from emplan_ros.sim.town import Link, Town, TownLane, every_metre

SIGHT_M = 45.0  # lights and give-way lines are heeded from here
OVERSHOOT_M = 3.0  # a car that stands this far past a line has not run it
_JUNCTION_SPEED, _GIVE_WAY_SPEED = 7.5, 5.0
_COMMAND_SHOWS_M = 12  # before a junction. Until then a turn is unknown, so every junction is approached alike
_LATERAL_ACCELERATION, _SLOWING = 2.2, 1.3  # m/s²
_BRAKING = {Light.RED: 6.5, Light.YELLOW: 2.1, Light.GREEN: 3.0, Light.NONE: 3.0}  # the most that a stop is worth
_PAD_M = 120  # of straight line at both ends
_OFF_THE_KERB_M = 0.2
_SMOOTHING_M = 3.0  # also cuts bends a little, which makes up for the front's swinging wide


@dataclass(frozen=True)
class Gate:
    """The way into a junction."""

    at: float  # metres along the leg
    stop_line: int | None  # index among the town's
    yields_to: frozenset[str]
    minor: bool = False  # it has a give-way line


@dataclass(frozen=True, eq=False)
class Leg:
    begins: float  # the place on the route from which the car follows this leg
    origin: float  # the place on the route that lies beside the first point
    points: Array  # [N] x + iy, about a metre apart
    arcs: Array  # [N]
    headings: Array  # [N] unwrapped
    speeds: Array  # [N] for an empty road
    limits: Array  # [N] of the road
    bends: Array  # [N] the speed that the line's curvature allows
    gates: list[Gate]

    @classmethod
    def along(cls, town: Town, first: TownLane, links: Sequence[Link], place: float, begins: float) -> "Leg":
        """From the start of a lane, which lies at `place` on the route, through each of `links`."""
        lanes = [first, *(lane for link in links for lane in (*link.via, link.target))]
        points = every_metre(
            np.vstack([_beyond(first, -_PAD_M), *(lane.centre for lane in lanes), _beyond(lanes[-1], _PAD_M)])
        )
        points = gaussian_filter1d(points, _SMOOTHING_M, mode="nearest")
        points += town.inwards * _OFF_THE_KERB_M * 1j * np.gradient(points)
        arcs = arc_lengths(np.column_stack([points.real, points.imag]))
        headings = np.unwrap(np.angle(np.gradient(points)))
        limits = np.full(len(points), _limit(first))
        gates, end, onward = [], float(_PAD_M), iter(links)
        for lane in lanes:
            start, end = end, end + lane.length
            if not lane.internal:
                limits[int(start) :] = _limit(lane)
                link = next(onward, None)
                line = next((at for at, line in enumerate(town.stop_lines) if line.lane is lane), None)
                if line is not None or len(town.exits(lane.edge)) > 1 or (link and link.yields_to):
                    at = float(np.interp(end, np.arange(len(arcs)), arcs))
                    minor = line is not None and not town.stop_lines[line].signal
                    gates.append(Gate(at, line, frozenset(link.yields_to if link else ()), minor))
        bends = _LATERAL_ACCELERATION / np.maximum(np.abs(np.gradient(headings, arcs)), 1e-4)
        bends = np.sqrt(np.maximum(bends, 4))
        caps = approach_speeds(gates, arcs, _GIVE_WAY_SPEED, _JUNCTION_SPEED)
        speeds = slowed_in_time(np.minimum(np.minimum(limits, caps), bends), arcs)
        return cls(begins, place - _PAD_M, points, arcs, headings, speeds, limits, bends, gates)

    def locate(self, state: State) -> tuple[float, float]:
        """The rear axle's metres along the leg, and to its left."""
        car = complex(state.ego.x, state.ego.y)
        first = min(max(int(state.place - self.origin) - 15, 0), len(self.points) - 30)
        nearest = first + int(np.abs(self.points[first : first + 30] - car).argmin())
        offset = (car - self.points[nearest]) * np.exp(-1j * self.headings[nearest])
        return float(self.arcs[nearest] + offset.real), float(offset.imag)

    def at(self, arcs: Array) -> Array:
        return np.asarray(np.interp(arcs, self.arcs, self.points))

    def pose(self, arc: float, left: float) -> tuple[float, float, float]:
        """So far along the leg and to its left, and pointing along it."""
        heading = float(np.interp(arc, self.arcs, self.headings))
        place = complex(self.at(np.array(arc))) + cmath.rect(left, heading + np.pi / 2)
        return place.real, place.imag, heading

    def closed_gate(self, state: State, bumper: float) -> Gate | None:
        """The next gate that a car with its front `bumper` metres along the leg should stop at, and still can."""
        for gate in self.gates:
            room = gate.at + OVERSHOOT_M - bumper
            if 0 < room < SIGHT_M + OVERSHOOT_M:
                light = Light.NONE if gate.stop_line is None else Light(state.lights[gate.stop_line])
                closed = light in (Light.RED, Light.YELLOW) or not gate.yields_to.isdisjoint(state.busy_links)
                if closed and state.ego.speed**2 < 2 * _BRAKING[light] * room:
                    return gate
        return None


def approach_speeds(gates: Sequence[Gate], arcs: Array, minor: float, other: float) -> Array:
    """The speeds of gates with and without a give-way line, where each is approached. Infinite elsewhere."""
    speeds = np.full(len(arcs), np.inf)
    for gate in gates:
        approach = (gate.at - arcs < _COMMAND_SHOWS_M) & (gate.at - arcs > _COMMAND_SHOWS_M / 2)
        speeds[approach] = np.minimum(speeds[approach], minor if gate.minor else other)
    return speeds


def slowed_in_time(speeds: Array, arcs: Array) -> Array:
    """The highest speeds that keep under these with gentle braking."""
    squared = np.minimum.accumulate((speeds**2 + 2 * _SLOWING * arcs)[::-1])[::-1] - 2 * _SLOWING * arcs
    return np.asarray(np.sqrt(squared))


def _limit(lane: TownLane) -> float:
    return min(lane.speed_limit, AVENUE_SPEED if lane.has_left or lane.has_right else STREET_SPEED)


def _beyond(lane: TownLane, metres: float) -> Array:
    """The point straight on from the lane's end, or straight back from its start."""
    x, y, heading = lane.pose(lane.length if metres > 0 else 0)
    return np.array([x + metres * np.cos(heading), y + metres * np.sin(heading)])
