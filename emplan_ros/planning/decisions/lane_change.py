"""Which lane the car is to be in: when a change begins, and when it is finished or abandoned."""

import math
from collections import deque
from collections.abc import Sequence
from enum import Enum, auto

import numpy as np

from emplan_ros.core.decision import AT_REST, ROOM_TO_LEAVE_M, ROOM_TO_RETURN_M, Decision, PathState
from emplan_ros.planning.decisions.buffer import MEMORY_S
from emplan_ros.planning.road import Road

# A path state counts once this share of the decisions has said it for this long. At 2 Hz: three in a row, or of four.
AGREEING, AGREED_S, VOTING_S = 0.7, 0.9, 1.7
LATE_M = 20.0  # the room that a car uses up while a decision is made and confirmed
HAND_OVER_M = 12.0  # of room. Nearer to the turn, the planner alone takes the route
WAITING_ROOM_M = 22.0  # that a car keeps while it waits to return
RETURN_AFTER_M = 25.0  # driven since a borrow was last said
GIVE_UP_S, REST_S = 1.0, 1.0  # of veto that abandons a change, and until the next may begin
# In lane widths from a lane's centre: the car has arrived in it; is still wholly inside it; is over its line.
ARRIVED, INSIDE, OVER = 0.2, 0.3, 0.6
ASTRIDE_S = 2.0
ALIGNED_RAD = 0.06


class LaneChangeState(Enum):
    IN_LANE = auto()
    ASKED = auto()  # changing because decisions said so; they, or a veto, may still call it off
    RETURNING = auto()  # changing back, or into the lane that the car has strayed from
    REROUTED = auto()  # the route has moved under a change, so no other begins until FOLLOW is confirmed


