"""The driving score, by the rules of CARLA's Leaderboard 1.0. Places are those of the car's centre."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import shapely
from scipy.spatial import KDTree

from emplan_ros.core.geometry import Array, arc_lengths, box_corners, interpolate, to_world
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.sim.state import Kind, Light, State
from emplan_ros.sim.town import Town

RED_LIGHT = "ran a red light"
PENALTIES = {"hit a pedestrian": 0.5, "hit a vehicle": 0.6, "hit a static object": 0.65, RED_LIGHT: 0.7}
OUTSIDE_LANES = "left the lanes"
BLOCKED_S = 180.0
METRES_PER_MILE = 1609.344
_WAYPOINTS_PER_STEP = 4  # the leaderboard's two a tick, at twice our rate

Ending = Literal["arrived", "blocked", "left the route", "timed out"]


@dataclass(frozen=True)
class Infraction:
    kind: str  # a key of PENALTIES, OUTSIDE_LANES, or an ending other than arrival
    time_s: float
    route_m: float


@dataclass(frozen=True)
class RouteScore:
    ending: Ending | None  # None while the drive goes on
    route_completion: float  # 0 to 100
    infraction_score: float  # 0 to 1
    infractions: tuple[Infraction, ...]
    driven_m: float
    time_s: float

    @property
    def driving_score(self) -> float:
        return self.route_completion * self.infraction_score

    @property
    def driving_score_but_for_lights(self) -> float:
        """For weights that cannot see them. A crash that follows from running one still counts."""
        return self.driving_score / PENALTIES[RED_LIGHT] ** sum(each.kind == RED_LIGHT for each in self.infractions)


def summarise(scores: Sequence[RouteScore]) -> dict[str, Any]:
    """Plain means over routes. With no intervention, `miles_per_intervention` is the miles driven: a lower bound."""
    counts = Counter(infraction.kind for score in scores for infraction in score.infractions)
    interventions = sum(counts[kind] for kind in (*PENALTIES, "blocked", "left the route"))
    miles = sum(score.driven_m for score in scores) / METRES_PER_MILE
    means = ("driving_score", "driving_score_but_for_lights", "route_completion", "infraction_score")
    return {name: float(np.mean([getattr(score, name) for score in scores])) for name in means} | {
        "miles_per_intervention": miles / max(interventions, 1),
        "miles": miles,
        "interventions": interventions,
        "infractions": dict(counts),
    }


class Referee:
    """Watches one drive along an [N, 2] route. `obstacles` are the shapely outlines of what stands by the road."""

    def __init__(
        self,
        town: Town,
        route: Array,
        vehicle: Vehicle = Vehicle(),
        obstacles: Sequence[Any] = (),
        blocked_s: float = BLOCKED_S,
    ) -> None:
        self._town, self._vehicle, self._blocked_s = town, vehicle, blocked_s
        self._obstacles = shapely.STRtree(obstacles)
        self._arcs, self._waypoints, self._forward = _waypoints(route)
        lanes = [lane for lane in town.lanes.values() if lane.kind == "driving" and lane.length > 0]
        _, points, directions = zip(*(_waypoints(lane.centre) for lane in lanes), strict=True)
        self._lanes = [lane for lane, line in zip(lanes, points, strict=True) for _ in line]
        self._lane_points, self._lane_directions = KDTree(np.vstack(points)), np.vstack(directions)
        self._stop_lines = np.reshape([line.ends for line in town.stop_lines], (-1, 2, 2))

        self.ending: Ending | None = None
        self._infractions: list[Infraction] = []
        self._previous: State | None = None
        self._passed = self._nearest = 0
        self._time_s = self._moved_at_s = self._driven_m = self._outside_m = self._astray_m = 0.0
        self._was_outside = False
        self._crash_sites: list[Array] = []
        self._last_hit: tuple[object, float] = (None, 0.0)
        self._last_red: str | None = None

    def watch(self, state: State, contacts: Iterable[int]) -> list[Infraction]:
        """Judge the next state, given which of its actors touch the car. Returns the new infractions."""
        previous, self._previous, self._time_s = self._previous or state, state, state.time
        self._driven_m += math.dist(previous.ego[:2], state.ego[:2])
        centre = to_world(state.pose, np.array([self._vehicle.axle_to_centre, 0, 0]))
        kinds = [
            *self._lanes_left(centre, self._advance(centre[:2])),
            *self._collisions(state, centre, contacts),
            *self._red_lights(previous, state),
        ]
        self.ending = self._ending(state, centre[:2])
        if self.ending and self.ending != "arrived":
            kinds.append(self.ending)
        new = [Infraction(kind, state.time, float(self._arcs[self._passed])) for kind in kinds]
        self._infractions += new
        return new

    def score(self) -> RouteScore:
        covered = float(self._arcs[self._passed])
        factor = math.prod(PENALTIES.get(infraction.kind, 1.0) for infraction in self._infractions)
        factor *= 1 - self._outside_m / covered if covered else 1
        completion = 100.0 if self.ending == "arrived" else 100 * covered / float(self._arcs[-1])
        return RouteScore(self.ending, completion, factor, tuple(self._infractions), self._driven_m, self._time_s)

    def _advance(self, centre: Array) -> float:
        """Pass the waypoints that now lie behind; returns the metres of route gained."""
        before = self._passed
        for index in range(before + 1, min(before + 1 + _WAYPOINTS_PER_STEP, len(self._arcs))):
            if (centre - self._waypoints[index]) @ self._forward[index] > 0:
                self._passed = index
        return float(self._arcs[self._passed] - self._arcs[before])

    def _lanes_left(self, centre: Array, gained_m: float) -> list[str]:
        distance, index = self._lane_points.query(centre[:2])
        lane = self._lanes[index]
        oncoming = not lane.internal and self._lane_directions[index] @ [np.cos(centre[2]), np.sin(centre[2])] < -0.5
        outside = bool(oncoming or distance > lane.width / 2 + 1.3)
        began, self._was_outside = outside and not self._was_outside, outside
        if outside:
            self._outside_m += gained_m
        return [OUTSIDE_LANES] if began else []

    def _collisions(self, state: State, centre: Array, contacts: Iterable[int]) -> list[str]:
        actors = state.actors
        hits: list[tuple[object, str]] = [
            (actors.ids[index], "hit a pedestrian" if actors.kinds[index] == Kind.PEDESTRIAN else "hit a vehicle")
            for index in contacts
        ]
        body = shapely.polygons(box_corners(centre, np.array([self._vehicle.length, self._vehicle.width])))
        hits += [(f"obstacle {index}", "hit a static object") for index in self._obstacles.query(body, "intersects")]
        self._crash_sites = [site for site in self._crash_sites if math.dist(site, centre[:2]) <= 5]
        for other, kind in hits:
            again = other == self._last_hit[0] and state.time - self._last_hit[1] <= 5
            if not again and all(math.dist(site, centre[:2]) > 3 for site in self._crash_sites):
                self._crash_sites.append(centre[:2])
                self._last_hit = other, state.time
                return [kind]
        return []

    def _red_lights(self, previous: State, state: State) -> list[str]:
        left, right = self._stop_lines[:, 0], self._stop_lines[:, 1]
        tails = [to_world(moment.pose, np.array([-self._vehicle.rear, 0])) - right for moment in (previous, state)]
        across = left - right
        before, after = (tail[:, 0] * across[:, 1] - tail[:, 1] * across[:, 0] for tail in tails)
        for index in np.flatnonzero((before <= 0) & (after > 0) & (state.lights == Light.RED)):
            line = self._town.stop_lines[index]
            off_centre = math.dist(tails[1][index], across[index] / 2)
            if off_centre < (line.lane.width + self._vehicle.width) / 2 and line.lane.edge != self._last_red:
                self._last_red = line.lane.edge
                return [RED_LIGHT]
        return []

    def _ending(self, state: State, centre: Array) -> Ending | None:
        length, before = self._arcs[-1], self._nearest
        distances = np.hypot(*(self._waypoints[before : before + 2 * _WAYPOINTS_PER_STEP + 2] - centre).T)
        self._nearest += int(distances.argmin())
        if distances.min() >= 15:
            self._astray_m += self._arcs[self._nearest] - self._arcs[before]
        if state.ego.speed >= 0.1:
            self._moved_at_s = state.time
        if self._arcs[self._passed] > 0.99 * length and math.dist(centre, self._waypoints[-1]) < 10:
            return "arrived"
        if distances.min() >= 30 or self._astray_m > 0.3 * length:
            return "left the route"
        if state.time - self._moved_at_s > self._blocked_s:
            return "blocked"
        return "timed out" if state.time > math.floor(0.8 * length + 5) else None


def _waypoints(line: Array) -> tuple[Array, Array, Array]:
    """Arc lengths, points and directions, at most a metre apart."""
    knots = arc_lengths(line)
    arcs = np.linspace(0, knots[-1], math.ceil(knots[-1]) + 1)
    points = interpolate(arcs, knots, line[:, :2])
    return arcs, points, np.gradient(points, axis=0) / arcs[1]
