"""How a decision bears on a plan. It chooses among the policy's candidates and may slow one; it never adds speed."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from emplan_ros.core.decision import LANE_WIDTH_M, ROOM_TO_RETURN_M, SPEED_CHANGE, Decision, SpeedState, speed_states
from emplan_ros.core.geometry import Array, to_local, to_world
from emplan_ros.core.observation import Command, EgoState, Observation
from emplan_ros.core.plan import Candidates, Plan
from emplan_ros.core.verdict import Outcome, Verdict
from emplan_ros.planning.inbox import Heard
from emplan_ros.planning.manoeuvre import CONFIRM_S, Manoeuvre
from emplan_ros.planning.navigator import Guidance
from emplan_ros.planning.pace import slow_down
from emplan_ros.planning.planner import Planner
from emplan_ros.planning.road import STATIONS_M, Road
from emplan_ros.planning.route import MAX_ROOM_M

LEAST_SAFETY = 0.75  # of the NC x DAC of the planner's own choice
STOP_BRAKING = 2.5  # m/s²
CRAWL, LEAST_KEPT = 1.0, 3.0  # m/s: DECELERATE goes no lower, and KEEP holds the car to no less
STRAIGHT = 1 / 300  # 1/m: the sharpest bend on which a lane is changed without a route


class Coupling:
    def __init__(self, planner: Planner, lane_width_m: float = LANE_WIDTH_M) -> None:
        self._planner, self._lane_width_m = planner, lane_width_m
        self.reset()

    def reset(self) -> None:
        """After a jump in time or place."""
        self._manoeuvre = Manoeuvre(self._lane_width_m)
        self._kept: float | None = None  # the speed when KEEP was first said
        self._held = False  # by STOP
        self._anchor: Array | None = None  # without a route: a pose on the straight line that stands in for one

    def plan(self, observation: Observation, guidance: Guidance, heard: Heard, route: Road | None) -> Plan:
        planner, manoeuvre, speed = self._planner, self._manoeuvre, max(float(observation.ego.velocity[0]), 0.0)
        road = route or self._imagined_road(observation.ego, guidance.command)
        manoeuvre.update(observation.stamp_ns, road, speed, heard.decisions)
        changing = manoeuvre.origin is not None
        if changing or (route and manoeuvre.lane):
            observation = replace(observation, command=road.command(manoeuvre.lane * self._lane_width_m))
        candidates = planner.propose(observation)

        among, shift_m, veto = None, None, ""
        if changing:
            among, shift_m = self._narrow(candidates, road, speed)
            veto = "no candidate reaches that lane safely" * (shift_m != manoeuvre.lane * self._lane_width_m)
            manoeuvre.vetoed(veto)
        chosen = planner.select(observation, candidates, among)
        state = self._speed_state(heard.decisions)
        slows = speed_states(candidates.poses[chosen], speed) >= SpeedState.DECELERATE
        if state == SpeedState.ACCELERATE and not slows:
            faster = speed_states(candidates.poses, speed) == SpeedState.ACCELERATE
            chosen = planner.select(observation, candidates, among, faster)
        path = candidates.path(chosen)
        path = self._paced(path if shift_m is None else road.draw_in(path, shift_m, speed), state, speed)
        plan = planner.adopt(observation, candidates, chosen, path, guidance.speed_limit, guidance.goal_distance)

        veto = manoeuvre.refusal or veto
        if slows and state in (SpeedState.KEEP, SpeedState.ACCELERATE):
            veto = veto or "the planner sees cause to slow down or wait"
        pending = manoeuvre.pending or (heard.decisions and state != heard.decisions[-1].speed)
        outcome = Outcome.VETOED if veto else Outcome.PENDING if pending else Outcome.FOLLOWED
        outcome, reason = (Outcome.DROPPED, heard.dropped) if heard.dropped else (outcome, veto)
        return replace(plan, verdict=Verdict(heard.newest, outcome, reason, manoeuvre.lane, changing))

    def _narrow(self, candidates: Candidates, road: Road, speed: float) -> tuple[Array, float | None]:
        """The candidates to choose from during a change, and the shift of the route that they lead to, if any."""
        safety, poses, width = candidates.safety, candidates.poses, self._lane_width_m
        own = safety[candidates.rewards.argmax()]
        safe = safety >= max(LEAST_SAFETY * own, self._planner.checkpoint.unsafe_threshold or 0)
        target, nearest = self._manoeuvre.lane * width, round(road.offset_m / width) * width
        onward = safe & road.leads_to(poses, target, speed)
        # To stop is always safe, and begins like any change. So a lane is open only if a candidate gets there.
        arrives = (np.abs(road.offsets(poses[:, -1]) - target) < width / 2) | (road.room_m < ROOM_TO_RETURN_M)
        if (onward & arrives).any():
            return onward, target
        staying = safe & road.leads_to(poses, nearest, speed)
        return (staying, nearest) if staying.any() else (safety >= own, None)

    def _speed_state(self, decisions: Sequence[Decision]) -> SpeedState | None:
        """The newest decision's. But one stray decision does not move a car that was told to stop."""
        if not decisions:
            self._held = False
            return None
        newest = decisions[-1]
        before = [each for each in decisions if each.stamp_ns <= newest.stamp_ns - CONFIRM_S * 1e9][-1:]
        stops = [each.speed == SpeedState.STOP for each in (*before, newest)]
        self._held = all(stops) or (self._held and any(stops))
        return SpeedState.STOP if self._held else newest.speed

    def _paced(self, path: Array, state: SpeedState | None, speed: float) -> Array:
        self._kept = (speed if self._kept is None else self._kept) if state == SpeedState.KEEP else None
        if self._kept is not None:
            return slow_down(path, speed, max(self._kept + SPEED_CHANGE / 2, LEAST_KEPT))
        if state == SpeedState.DECELERATE:
            return slow_down(path, speed, min(speed, CRAWL))
        return slow_down(path, speed, 0.0, braking=STOP_BRAKING) if state == SpeedState.STOP else path

    def _imagined_road(self, ego: EgoState, command: Command) -> Road:
        """Without a route, the road is taken to run straight on from where a change begins."""
        manoeuvre, room_m = self._manoeuvre, MAX_ROOM_M if command == Command.FORWARD else 0
        if manoeuvre.origin is None or self._anchor is None:
            self._anchor = to_world(ego.pose, np.array([0, -manoeuvre.lane * self._lane_width_m, 0]))
            if not manoeuvre.lane and abs(ego.acceleration[1]) > STRAIGHT * max(ego.velocity[0], 5.0) ** 2:
                room_m = 0
        along, offset_m, _ = to_local(self._anchor, ego.pose)
        line = to_world(self._anchor, np.column_stack([along + STATIONS_M, 0 * STATIONS_M]))
        return Road(to_local(ego.pose, line), float(offset_m), room_m)