class LaneChange:
    """Lanes are counted to the left of the route's, from -1 to 1."""

    def __init__(self, lane_width_m: float) -> None:
        self.lane_width_m = lane_width_m
        self.state = LaneChangeState.IN_LANE
        self.lane = 0  # that the car is in or moving to
        self.pending = False  # whether the newest decision waits to be confirmed
        self.refusal: str | None = None  # of the newest decision
        self.waiting = False  # whether a borrow keeps the car from a return that is due
        self._borrow: _Borrow | None = None
        self._nose = 0.0  # its offset, in lane widths
        self._vetoed_since_s = math.inf
        self._abandoned: tuple[float, str | None] = (-math.inf, None)  # when a change last was, and why
        self._track: deque[tuple[float, float]] = deque()  # seconds, and the car's offset in lane widths

    @property
    def changing(self) -> bool:
        return self.state in (LaneChangeState.ASKED, LaneChangeState.RETURNING)

    @property
    def passing(self) -> bool:
        """Whether the car's nose is in the lane that it borrows."""
        return self._borrow is not None and self.lane * self._nose >= OVER

    @property
    def blocking(self) -> bool:
        """Whether it has stood across the line of that lane, and has not cleared it since.

        Traffic there must then wait for the car, so the car must not wait for that traffic to pass.
        """
        return self._borrow is not None and self._track[-1][0] - self._borrow.astride_since_s >= ASTRIDE_S

    def update(
        self, stamp_ns: int, road: Road, speed: float, decisions: Sequence[Decision], objection: str | None
    ) -> None:
        """`objection` is a reason to begin no change."""
        now, across = stamp_ns * 1e-9, road.offset_m / self.lane_width_m
        had_left = self.lane != 0 or self.changing  # or else it is the route that lies off
        before_s, before = self._track[-1] if self._track else (now, across)
        if self._borrow:
            self._borrow.unsaid_m += speed * (now - before_s)
        if abs(across - before) > 0.5 and self.lane:
            # A route that is planned anew from the car's lane would lead a borrow on, lane after lane.
            self._enter(LaneChangeState.REROUTED, 0)
        self._track.append((now, across))
        while self._track[0][0] < now - MEMORY_S:
            self._track.popleft()
        self._nose = road.nose_offset_m / self.lane_width_m
        self._notice(across, road)
        self._listen(now, across, road.room_m, decisions, objection)
        unsaid = self._borrow and self._borrow.unsaid_m > RETURN_AFTER_M
        if self.lane and (road.room_m < ROOM_TO_RETURN_M or unsaid):
            self._enter(LaneChangeState.RETURNING, 0)
        # Only the behaviour layer sees what is beside the car.
        side = decisions[-1].path.side if decisions and decisions[-1].path.borrows else 0
        is_there = had_left and round(across) == side and side * self._nose >= OVER
        self.waiting = is_there and 0 < road.room_m < ROOM_TO_LEAVE_M
        if self.waiting and self.lane != side:
            self._enter(LaneChangeState.IN_LANE, side)
        if self._borrow:
            if self.lane * self._nose < INSIDE or self.lane * across >= OVER:
                self._borrow.astride_since_s = math.inf
            elif speed < AT_REST:
                self._borrow.astride_since_s = min(self._borrow.astride_since_s, now)

    def vetoed(self, reason: str | None) -> None:
        """Whether the planner objects to the change at this moment. One that has not crossed the line is given up."""
        now, across = self._track[-1]
        self._vetoed_since_s = min(self._vetoed_since_s, now) if reason else math.inf
        if (
            self.state == LaneChangeState.ASKED
            and round(across) != self.lane
            and now - self._vetoed_since_s >= GIVE_UP_S
        ):
            self._abandoned = now, reason
            self._enter(LaneChangeState.RETURNING, round(across))

    def _notice(self, across: float, road: Road) -> None:
        if self.state == LaneChangeState.REROUTED:
            return
        if abs(across) > 1.75 or road.room_m < HAND_OVER_M:
            self._enter(LaneChangeState.IN_LANE, 0)
        elif self.state == LaneChangeState.IN_LANE and round(across) == 0:
            self.lane = 0  # The planner may have left a lane by itself, as where it ends.
        elif abs(self.lane - across) < ARRIVED and abs(road.heading) < ALIGNED_RAD:
            self.state = LaneChangeState.IN_LANE

    def _listen(
        self, now: float, across: float, room_m: float, decisions: Sequence[Decision], objection: str | None
    ) -> None:
        self.pending, self.refusal = False, None
        goals = [self._goal(decision) for decision in decisions]
        goal = goals[-1] if goals else None
        confirmed = not decisions or _confirmed(decisions, [each == goal for each in goals])
        if goal is None:
            if confirmed and self.state == LaneChangeState.REROUTED:
                self.state = LaneChangeState.IN_LANE
            elif confirmed and self.state == LaneChangeState.ASKED and self.lane and abs(self._nose) < INSIDE:
                self._enter(LaneChangeState.RETURNING, 0)
        elif goal == self.lane:
            if self._borrow and decisions[-1].path.borrows:
                self._borrow.unsaid_m = 0.0
            strayed = self.state == LaneChangeState.IN_LANE and abs(round(across) - goal) == 1
            if strayed and room_m >= ROOM_TO_RETURN_M and not objection:
                self.state = LaneChangeState.RETURNING
        elif refusal := objection or self._refusal(goal, now, round(across), room_m):
            self.refusal = refusal
        elif not confirmed:
            self.pending = True
        else:
            self._enter(LaneChangeState.ASKED, self.lane + int(np.sign(goal - self.lane)))
            self._borrow = _Borrow() if decisions[-1].path.borrows else None

    def _refusal(self, goal: int, now: float, present: int, room_m: float) -> str | None:
        if self.state == LaneChangeState.REROUTED:
            return "the route has moved sideways during the change"
        if max(abs(goal), abs(goal - present), abs(present)) > 1:
            return "that lane is not next to both the route and the car"
        if room_m < (ROOM_TO_LEAVE_M - LATE_M if goal else HAND_OVER_M):
            return "the route is about to turn, change lane or end"
        abandoned_s, reason = self._abandoned
        return reason if now < abandoned_s + REST_S else None

    def _goal(self, decision: Decision) -> int | None:
        """A change counts from where the car was in its images, so one that comes late is not a second change."""
        if decision.path == PathState.FOLLOW or decision.path.borrows:
            return decision.path.side or None
        times, offsets = np.array(self._track).T
        across = float(np.interp(decision.stamp_ns * 1e-9, times, offsets))
        return round(across - decision.path.side * (0.5 - ARRIVED)) + decision.path.side

    def _enter(self, state: LaneChangeState, lane: int) -> None:
        self.state, self.lane, self._vetoed_since_s = state, lane, math.inf
        if self._borrow:
            self._borrow.unsaid_m = 0.0


class _Borrow:
    unsaid_m = 0.0  # driven since it was last said
    astride_since_s = math.inf  # when the car came to rest across the lane's line


def _confirmed(decisions: Sequence[Decision], agree: Sequence[bool]) -> bool:
    """Whether the last decision is borne out by those before it."""
    ages = [(decisions[-1].stamp_ns - each.stamp_ns) * 1e-9 for each in decisions]
    starts = [at for at, age in enumerate(ages) if agree[at] and AGREED_S <= age <= VOTING_S]
    return any(np.mean(agree[at:]) >= AGREEING for at in starts)
