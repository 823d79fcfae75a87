"""How a decision bears on a plan: it narrows the policy's candidates, and may slow the one that is chosen."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from emplan_ros.core.decision import (
    AT_REST,
    LANE_WIDTH_M,
    ROOM_TO_RETURN_M,
    PathState,
    SpeedState,
    later_speeds,
    speed_states,
)
from emplan_ros.core.geometry import Array, to_local, to_world
from emplan_ros.core.observation import Command, EgoState, Observation
from emplan_ros.core.plan import HEADS, LEAST_SAFETY, Candidates, Plan
from emplan_ros.core.verdict import Outcome, Verdict
from emplan_ros.planning.decisions.buffer import RecentDecisions
from emplan_ros.planning.decisions.lane_change import WAITING_ROOM_M, LaneChange
from emplan_ros.planning.decisions.speed import CRAWL, SpeedLimiter, imitation_speeds
from emplan_ros.planning.navigator import Guidance
from emplan_ros.planning.planner import Planner
from emplan_ros.planning.road import STATIONS_M, Road
from emplan_ros.planning.route import MAX_ROOM_M
from emplan_ros.planning.route_keeping import keeping_to

PASSING_SPEED = 2.0  # m/s
CLEARLY_SLOWER = 2.0  # m/s. A cruising policy's plans often ease off by less, and the car never does
STRAIGHT = 1 / 300  # 1/m: the sharpest bend on which a lane is changed without a route
UNSAFE, SLOWING = "no candidate reaches that lane safely", "the planner sees cause to slow down or wait"
WAITING = "the route is about to turn, change lane or end, so the car waits until the borrow is over"


class DecisionArbiter:
    def __init__(self, planner: Planner, lane_width_m: float = LANE_WIDTH_M) -> None:
        self._planner, self._lane_width_m = planner, lane_width_m
        self.reset()

    def reset(self) -> None:
        """After a jump in time or place."""
        self._change, self._limiter = LaneChange(self._lane_width_m), SpeedLimiter()
        self._anchor: Array | None = None  # without a route: a pose on the straight line that stands in for one

    def plan(
        self,
        observation: Observation,
        guidance: Guidance,
        recent: RecentDecisions,
        route: Road | None,
        propose: Callable[[Observation], Candidates],
        route_ahead: Array | None = None,
    ) -> Plan:
        """`route_ahead` is for `keeping_to`."""
        planner, change, speed = self._planner, self._change, max(float(observation.ego.velocity[0]), 0.0)
        road = route or self._imagined_road(observation.ego, guidance.command)
        change.update(observation.stamp_ns, road, speed, recent.decisions, self._objection(road, route))
        state = self._speed_state(recent, speed)
        changing, target_m = change.changing, change.lane * self._lane_width_m
        if changing or (route and change.lane):
            observation = replace(observation, command=road.command(target_m))
            if observation.target_point is not None:
                observation = replace(observation, target_point=road.target_point(target_m))
        candidates = propose(observation)

        among, shift_m = self._narrow(candidates, road, speed) if changing else (None, None)
        if not changing:
            among = keeping_to(route_ahead, candidates, planner.checkpoint.unsafe_threshold)
        veto = UNSAFE if changing and shift_m != target_m else None
        change.vetoed(veto)
        chosen = planner.select(observation, candidates, among)
        states = speed_states(candidates.poses, speed)
        would_go = bool(states[chosen] < SpeedState.DECELERATE and later_speeds(candidates.poses[chosen]) > CRAWL)
        if state == SpeedState.ACCELERATE and states[chosen] < SpeedState.DECELERATE:
            chosen = planner.select(observation, candidates, among, states == SpeedState.ACCELERATE)
        if not veto and self._is_urged(recent):
            # A policy that never learnt to pass may stop beside the obstacle, though it scores going on as safe.
            going = later_speeds(candidates.poses) >= PASSING_SPEED
            ttc = candidates.scores[:, HEADS.index("ttc")]
            onward = going & (ttc >= LEAST_SAFETY * ttc.max()) & self._safe(candidates)
            onward &= road.leads_to(candidates.poses, target_m, speed)
            if onward.any() and not going[chosen]:
                chosen, shift_m = planner.select(observation, candidates, onward), target_m

        path = candidates.path(chosen)
        path = self._limiter.pace(path if shift_m is None else road.draw_in(path, shift_m, speed), speed)
        halt_m = min(guidance.goal_distance, road.room_m - WAITING_ROOM_M if change.waiting else math.inf)
        plan = planner.adopt(observation, candidates, chosen, path, guidance.speed_limit, halt_m)
        slower = later_speeds(candidates.poses[chosen]) < max(speed - CLEARLY_SLOWER, AT_REST)
        slowing = state in (SpeedState.KEEP, SpeedState.ACCELERATE) and slower
        waits = WAITING if change.waiting and road.room_m < ROOM_TO_RETURN_M else None
        verdict = self._verdict(recent, waits or change.refusal or veto or (SLOWING if slowing else None), changing)
        return replace(plan, verdict=replace(verdict, imitation_speeds=imitation_speeds(candidates), would_go=would_go))

    def _safe(self, candidates: Candidates) -> Array:
        return candidates.safe(self._planner.checkpoint.unsafe_threshold)

    def _narrow(self, candidates: Candidates, road: Road, speed: float) -> tuple[Array, float | None]:
        """The candidates to choose from during a change, and the shift of the route that they lead to, if any."""
        safe, poses, width = self._safe(candidates), candidates.poses, self._lane_width_m
        target_m, nearest_m = self._change.lane * width, round(road.offset_m / width) * width
        onward = safe & road.leads_to(poses, target_m, speed)
        # To stop is always safe, and begins like any change. So a lane is open only if a candidate gets there.
        arrives = (np.abs(road.offsets(poses[:, -1]) - target_m) < width / 2) | (road.room_m < ROOM_TO_RETURN_M)
        if (onward & arrives).any():
            return onward, target_m
        staying = safe & road.leads_to(poses, nearest_m, speed)
        return (staying, nearest_m) if staying.any() else (candidates.safety == candidates.safety.max(), None)

    def _speed_state(self, recent: RecentDecisions, speed: float) -> SpeedState | None:
        change, limiter = self._change, self._limiter
        limiter.update(recent.confirming, recent.held, speed)
        following = bool(recent.decisions) and recent.decisions[-1].path == PathState.FOLLOW
        if limiter.state == SpeedState.STOP and change.blocking and following:
            limiter.overrule(SpeedState.KEEP)
        elif limiter.state != SpeedState.STOP and not change.lane and any(d.path.borrows for d in recent.confirming):
            limiter.overrule(SpeedState.DECELERATE)  # so as not to use up the room to pull out while it is confirmed
        return limiter.state

    def _is_urged(self, recent: RecentDecisions) -> bool:
        """Whether the car is to get on in a borrowed lane: since two decisions say so, or to clear the line."""
        change = self._change
        urging = [each.path.borrows and each.speed == SpeedState.ACCELERATE for each in recent.confirming]
        return change.passing and (sum(urging) == 2 or change.blocking)

    def _objection(self, road: Road, route: Road | None) -> str | None:
        """To leaving the lane, whatever the candidates may be."""
        if not {"nc", "dac"} <= set(self._planner.checkpoint.heads):
            return "these weights have no safety scores"
        return "there is no route, and the car is turning" if not route and road.room_m == 0 else None

    def _verdict(self, recent: RecentDecisions, veto: str | None, changing: bool) -> Verdict:
        said = recent.decisions[-1].speed if recent.decisions else None
        if said == SpeedState.STOP != self._limiter.state:
            veto = "the car first clears the line that it stands across"
        pending = self._change.pending or self._limiter.state != said
        outcome = Outcome.VETOED if veto else Outcome.PENDING if pending else Outcome.FOLLOWED
        outcome, reason = (Outcome.DROPPED, recent.dropped) if recent.dropped else (outcome, veto)
        return Verdict(recent.newest, outcome, reason or "", self._change.lane, changing)

    def _imagined_road(self, ego: EgoState, command: Command) -> Road:
        """Without a route, the road is taken to run straight on from where a change begins."""
        change, room_m = self._change, MAX_ROOM_M if command == Command.FORWARD else 0
        if not change.changing or self._anchor is None:
            self._anchor = to_world(ego.pose, np.array([0, -change.lane * self._lane_width_m, 0]))
            if not change.lane and abs(ego.acceleration[1]) > STRAIGHT * max(ego.velocity[0], 10.0) ** 2:
                room_m = 0
        along, offset_m, _ = to_local(self._anchor, ego.pose)
        line = to_world(self._anchor, np.column_stack([along + STATIONS_M, 0 * STATIONS_M]))
        return Road(to_local(ego.pose, line), float(offset_m), room_m)
