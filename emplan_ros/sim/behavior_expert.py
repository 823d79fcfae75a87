"""The behaviour layer's teacher: it chooses a lane and a pace for the expert, given what the passenger wants.

Like the expert it has no memory, so one moment can be answered for every request. Safety and the route come first.
"""

import math
from dataclasses import replace
from typing import NamedTuple

from emplan_ros.core.decision import (
    ROOM_TO_LEAVE_M,
    ROOM_TO_RETURN_M,
    PathState,
    SpeedState,
    speed_states,
)
from emplan_ros.core.geometry import Array
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.planning.route import Route
from emplan_ros.sim.course import Course
from emplan_ros.sim.expert import Expert
from emplan_ros.sim.explanations import Cause
from emplan_ros.sim.facts import Facts, Neighbour
from emplan_ros.sim.instructions import Intent
from emplan_ros.sim.pacing import Obstacle
from emplan_ros.sim.state import Kind, Light, State

BLOCKAGE_SEEN_M, SIREN_HEARD_M, LEADER_SEEN_M = 40.0, 35.0, 30.0
WAIT_SHORT_M = 15.0  # of a blockage, which leaves room to pull out
ROOM_TO_OVERTAKE_M = 85.0
SLOW_VEHICLE, SLOW_PACE = 5.0, 4.0  # m/s
_CLEAR_OF_M = 4.0  # a vehicle that was passed
_HEEDED_M = 12.0  # plus three seconds: what is further away is no cause
_NEAR_THE_LIMIT = 2.5  # m/s
_LIGHTS = {Light.RED: Cause.RED_LIGHT, Light.YELLOW: Cause.YELLOW_LIGHT}
_SIDES = {Intent.LEFT: 1, Intent.RIGHT: -1}


class Advice(NamedTuple):
    path: PathState
    speed: SpeedState
    cause: Cause
    granted: bool
    plan: Array  # the expert's [8, 3] poses, which carry it out
    lane: str  # as in an `Answer`


class _Choice(NamedTuple):
    lane: int | None  # counted leftwards from the route's; None leaves it to the expert
    cause: Cause | None = None  # None if the cause is whatever sets the speed
    granted: bool = True
    borrows: bool = False
    top_speed: float = math.inf
    halt_in: float = math.inf


class BehaviorExpert:
    def __init__(self, course: Course, vehicle: Vehicle = Vehicle()) -> None:
        self._course, self._vehicle = course, vehicle
        self._expert, self._route = Expert(course, vehicle), Route(course.line)
        self._state: State | None = None
        self._plans: dict[tuple[int | None, float, float], tuple[Array, list[Obstacle]]] = {}

    def advise(self, state: State, intent: Intent = Intent.NONE) -> Advice:
        if state is not self._state:
            self._state, self._plans = state, {}
            self.facts, self.room = Facts.of(state, self._course, self._vehicle), self._route.room(state.pose)
        facts = self.facts
        choice = _pace(facts, intent, _lane(facts, intent, self.room))
        key = choice.lane, choice.top_speed, choice.halt_in
        if key not in self._plans:
            self._plans[key] = self._expert.drive(state, *key)
        plan, obstacles = self._plans[key]
        path, speed = _path_state(facts, choice), SpeedState(int(speed_states(plan, facts.speed)))
        cause, granted = choice.cause, choice.granted
        if path == PathState.FOLLOW:
            cause, granted = _account(facts, intent, choice, speed, obstacles)
        return Advice(path, speed, cause or Cause.ROUTE_LANE, granted, plan, _wanted_lane(facts, intent, self.room))


