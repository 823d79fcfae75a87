"""One drive: its lanes, the route line that the planner is given, and the legs that the expert follows."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from emplan_ros.core.geometry import Array, arc_lengths, interpolate
from emplan_ros.planning.route import LOOKAHEAD_M
from emplan_ros.sim.legs import Leg
from emplan_ros.sim.town import Link, Town, TownLane

# The route line steps into the next lane this soon after a junction, over this length.
_CHANGE_AFTER_M, _CHANGE_OVER_M = 26.0, 6.0
_ROOM_TO_CHANGE_M = 60.0


@dataclass(frozen=True, eq=False)
class Stretch:
    """The route along one edge, and through the junction after it."""

    place: float  # of the edge's start, in metres along the route
    entry: TownLane
    exit: TownLane
    link: Link | None  # from `exit`; the last stretch has none
    line: Array  # [N, 2]
    heights: Array  # [N]

    @property
    def change_after(self) -> float:
        return _change_after(self.entry)


@dataclass(frozen=True, eq=False)
class Course:
    name: str
    seed: int  # of the traffic, the lights and the scenarios
    town: Town
    edges: tuple[str, ...]
    start: float  # metres along the first edge
    goal: float  # metres along the route

    @cached_property
    def stretches(self) -> list[Stretch]:
        stretches, place = [], -self.start
        for entry, exit_lane, link in self._choose_lanes():
            along = np.linspace(0, 1, int(entry.length) + 2)
            old, new = (
                interpolate(along * lane.length, arc_lengths(lane.centre), lane.centre) for lane in (entry, exit_lane)
            )
            share = np.clip((along * entry.length - _change_after(entry)) / min(_CHANGE_OVER_M, entry.length / 2), 0, 1)
            via = link.via if link else ()
            line = np.vstack([old + share[:, None] * (new - old), *(lane.centre for lane in via)])
            heights = np.interp(along * entry.length, arc_lengths(entry.centre), entry.heights)
            heights = np.concatenate([heights, *(lane.heights for lane in via)])
            stretches.append(Stretch(place, entry, exit_lane, link, line, heights))
            place += arc_lengths(np.vstack([line, link.target.centre[:1]]) if link else line)[-1]
        return stretches

    @cached_property
    def length(self) -> float:
        return min(self.goal, float(self._whole[0][-1]))

    @cached_property
    def line(self) -> Array:
        """[N, 2], a metre apart, from the rear axle's start to the goal."""
        places, points, _ = self._whole
        return interpolate(np.linspace(0, self.length, int(self.length) + 2), places, points)

    @cached_property
    def legs(self) -> list[Leg]:
        """Each begins where the driving command first asks for its lane."""
        firsts = [0, *(at for at, stretch in enumerate(self.stretches) if stretch.entry is not stretch.exit)]
        legs = []
        for first, last in pairwise([*firsts, len(self.stretches) - 1]):
            head, *rest = self.stretches[first : last + 1]
            begins = head.place + max(head.change_after + _CHANGE_OVER_M / 2 - LOOKAHEAD_M, 0) if first else -np.inf
            links = [stretch.link for stretch in [head, *rest][:-1] if stretch.link]
            legs.append(Leg.along(self.town, head.exit, links, head.place, begins))
        return legs

    def leg(self, place: float) -> Leg:
        return next(leg for leg in reversed(self.legs) if leg.begins <= place)

    def stretch(self, place: float) -> Stretch:
        return next((each for each in reversed(self.stretches) if each.place <= place), self.stretches[0])

    def height(self, place: float) -> float:
        return float(np.interp(place, self._whole[0], self._whole[2]))

    @cached_property
    def _whole(self) -> tuple[Array, Array, Array]:
        """The places, points and heights of the line along all the edges."""
        points = np.vstack([stretch.line for stretch in self.stretches])
        return arc_lengths(points) - self.start, points, np.concatenate([each.heights for each in self.stretches])

    def _choose_lanes(self) -> list[tuple[TownLane, TownLane, Link | None]]:
        """With the fewest lane changes, each on an edge with room for it and as early as may be."""
        town = self.town
        plans: dict[TownLane, tuple[float, list[tuple[TownLane, TownLane, Link | None]]]]
        plans = {lane: (0.0, [(lane, lane, None)]) for lane in town.edges[self.edges[-1]]}
        for number, (edge, following) in reversed(list(enumerate(pairwise(self.edges)))):
            lanes = town.edges[edge]
            links = [link for lane in lanes if (link := town.link(lane, following))]
            price = 1 + number / 1000 + max(_ROOM_TO_CHANGE_M - lanes[0].length, 0)
            later, plans = plans, {}
            for at, lane in enumerate(lanes):
                costs = [later[link.target][0] + price * abs(lanes.index(link.source) - at) for link in links]
                link = links[int(np.argmin(costs))]
                plans[lane] = min(costs), [(lane, link.source, link), *later[link.target][1]]
        starts = [plan for plan in plans.values() if plan[1][0][0] is plan[1][0][1]]
        return min(starts, key=lambda plan: plan[0])[1]


def _change_after(lane: TownLane) -> float:
    return min(_CHANGE_AFTER_M, 0.4 * lane.length)
