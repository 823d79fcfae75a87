"""The teacher: PDM-Closed's recipe, a path and the intelligent driver model along it, made fit to be imitated.

It keeps no memory, so a plan follows from the moment alone. Unlike PDM-Closed it starts at the car's own pose, slows
for bends and junctions, gives way and changes lanes.

It teaches two kinds of policy. One has small pictures, which hardly tell how fast another car goes: for it the expert
takes its speed from the road's looks, and keeps the gap that it would need if its leader stood still. The other is told
a cruising speed and cannot read lights: for it the expert follows more closely, watches the traffic that crosses, and
edges past what reaches a little into its lane.
"""

import math

import numpy as np

from emplan_ros.core.decision import LANE_WIDTH_M
from emplan_ros.core.geometry import Array, as_complex, rejoin, wrap
from emplan_ros.core.plan import WAYPOINT_TIMES
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.sim.course import Course
from emplan_ros.sim.legs import OVERSHOOT_M, SIGHT_M, Leg, approach_speeds, slowed_in_time
from emplan_ros.sim.pacing import BRAKING, EMERGENCY, Obstacle, travel
from emplan_ros.sim.state import Kind, State

_SHORTEST_PATH_M = 64.0
_LINE_GAP_M, _ACTOR_GAP_M = 3.0, 4.0
_SIDE_MARGIN_M, _WAITED_FOR_M = 0.3, 4.5
_MOST_EDGED_M = 1.0
# With a cruising speed: how far bends are seen, and the speeds at a give-way line and at other junctions.
_BENDS_SEEN_M, _GIVE_WAY_SPEED, _JUNCTION_SPEED, _JUNCTION_SHARE = 50, 6.0, 9.0, 0.8
# How far others are foreseen to go straight on. Vehicles that point across the path are mostly turning.
_PEDESTRIAN_S, _MERGING_S, _CROSSING_S, _WATCHED_S = 5.0, 1.3, 0.3, 2.5


