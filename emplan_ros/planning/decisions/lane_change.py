"""Which lane the car is to be in: when a change begins, and when it is finished or abandoned."""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from emplan_ros.core.decision import AT_REST, ROOM_TO_LEAVE_M, ROOM_TO_RETURN_M, Decision, PathState
from emplan_ros.planning.decisions.buffer import MEMORY_S
from emplan_ros.planning.road import Road

# A path state counts once this share of the decisions has said it for this long. At 2 Hz: three in a row, or of four.
AGREEING, AGREED_S, VOTING_S = 0.7, 0.9, 1.7
LATE_M = 20.0  # the room that a car uses up while a decision is made and confirmed
HAND_OVER_M = 12.0  # of room. Nearer to the turn, the planner alone takes the route
RETURN_AFTER_M = 25.0  # driven since a borrow was last said
GIVE_UP_S, REST_S = 1.0, 1.0  # of veto that abandons a change, and until the next may begin
# In lane widths from a lane's centre: the car has arrived in it; is still wholly inside it; is over its line.
ARRIVED, INSIDE, OVER = 0.2, 0.3, 0.6
ASTRIDE_S = 2.0
ALIGNED_RAD = 0.06


class LaneChange:
    """Lanes are counted to the left of the route's, from -1 to 1."""

    def __init__(self, lane_width_m: float) -> None:
        self.lane_width_m = lane_width_m
        self.lane = 0  # that the car is in or moving to
        self.origin: int | None = None  # the lane that it is leaving, during a change
        self.borrowed = False
        self.pending, self.refusal = False, ""  # about the newest decision
        self._asked = False  # whether decisions began this change, and so may call it off
        self._route_moved = False  # since FOLLOW was last said
        self._unsaid_m = self._nose = 0.0
        self._astride_since_s = math.inf
        self._veto, self._veto_since_s, self._rest_until_s = "", math.inf, -math.inf
        self._track: deque[tuple[float, float]] = deque()  # seconds, and the car's offset in lane widths

    def update(self, stamp_ns: int, road: Road, speed: float, decisions: Sequence[Decision], objection: str) -> None:
        """`objection` is a reason to begin no change."""
        now, across = stamp_ns * 1e-9, road.offset_m / self.lane_width_m
        self._unsaid_m += speed * (now - self._track[-1][0]) if self._track else 0.0
        if self._track and abs(across - self._track[-1][1]) > 0.5 and self.lane:
            # A route that is planned anew from the car's lane would lead a borrow on, lane after lane.
            self.lane, self.origin, self._route_moved = 0, None, True
        self._track.append((now, across))
        while self._track[0][0] < now - MEMORY_S:
            self._track.popleft()
        self._nose = road.nose_offset_m / self.lane_width_m
        self._notice(across, road)
        self._listen(now, across, road.room_m, decisions, objection)
        if self.lane and (road.room_m < ROOM_TO_RETURN_M or (self.borrowed and self._unsaid_m > RETURN_AFTER_M)):
            self._begin(0)
        if not (self.borrowed and self.lane * self._nose >= INSIDE and self.lane * across < OVER):
            self._astride_since_s = math.inf
        elif speed < AT_REST:
            self._astride_since_s = min(self._astride_since_s, now)

    @property
    def passing(self) -> bool:
        """Whether the car's nose is in the lane that it borrows."""
        return self.borrowed and self.lane * self._nose >= OVER

    @property
    def blocking(self) -> bool:
        """Whether it has stood across the line of that lane, and has not cleared it since.

        Traffic there must then wait for the car, so the car must not wait for that traffic to pass.
        """
        return self._track[-1][0] - self._astride_since_s >= ASTRIDE_S

    def vetoed(self, reason: str) -> None:
        """Whether the planner objects to the change at this moment. One that has not crossed the line is given up."""
        now, across = self._track[-1]
        self._veto_since_s = min(self._veto_since_s, now) if reason else math.inf
        if self._asked and round(across) != self.lane and now - self._veto_since_s >= GIVE_UP_S:
            self._veto, self._rest_until_s = reason, now + REST_S
            self._begin(round(across))

    def _notice(self, across: float, road: Road) -> None:
        if abs(across) > 1.75 or road.room_m < HAND_OVER_M:
            self.lane, self.origin = 0, None
        elif self.origin is None and self.lane and round(across) == 0:
            self.lane = 0  # The planner has left the lane by itself, as where it ends.
        elif abs(self.lane - across) < ARRIVED and abs(road.heading) < ALIGNED_RAD:
            self.origin = None

    def _listen(self, now: float, across: float, room_m: float, decisions: Sequence[Decision], objection: str) -> None:
        self.pending, self.refusal = False, ""
        goals = [self._goal(decision) for decision in decisions]
        goal = goals[-1] if goals else None
        confirmed = not decisions or _confirmed(decisions, [each == goal for each in goals])
        if goal is None:
            self._route_moved &= not confirmed
            if self._asked and self.lane and self.origin == 0 and confirmed and abs(self._nose) < INSIDE:
                self._begin(0)
        elif goal == self.lane:
            if decisions[-1].path.borrows:
                self._unsaid_m = 0.0
            if self.origin is None and abs(round(across) - goal) == 1 and room_m >= ROOM_TO_RETURN_M and not objection:
                self.origin, self._asked = round(across), False  # The car has strayed from its lane.
        elif objection or self._route_moved:
            self.refusal = objection or "the route has moved sideways during the change"
        elif max(abs(goal), abs(goal - round(across)), abs(round(across))) > 1:
            self.refusal = "that lane is not next to both the route and the car"
        elif room_m < (ROOM_TO_LEAVE_M - LATE_M if goal else HAND_OVER_M):
            self.refusal = "the route is about to turn, change lane or end"
        elif now < self._rest_until_s:
            self.refusal = self._veto
        elif not confirmed:
            self.pending = True
        else:
            self._begin(self.lane + int(np.sign(goal - self.lane)), asked=True)
            self.borrowed = decisions[-1].path.borrows

    def _goal(self, decision: Decision) -> int | None:
        """A change counts from where the car was in its images, so one that comes late is not a second change."""
        if decision.path == PathState.FOLLOW or decision.path.borrows:
            return decision.path.side or None
        times, offsets = np.array(self._track).T
        across = float(np.interp(decision.stamp_ns * 1e-9, times, offsets))
        return round(across - decision.path.side * (0.5 - ARRIVED)) + decision.path.side

    def _begin(self, lane: int, asked: bool = False) -> None:
        self.origin, self.lane, self._asked = self.lane, lane, asked
        self._unsaid_m, self._veto_since_s = 0.0, math.inf


def _confirmed(decisions: Sequence[Decision], agree: Sequence[bool]) -> bool:
    """Whether the last decision is borne out by those before it."""
    ages = [(decisions[-1].stamp_ns - each.stamp_ns) * 1e-9 for each in decisions]
    starts = [at for at, age in enumerate(ages) if agree[at] and AGREED_S <= age <= VOTING_S]
    return any(np.mean(agree[at:]) >= AGREEING for at in starts)