def _lane(facts: Facts, intent: Intent, room: float) -> _Choice:
    asks_for_lane = intent in (Intent.LEFT, Intent.RIGHT, Intent.OVERTAKE)
    if room < ROOM_TO_RETURN_M or facts.lane not in facts.lanes:
        return _Choice(None, Cause.ROUTE_TURNS, False) if asks_for_lane else _Choice(None)
    if duty := _duty(facts, room):
        side = (duty.lane or 0) - facts.lane
        wanted = {Intent.KEEP_LANE: 0, Intent.OVERTAKE: side if duty.lane else 1, **_SIDES}.get(intent, side)
        return duty._replace(granted=wanted == side or _SIDES.get(intent) == duty.lane)
    if facts.lane:
        return _off_the_route(facts, intent)
    if asks_for_lane:
        side = _SIDES.get(intent, facts.passing_side)
        objection = objection_to_leaving(facts, side, room, overtaking=intent == Intent.OVERTAKE)
        cause = objection or (Cause.SLOW_VEHICLE if intent == Intent.OVERTAKE else Cause.REQUEST)
        return _Choice(0 if objection else side, cause, not objection)
    if intent == Intent.HURRY and not objection_to_leaving(facts, facts.passing_side, room, overtaking=True):
        return _Choice(facts.passing_side, Cause.SLOW_VEHICLE)
    return _Choice(0)


def _duty(facts: Facts, room: float) -> _Choice | None:
    """What a blocked lane or an ambulance demands, whatever was asked."""
    sides = facts.passing_side, -facts.passing_side
    free = next((side for side in sides if side in facts.lanes and facts.is_free(side)), 0)
    works, ambulance = facts.first(Kind.WORKS, 0), facts.first(Kind.AMBULANCE, 0)
    if works and works.ahead < BLOCKAGE_SEEN_M and works.behind < _CLEAR_OF_M:
        if lane := facts.lane or free:
            return _Choice(lane, Cause.BLOCKED_LANE, borrows=True)
        return _Choice(0, Cause.BLOCKED_LANE, halt_in=works.ahead - WAIT_SHORT_M)
    if ambulance and ambulance.behind < SIREN_HEARD_M and ambulance.ahead < _CLEAR_OF_M:
        may_leave = room >= ROOM_TO_LEAVE_M and not facts.at_junction
        lane = facts.lane or free * may_leave
        return _Choice(lane, Cause.EMERGENCY, top_speed=SLOW_PACE if lane else math.inf)  # or it would never get past
    return None


def objection_to_leaving(facts: Facts, side: int, room: float, overtaking: bool) -> Cause | None:
    objections = {
        Cause.NO_SLOW_VEHICLE: overtaking and not is_slow(facts.leader(0)),
        Cause.NO_LANE: side not in facts.lanes,
        Cause.ROUTE_TURNS: room < (ROOM_TO_OVERTAKE_M if overtaking else ROOM_TO_LEAVE_M),
        Cause.JUNCTION: facts.at_junction,
        Cause.RED_LIGHT: overtaking and facts.light == Light.RED,
        Cause.LANE_TAKEN: not facts.is_free(side),
    }
    return next((cause for cause, holds in objections.items() if holds), None)


def _off_the_route(facts: Facts, intent: Intent) -> _Choice:
    """In the lane beside the route's: stay while there is a reason to, and otherwise go back."""
    back = _SIDES.get(intent) == -facts.lane
    if intent == Intent.KEEP_LANE or _SIDES.get(intent) == facts.lane:
        return _Choice(facts.lane, Cause.REQUEST)
    if intent in (Intent.OVERTAKE, Intent.HURRY) and is_slow(facts.leader(0)):
        return _Choice(facts.lane, Cause.SLOW_VEHICLE)
    if facts.at_junction or not facts.is_free(0):
        objection = Cause.JUNCTION if facts.at_junction else Cause.LANE_TAKEN
        return _Choice(facts.lane, objection if back else None, not back)
    return _Choice(0, Cause.REQUEST if back else Cause.ROUTE_LANE)


def _pace(facts: Facts, intent: Intent, choice: _Choice) -> _Choice:
    if intent not in (Intent.SLOW, Intent.STOP):
        return choice
    if choice.cause == Cause.EMERGENCY and facts.lane == 0:
        return choice._replace(granted=False)
    if intent == Intent.SLOW:
        return choice._replace(top_speed=SLOW_PACE, cause=choice.cause or Cause.REQUEST)
    if facts.in_junction:
        return choice._replace(cause=Cause.JUNCTION, granted=False)
    stays = choice if choice.borrows and facts.lane else _Choice(None if choice.lane is None else facts.lane)
    return stays._replace(cause=Cause.REQUEST, halt_in=0.0)


