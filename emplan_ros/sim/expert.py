"""The teacher: PDM-Closed's recipe, a path and the intelligent driver model along it, made fit to be imitated.

It keeps no memory and ignores its own acceleration, so a plan follows from the moment alone. Unlike PDM-Closed it
starts at the car's own pose, slows for bends and junctions, gives way, changes lanes, and keeps the gap that it would
need if its leader stood still, as one picture does not tell how fast another car goes.
"""

import math
from typing import NamedTuple

import numpy as np

from emplan_ros.core.decision import LANE_WIDTH_M
from emplan_ros.core.geometry import Array, rejoin, wrap
from emplan_ros.core.plan import WAYPOINT_TIMES, WAYPOINTS
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.scenes.proposals import idm
from emplan_ros.sim.course import Course
from emplan_ros.sim.legs import OVERSHOOT_M, Leg
from emplan_ros.sim.state import Kind, State

_AHEAD = np.arange(0.0, 64.0)  # metres: the stations of the path
_SUBSTEPS = 2  # to a waypoint
_DT = float(WAYPOINT_TIMES[0]) / _SUBSTEPS
_LINE_GAP_M, _ACTOR_GAP_M, _HEADWAY_S = 3.0, 4.0, 1.0
_NOT_WORTH_CREEPING_M = 1.5
_SIDE_MARGIN_M = 0.3
_EASING, _BRAKING, _EMERGENCY = 2.0, 2.5, 6.5  # m/s², the most for a bend, for a gap, and to avoid a crash
# How far others are foreseen to go straight on. Vehicles that point across the path are mostly turning.
_PEDESTRIAN_S, _MERGING_S, _CROSSING_S = 5.0, 1.3, 0.3


class Obstacle(NamedTuple):
    gap: float  # from the front bumper, now
    wanted_gap: float
    last_resort: float  # the gap to keep by braking hard
    speed: float = 0.0
    slowing: float = 0.0
    until: float = math.inf  # when it has left the path
    hardest: float = _EMERGENCY  # braking that it is worth
    kind: Kind | None = None  # None for a line


class Expert:
    def __init__(self, course: Course, vehicle: Vehicle = Vehicle()) -> None:
        self.course, self.vehicle = course, vehicle

    def plan(self, state: State) -> Array:
        """[8, 3] poses in the ego frame, from any state near the route."""
        return self.drive(state)[0]

    def drive(
        self, state: State, lane: int | None = None, top_speed: float = math.inf, halt_in: float = math.inf
    ) -> tuple[Array, list[Obstacle]]:
        """A plan, and what it heeds. It aims for `lane`, counted leftwards from the route's, and may be held back."""
        leg = self.course.leg(state.place)
        along, left = leg.locate(state)
        waiting = lane is None and abs(left) > LANE_WIDTH_M / 2 and self._lane_is_taken(state, leg, along)
        aim = LANE_WIDTH_M * (round(left / LANE_WIDTH_M) if waiting else lane or 0)
        points, headings = _merge(state, leg, along, left, aim)
        arcs = np.concatenate([[0], np.abs(np.diff(points)).cumsum()])
        obstacles = self._actors_in_the_way(state, points, headings, arcs)
        if gate := leg.closed_gate(state, along + self.vehicle.front):
            gap = gate.at - along - self.vehicle.front
            hardest = min(max(1.5 * state.ego.speed**2 / (2 * (gap + OVERSHOOT_M)), _BRAKING), _EMERGENCY)
            obstacles.append(Obstacle(gap, _LINE_GAP_M, 0.0, hardest=hardest))
        targets = np.minimum(np.interp(along + _AHEAD, leg.arcs, leg.speeds) * (0.6 if waiting else 1), top_speed)
        halt = [Obstacle(halt_in + 1, 1.0, 0.0, hardest=_BRAKING)] if halt_in < math.inf else []
        travelled = _travel(state.ego.speed, targets.tolist(), obstacles + halt)
        ahead = (np.interp(travelled, arcs, points) - points[0]) * np.exp(-1j * state.ego.heading)
        turned = wrap(np.interp(travelled, arcs, headings) - state.ego.heading)
        return np.column_stack([ahead.real, ahead.imag, np.where(np.array(travelled) > 0, turned, 0)]), obstacles

    def _lane_is_taken(self, state: State, leg: Leg, along: float) -> bool:
        """Whether a vehicle is abreast in the leg's lane."""
        lane = leg.at(along + np.arange(-self.vehicle.rear - 1, self.vehicle.front + 5))
        cars = state.actors[state.actors.kinds != Kind.PEDESTRIAN]
        offsets = (lane[:, None] - cars.poses[:, 0] - 1j * cars.poses[:, 1]) * np.exp(-1j * cars.poses[:, 2])
        return bool(((np.abs(offsets.real) < cars.sizes[:, 0] / 2) & (np.abs(offsets.imag) < LANE_WIDTH_M / 2)).any())

    def _actors_in_the_way(self, state: State, points: Array, headings: Array, arcs: Array) -> list[Obstacle]:
        actors = state.actors
        centres = actors.poses[:, 0] + 1j * actors.poses[:, 1]
        distances = np.abs(centres[:, None] - points)
        obstacles = []
        for index in np.flatnonzero(actors.on_road & (distances.min(1) < 12)):
            nearest = distances[index].argmin()
            offset = (centres[index] - points[nearest]) * np.exp(-1j * headings[nearest])
            at, turned = arcs[nearest] + offset.real, actors.poses[index, 2] - headings[nearest]
            if at < self.vehicle.front - 0.5:
                continue
            cos, sin, speed = math.cos(turned), math.sin(turned), actors.speeds[index]
            length, width, _ = actors.sizes[index]
            walks = actors.kinds[index] == Kind.PEDESTRIAN
            reach = (length * abs(sin) + width * abs(cos) + self.vehicle.width) / 2 + _SIDE_MARGIN_M * (
                3 if walks else 1
            )
            inwards = -speed * sin * math.copysign(1, offset.imag)
            foresight = _PEDESTRIAN_S if walks else _MERGING_S if cos > 0.5 else _CROSSING_S
            if abs(offset.imag) - reach > max(inwards, 0) * foresight:
                continue
            crosses = abs(sin) > 0.45 and speed > 0.5
            until = (reach + math.copysign(offset.imag, inwards)) / abs(inwards) + 0.5 if crosses else math.inf
            gap = at - (length * abs(cos) + width * abs(sin)) / 2 - self.vehicle.front
            slowing = 1.5 * actors.braking[index]
            motion, kind = (float(max(speed * cos, 0)), float(slowing), float(until)), Kind(actors.kinds[index])
            obstacles.append(Obstacle(float(gap), _ACTOR_GAP_M, 2.5, *motion, kind=kind))
        return obstacles


