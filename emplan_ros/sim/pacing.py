"""How far the expert gets along its path: the intelligent driver model, with gaps to keep."""

import math
from typing import NamedTuple

from emplan_ros.core.plan import WAYPOINT_TIMES, WAYPOINTS
from emplan_ros.scenes.proposals import idm
from emplan_ros.sim.state import Kind

EASING, BRAKING, EMERGENCY = 2.0, 2.5, 6.5  # m/s², the most for a bend, for a gap, and to avoid a crash
_SUBSTEPS = 2  # to a waypoint
_DT = float(WAYPOINT_TIMES[0]) / _SUBSTEPS
_HEADWAY_S = 1.0
_NOT_WORTH_CREEPING_M = 1.5
_RELEASE, _JERK = 1.5, 2.0  # m/s² of braking that may be let go at once, and m/s³ after that
# Towards a cruising speed: the time that it allows to get there, its most either way, and the lag of its foot.
_SETTLING_S, _COASTING, _PULLING_AWAY, _GAINING, _LAG_AT_REST_S, _LAG_S, _UNDER_WAY = 4.0, 0.8, 1.5, 0.9, 0.4, 2.0, 5.0


class Obstacle(NamedTuple):
    gap: float  # from the front bumper, now
    wanted_gap: float
    last_resort: float  # the gap to keep by braking hard
    speed: float = 0.0
    slowing: float = 0.0
    until: float = math.inf  # when it has left the path
    hardest: float = EMERGENCY  # braking that it is worth
    kind: Kind | None = None  # None for a line


def travel(
    speed: float, acceleration: float, targets: list[float], obstacles: list[Obstacle], cruise_speed: float | None
) -> list[float]:
    """The metres covered at each waypoint. `targets` are the speeds for an empty road, a metre apart.

    The brakes are let go gradually, so that one moment in which a hazard is missed does not undo them.
    """
    covered, travelled, released = 0.0, [], min(acceleration, 0) + _RELEASE
    for step in range(WAYPOINTS * _SUBSTEPS):
        time = step * _DT
        target = min(targets[min(int(covered + lead), len(targets) - 1)] for lead in (0, 0.6 * speed))
        most = released + _JERK * time if cruise_speed is None else _cruising(speed, acceleration, cruise_speed)
        acceleration = min(max(idm(speed, target, math.inf, 0.0), -EASING), most)
        for obstacle in obstacles:
            if time < obstacle.until:
                acceleration = min(acceleration, _keep_gap(obstacle, time, covered, speed, cruise_speed is not None))
        following = max(speed + acceleration * _DT, 0.0)
        covered += (speed + following) / 2 * _DT
        speed, acceleration = following, (following - speed) / _DT
        travelled.append(covered)
    return travelled[_SUBSTEPS - 1 :: _SUBSTEPS]


def _cruising(speed: float, acceleration: float, cruise_speed: float) -> float:
    """The next acceleration on an empty road. It changes as slowly as a person's, but hard braking ends sooner."""
    under_way = min(speed / _UNDER_WAY, 1)
    wanted = max((cruise_speed - speed) / (1 + (_SETTLING_S - 1) * under_way), -_COASTING)
    wanted = min(wanted, _PULLING_AWAY + (_GAINING - _PULLING_AWAY) * under_way)
    lag = (_LAG_AT_REST_S + (_LAG_S - _LAG_AT_REST_S) * under_way) / max(-acceleration / _RELEASE, 1)
    return wanted + (acceleration - wanted) * math.exp(-_DT / lag)


def _keep_gap(obstacle: Obstacle, time: float, covered: float, speed: float, sees_motion: bool) -> float:
    """The acceleration that one obstacle allows. Unless its motion is seen, the gap is that to something standing."""
    moving = min(time, obstacle.speed / obstacle.slowing) if obstacle.slowing else time
    its_speed = obstacle.speed - obstacle.slowing * moving
    gap = obstacle.gap + (obstacle.speed + its_speed) / 2 * moving - covered
    if speed < 0.3 and gap < obstacle.wanted_gap + _NOT_WORTH_CREEPING_M:
        return -BRAKING
    needed = 1.2 * max(speed - its_speed, 0) ** 2 / (2 * max(gap - obstacle.last_resort, 0.05))
    if needed > BRAKING:
        return -min(needed, obstacle.hardest)
    assumed = min(its_speed, speed) if sees_motion else 0.0
    return max(idm(speed, math.inf, gap, assumed, obstacle.wanted_gap, _HEADWAY_S), -BRAKING)