def is_slow(leader: Neighbour | None) -> bool:
    return leader is not None and leader.ahead < LEADER_SEEN_M and leader.speed < SLOW_VEHICLE


def _path_state(facts: Facts, choice: _Choice) -> PathState:
    if choice.borrows:
        return PathState.LEFT_BORROW if choice.lane == 1 else PathState.RIGHT_BORROW
    if choice.lane in (None, facts.lane):
        return PathState.FOLLOW
    return PathState.LEFT_CHANGE if choice.lane == facts.lane + 1 else PathState.RIGHT_CHANGE


def _wanted_lane(facts: Facts, intent: Intent, room: float) -> str:
    """Whether the lane that the request or the scene calls for is free, or else where the vehicle in it is."""

    def chosen(facts: Facts) -> int | None:
        return _pace(facts, intent, _lane(facts, intent, room)).lane

    if chosen(facts) not in (None, facts.lane):
        return "free"
    for lane in (facts.lane - 1, facts.lane + 1):
        blockers = facts.blockers(lane)
        others = tuple(each for each in facts.neighbours if each not in blockers)
        if blockers and chosen(replace(facts, neighbours=others)) == lane:
            nearest = min(blockers, key=lambda each: max(each.ahead, each.behind))
            return "ahead" if nearest.ahead > 0 else "behind" if nearest.behind > 0 else "alongside"
    return ""


def _account(
    facts: Facts, intent: Intent, choice: _Choice, speed: SpeedState, obstacles: list[Obstacle]
) -> tuple[Cause, bool]:
    """The cause, and whether the request is granted, for a car that stays in its lane. Both fit its speed state."""
    slowing = speed >= SpeedState.DECELERATE
    if intent == Intent.HURRY and speed != SpeedState.ACCELERATE:
        waits = choice.cause if choice.halt_in < math.inf else None
        return waits or _restraint(facts, obstacles), False
    done_anyway = (intent == Intent.SLOW and slowing) or (intent == Intent.STOP and speed == SpeedState.STOP)
    if choice.cause and not choice.granted and not done_anyway:
        return choice.cause, False
    if choice.halt_in < math.inf:
        explains = slowing
    elif choice.top_speed < math.inf:
        explains = speed in (SpeedState.KEEP, SpeedState.DECELERATE)
    else:
        explains = not slowing and choice.cause in (Cause.SLOW_VEHICLE, Cause.EMERGENCY)
    if choice.cause and explains:
        return choice.cause, True
    if slowing:
        return _restraint(facts, obstacles), True
    heeded = _heeded(facts, obstacles)
    if heeded == Cause.VEHICLE_AHEAD and speed == SpeedState.KEEP:
        return heeded, True
    if heeded or choice.halt_in < math.inf:
        return Cause.ROOM_AHEAD, True
    return Cause.GREEN_LIGHT if facts.light == Light.GREEN else Cause.CLEAR_ROAD, True


def _heeded(facts: Facts, obstacles: list[Obstacle]) -> Cause | None:
    """The nearest thing that the expert heeds."""
    near = [each for each in obstacles if each.gap < _HEEDED_M + 3 * facts.speed]
    if not (nearest := min(near, key=lambda each: each.gap, default=None)):
        return None
    if nearest.kind is None:
        return _LIGHTS.get(facts.light or Light.NONE, Cause.GIVE_WAY)
    return Cause.PEDESTRIAN if nearest.kind == Kind.PEDESTRIAN else Cause.VEHICLE_AHEAD


def _restraint(facts: Facts, obstacles: list[Obstacle]) -> Cause:
    """Why the car goes no faster."""
    if heeded := _heeded(facts, obstacles):
        return heeded
    if facts.light is not None or facts.at_junction:
        return Cause.JUNCTION
    return Cause.SPEED_LIMIT if facts.speed > facts.speed_limit - _NEAR_THE_LIMIT else Cause.BEND