def _merge(state: State, leg: Leg, along: float, left: float, aim: float) -> tuple[Array, Array]:
    """The points and headings of a cubic that leaves the car's pose, and ends `aim` metres left of the leg."""
    headings = np.interp(along + _AHEAD, leg.arcs, leg.headings)
    slope = math.tan(min(max(wrap(state.ego.heading - headings[0]), -1.2), 1.2))
    error = left - aim
    length = 7 + 2.5 * abs(error) + (1.3 + 0.2 * abs(error)) * state.ego.speed
    offsets, slopes = rejoin(error, slope, length, _AHEAD)
    return leg.at(along + _AHEAD) + 1j * (aim + offsets) * np.exp(1j * headings), headings + np.arctan(slopes)


def _travel(speed: float, targets: list[float], obstacles: list[Obstacle]) -> list[float]:
    """The metres covered at each waypoint. `targets` are the speeds for an empty road, a metre apart."""
    covered, travelled = 0.0, []
    for step in range(WAYPOINTS * _SUBSTEPS):
        time = step * _DT
        target = min(targets[min(int(covered + lead), len(targets) - 1)] for lead in (0, 0.6 * speed))
        acceleration = max(idm(speed, target, math.inf, 0.0), -_EASING)
        for obstacle in obstacles:
            if time < obstacle.until:
                acceleration = min(acceleration, _keep_gap(obstacle, time, covered, speed))
        following = max(speed + acceleration * _DT, 0.0)
        covered += (speed + following) / 2 * _DT
        speed = following
        travelled.append(covered)
    return travelled[_SUBSTEPS - 1 :: _SUBSTEPS]


def _keep_gap(obstacle: Obstacle, time: float, covered: float, speed: float) -> float:
    """The acceleration that one obstacle allows."""
    moving = min(time, obstacle.speed / obstacle.slowing) if obstacle.slowing else time
    its_speed = obstacle.speed - obstacle.slowing * moving
    gap = obstacle.gap + (obstacle.speed + its_speed) / 2 * moving - covered
    if speed < 0.3 and gap < obstacle.wanted_gap + _NOT_WORTH_CREEPING_M:
        return -_BRAKING
    needed = 1.2 * max(speed - its_speed, 0) ** 2 / (2 * max(gap - obstacle.last_resort, 0.05))
    if needed > _BRAKING:
        return -min(needed, obstacle.hardest)
    return max(idm(speed, math.inf, gap, 0.0, obstacle.wanted_gap, _HEADWAY_S), -_BRAKING)
