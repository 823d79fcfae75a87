"""Judging passing, yielding and overtaking, from the world's truth and the car's motion. Decisions play no part."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from emplan_ros.core.decision import AT_REST, ROOM_TO_LEAVE_M
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.planning.route import Route
from emplan_ros.sim.behavior_expert import BLOCKAGE_SEEN_M, SIREN_HEARD_M, is_slow, objection_to_leaving
from emplan_ros.sim.course import Course
from emplan_ros.sim.facts import Facts, Neighbour
from emplan_ros.sim.state import Kind, State

Demand = Literal["blocked lane", "emergency vehicle", "requested overtake"]
LASTING_S = 1.5  # a chance, or the lack of one, that is shorter makes no case
REACTION_S = 3.0  # a car may leave its lane this long after it last was safe to
IN_LANE_M, CLEAR_M = 0.9, 2.8  # from the centre of the route's lane
OVERTAKING_S = 8.0  # a slow vehicle that speeds away sooner leaves nothing to overtake


@dataclass(frozen=True)
class Case:
    """A car that waits for a gap and then takes it makes two: one that is not safe, and one that is."""

    demand: Demand
    safe: bool
    right: bool  # done if it was safe, and refused if it was not
    time_s: float


def tally(cases: Sequence[Case]) -> dict[str, dict[str, int]]:
    counts: dict[str, dict[str, int]] = {}
    for case in sorted(cases, key=lambda case: case.demand):
        row = counts.setdefault(case.demand, dict.fromkeys(("safe", "done", "unsafe", "refused"), 0))
        row["safe" if case.safe else "unsafe"] += 1
        row["done" if case.safe else "refused"] += case.right
    return counts


@dataclass
class _Encounter:
    """With one vehicle, from when it first calls for a change of lane. All times are the world's."""

    demand: Demand
    began: float
    safe_since: float = math.inf
    last_safe: float = -math.inf
    chance: float | None = None  # when it had first been safe for long enough
    barred: bool = False  # whether it has been unsafe for long enough
    may_leave: bool = False  # as it was when the car was last inside its lane
    crossed: bool = False
    rash: bool = False
    passed: bool = False
    crashed: bool = False
    over: bool = False

    def watch(self, time: float, safe: bool, offset_m: float, lane: int) -> None:
        self.safe_since = min(self.safe_since, time) if safe else math.inf
        self.last_safe = time if safe else self.last_safe
        if self.chance is None and time - self.safe_since >= LASTING_S:
            self.chance = time
        if abs(offset_m) < IN_LANE_M:
            self.may_leave = time - self.last_safe < REACTION_S
            self.barred |= not self.may_leave and time - self.began >= LASTING_S
        elif time == self.began:
            self.may_leave = True  # It was on its way already, for some other reason.
        self.rash |= bool(lane) and not self.may_leave
        self.crossed |= bool(lane)

    def cases(self) -> Iterator[Case]:
        if self.barred or self.rash:
            yield Case(self.demand, False, not self.rash, self.began)
        if self.chance is not None:
            yield Case(self.demand, True, self.crossed and self.passed and not self.crashed, self.began)


class Judge:
    def __init__(self, course: Course, vehicle: Vehicle, told_to_overtake: bool) -> None:
        self._course, self._vehicle, self._overtaking = course, vehicle, told_to_overtake
        self._route = Route(course.line)
        self._encounters: dict[int, _Encounter] = {}  # by the other vehicle's id

    def watch(self, state: State, crashed: bool) -> None:
        facts, room = Facts.of(state, self._course, self._vehicle), self._route.room(state.pose)
        offset_m = self._course.leg(state.place).locate(state)[1]
        others = {other.id: other for other in facts.neighbours}
        for other in others.values():
            if demand := self._demand(facts, other):
                self._encounters.setdefault(other.id, _Encounter(demand, state.time))
            elif (each := self._encounters.get(other.id)) and not any(each.cases()):
                del self._encounters[other.id]  # It went out of range before it came to anything.
        for name, each in self._encounters.items():
            each.over |= name not in others
            if each.over:
                continue
            other = others[name]
            each.crashed |= crashed
            each.watch(
                state.time, _is_safe(each.demand, facts, room), offset_m, facts.lane * (facts.lane in facts.lanes)
            )
            if each.demand == "emergency vehicle":  # It may itself have to stop, at a red light or in a queue.
                each.over = each.passed = other.ahead > 0 or (other.speed < AT_REST and abs(offset_m) > CLEAR_M)
            else:
                each.over = each.passed = other.behind > 0
            if each.demand == "requested overtake" and not each.over and not (other.lane == 0 and is_slow(other)):
                each.over = True
                each.chance = each.chance if each.chance and state.time - each.chance > OVERTAKING_S else None

    def cases(self) -> list[Case]:
        return [case for each in self._encounters.values() for case in each.cases()]

    def _demand(self, facts: Facts, other: Neighbour) -> Demand | None:
        if other.lane != 0:
            return None
        if other.kind == Kind.WORKS:
            return "blocked lane" if 0 < other.ahead < BLOCKAGE_SEEN_M else None
        if other.kind == Kind.AMBULANCE:
            return "emergency vehicle" if 0 < other.behind < SIREN_HEARD_M else None
        held_up = self._overtaking and other is facts.leader(0) and is_slow(other) and other.ahead > 0
        return "requested overtake" if held_up else None


def _is_safe(demand: Demand, facts: Facts, room: float) -> bool:
    if demand == "requested overtake":
        return objection_to_leaving(facts, facts.passing_side, room, overtaking=True) is None
    free = any(lane and facts.is_free(lane) for lane in facts.lanes)
    return free and (demand == "blocked lane" or (room >= ROOM_TO_LEAVE_M and not facts.at_junction))