class Expert:
    def __init__(self, course: Course, vehicle: Vehicle = Vehicle()) -> None:
        self.course, self.vehicle = course, vehicle

    def plan(self, state: State, cruise_speed: float | None = None) -> Array:
        """[8, 3] poses in the ego frame, from any state near the route."""
        return self.drive(state, cruise_speed=cruise_speed)[0]

    def drive(
        self,
        state: State,
        lane: int | None = None,
        top_speed: float = math.inf,
        halt_in: float = math.inf,
        cruise_speed: float | None = None,
    ) -> tuple[Array, list[Obstacle]]:
        """A plan, and what it heeds. It aims for `lane`, counted leftwards from the route's, and may be held back."""
        leg = self.course.leg(state.place)
        along, left = leg.locate(state)
        waiting = lane is None and abs(left) > LANE_WIDTH_M / 2 and self._lane_is_taken(state, leg, along)
        aim = LANE_WIDTH_M * (round(left / LANE_WIDTH_M) if waiting else lane or 0)
        ahead = np.arange(max(_SHORTEST_PATH_M, (WAYPOINT_TIMES[-1] + 1) * state.ego.speed))
        if cruise_speed is not None and not aim:
            aim = self._way_past(state, leg, along)
        points, headings = _merge(state, leg, along + ahead, left, aim)
        arcs = np.concatenate([[0], np.abs(np.diff(points)).cumsum()])
        obstacles = self._actors_in_the_way(state, points, headings, arcs, cruise_speed is not None)
        if gate := leg.closed_gate(state, along + self.vehicle.front):
            gap = gate.at - along - self.vehicle.front
            hardest = min(max(1.5 * state.ego.speed**2 / (2 * (gap + OVERSHOOT_M)), BRAKING), EMERGENCY)
            obstacles.append(Obstacle(gap, _LINE_GAP_M, 0.0, hardest=hardest))
        targets = np.interp(along + ahead, leg.arcs, leg.speeds)
        if cruise_speed is not None:
            targets = _speeds_in_sight(leg, along + ahead, cruise_speed)
        targets = np.minimum(targets, min(top_speed, 0.6 * leg.limits[int(along)] if waiting else math.inf))
        halt = [Obstacle(halt_in + 1, 1.0, 0.0, hardest=BRAKING)] if halt_in < math.inf else []
        travelled = travel(state.ego.speed, state.ego.acceleration, targets.tolist(), obstacles + halt, cruise_speed)
        moved = (np.interp(travelled, arcs, points) - points[0]) * np.exp(-1j * state.ego.heading)
        turned = wrap(np.interp(travelled, arcs, headings) - state.ego.heading)
        return np.column_stack([moved.real, moved.imag, np.where(np.array(travelled) > 0, turned, 0)]), obstacles

    def _lane_is_taken(self, state: State, leg: Leg, along: float) -> bool:
        """Whether a vehicle is abreast in the leg's lane."""
        lane = leg.at(along + np.arange(-self.vehicle.rear - 1, self.vehicle.front + 5))
        cars = state.actors[(state.actors.kinds != Kind.PEDESTRIAN) & state.actors.on_road]
        offsets = (lane[:, None] - as_complex(cars.poses)) * np.exp(-1j * cars.poses[:, 2])
        return bool(((np.abs(offsets.real) < cars.sizes[:, 0] / 2) & (np.abs(offsets.imag) < LANE_WIDTH_M / 2)).any())

    def _way_past(self, state: State, leg: Leg, along: float) -> float:
        """Metres to the left that clear the standing vehicles and the cyclists at the kerb, where a little will do."""
        actors, inwards = state.actors[state.actors.on_road], self.course.town.inwards
        cycles = actors.kinds == Kind.CYCLIST
        stations = along + np.arange(-6, 20 + 2 * state.ego.speed)
        offsets = as_complex(actors.poses)[:, None] - leg.at(stations)
        offsets *= np.exp(-1j * np.interp(stations, leg.arcs, leg.headings))
        beside = offsets[np.arange(len(offsets)), np.abs(offsets).argmin(1)]
        margins = _SIDE_MARGIN_M * np.where(cycles, 3.5, 1.3)
        needed = inwards * beside.imag + (actors.sizes[:, 1] + self.vehicle.width) / 2 + margins
        passed = (cycles | ((actors.kinds != Kind.PEDESTRIAN) & (actors.speeds < 0.3))) & (np.abs(beside.real) < 1)
        return float(inwards * needed[passed & (needed < _MOST_EDGED_M)].max(initial=0))

    def _actors_in_the_way(
        self, state: State, points: Array, headings: Array, arcs: Array, watchful: bool
    ) -> list[Obstacle]:
        actors = state.actors[state.actors.on_road]
        centres = as_complex(actors.poses)
        distances = np.abs(centres[:, None] - points)
        obstacles = []
        for index in np.flatnonzero(distances.min(1) < 12 + watchful * _WATCHED_S * actors.speeds):
            nearest = distances[index].argmin()
            offset = (centres[index] - points[nearest]) * np.exp(-1j * headings[nearest])
            at, turned = arcs[nearest] + offset.real, actors.poses[index, 2] - headings[nearest]
            if at < self.vehicle.front - 0.5:
                continue
            cos, sin, speed = math.cos(turned), math.sin(turned), actors.speeds[index]
            length, width, _ = actors.sizes[index]
            walks = actors.kinds[index] == Kind.PEDESTRIAN
            cycles = actors.kinds[index] == Kind.CYCLIST
            margin = _SIDE_MARGIN_M * (3 if walks or cycles else 1 if speed > 0.3 else 0.3)
            reach = (length * abs(sin) + width * abs(cos) + self.vehicle.width) / 2 + margin
            inwards = -speed * sin * math.copysign(1, offset.imag)
            foresight = _PEDESTRIAN_S if walks else _MERGING_S if cos > 0.5 else _CROSSING_S
            can_stop = state.ego.speed**2 < 2 * EMERGENCY * (at - self.vehicle.front - width)
            if watchful and not walks and abs(sin) > 0.8 and can_stop and not actors.braking[index]:
                foresight = _WATCHED_S
            # One picture hardly shows which way a person walks, so one in the next lane is waited for.
            waited_for = walks and not watchful and 0 < self.course.town.inwards * offset.imag < _WAITED_FOR_M
            if abs(offset.imag) - reach > max(inwards, 0) * foresight and not waited_for:
                continue
            crosses = abs(sin) > 0.45 and speed > 0.5 and not waited_for
            until = (reach + math.copysign(offset.imag, inwards)) / abs(inwards) + 0.5 if crosses else math.inf
            gap = at - (length * abs(cos) + width * abs(sin)) / 2 - self.vehicle.front
            slowing = 1.5 * actors.braking[index]
            motion, kind = (float(max(speed * cos, 0)), float(slowing), float(until)), Kind(actors.kinds[index])
            obstacles.append(Obstacle(float(gap), _ACTOR_GAP_M, 2.5, *motion, kind=kind))
        return obstacles


def _speeds_in_sight(leg: Leg, stations: Array, cruise_speed: float) -> Array:
    """What the bends and junctions that can be seen allow, at stations a metre apart."""
    bends = np.interp(np.minimum(stations, stations[_BENDS_SEEN_M]), leg.arcs, leg.bends)
    gates = [gate for gate in leg.gates if gate.at - stations[0] < SIGHT_M]
    caps = approach_speeds(gates, stations, _GIVE_WAY_SPEED, max(_JUNCTION_SPEED, _JUNCTION_SHARE * cruise_speed))
    return slowed_in_time(np.minimum(bends, caps), stations)


def _merge(state: State, leg: Leg, stations: Array, left: float, aim: float) -> tuple[Array, Array]:
    """The points and headings of a cubic that leaves the car's pose, and ends `aim` metres left of the leg."""
    headings = np.interp(stations, leg.arcs, leg.headings)
    slope = math.tan(min(max(wrap(state.ego.heading - headings[0]), -1.2), 1.2))
    error = left - aim
    length = 7 + 2.5 * abs(error) + (1.3 + 0.2 * abs(error)) * state.ego.speed
    offsets, slopes = rejoin(error, slope, length, stations - stations[0])
    return leg.at(stations) + 1j * (aim + offsets) * np.exp(1j * headings), headings + np.arctan(slopes)
