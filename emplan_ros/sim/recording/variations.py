"""Which moments of a drive to train on, and the mistakes to start them from.

A policy that sees only the expert's own states drifts off them, copies its own acceleration, and stays stopped because
it is stopped. So most samples put the car where, and as fast as, it was not.
"""

import math
from dataclasses import replace

import numpy as np

from emplan_ros.core.decision import LANE_WIDTH_M
from emplan_ros.core.geometry import Array, to_local
from emplan_ros.core.observation import EgoState
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.scoring.bicycle import CarState
from emplan_ros.sim.course import Course
from emplan_ros.sim.legs import SIGHT_M, slowed_in_time
from emplan_ros.sim.state import Kind, Light, State

_MOVED_FAR, _STILL_WAITING, _SWAPPED_LIGHTS, _WRONG_LANE = 0.35, 0.85, 0.3, 0.08  # shares of the samples
_TRAFFIC_GONE, _NEAR_A_LINE_M = 0.35, 20.0
_NO_TARGET, _TARGET_ERROR_M = 0.15, 1.0


def interest(state: State, later: State, course: Course) -> float:
    """How often a moment should be drawn, given the state a second later. Plain cruising is 1."""
    leg = course.leg(state.place)
    along, left = leg.locate(state)
    x, y = to_local(state.pose, state.actors.poses[:, :2]).T
    ahead, walks = state.actors.on_road & (x > 3) & (x < 40), state.actors.kinds == Kind.PEDESTRIAN
    turning = np.ptp(np.interp(along + np.array([-5, 5, 15]), leg.arcs, leg.headings)) > 0.35
    weight = 1 + 2.5 * turning + 3 * (abs(left) > 0.5) + 1.0 * any(0 < gate.at - along < SIGHT_M for gate in leg.gates)
    weight += 3 * (ahead & walks & (np.abs(y) < 8)).any() + 1.0 * (ahead & ~walks & (np.abs(y) < 2.8)).any()
    weight += 2 * (later.ego.speed < state.ego.speed - 1.5)
    if state.ego.speed < 0.3:
        return float(weight * (1.5 if later.ego.speed > 0.5 else 0.6))
    return float(weight * min(0.4 + state.ego.speed / 8, 1))  # a crawl covers little new ground


def displace(
    state: State,
    course: Course,
    vehicle: Vehicle,
    random: np.random.Generator,
    usual_speed: float | None = None,
    askew: float = 0.0,
) -> State:
    """The same world around a car with another place, heading and motion, and at times with its light swapped.

    `usual_speed` replaces the road's. The heading is off by up to `askew` radians more.
    """
    leg = course.leg(state.place)
    along, left = leg.locate(state)
    standing = state.ego.speed < 0.3
    # A car that waits is also put anywhere on its way there, and very often within a car's length of its place.
    far, near = ((-25, 0), (-3.5, 4.5)) if standing else ((-6, 6), (0, 0))
    shift = random.uniform(*(far if random.random() < _MOVED_FAR else near))
    shift = max(shift, -state.place, leg.begins - state.place)
    along += shift
    before, after = np.interp([along - 1, along + 1], leg.arcs, leg.headings)
    allowed = float(np.interp(along, leg.arcs, leg.speeds))
    if usual_speed is not None:
        ahead = along + np.arange(50)
        allowed = min(usual_speed, slowed_in_time(np.interp(ahead, leg.arcs, leg.bends), ahead)[0])
    speed = _speed(state.ego.speed, allowed, shift, random)
    if standing and shift > near[0] and random.random() < _STILL_WAITING:
        speed = max(random.uniform(-2.5, 2), 0)

    spread = random.choice([0.3, 1.0, 2.2], p=[0.4, 0.42, 0.18])
    left += np.clip(random.normal(0, 0.4 * spread), -1.8, 1.8)
    if abs(left) < 1 and random.random() < _WRONG_LANE:
        left += LANE_WIDTH_M * _other_lane(course, state.place + shift)
    turned = random.normal(0, spread * (0.04 + 0.1 * math.exp(-speed / 4))) + random.uniform(-askew, askew)
    turned *= min(1, 14 / max(speed, 1))
    x, y, heading = leg.pose(along, left)
    steering = math.atan(vehicle.wheelbase * (after - before) / 2)
    # It says nothing of what lies ahead, so that it cannot be copied in place of looking.
    acceleration = float(np.clip(random.normal(0, random.choice([0.3, 0.8, 1.6])), -4, 2)) * (speed > 0)
    ego = CarState(x, y, math.remainder(heading + turned, math.tau), speed, acceleration, steering)
    moved = replace(state, ego=ego, place=state.place + shift)
    gate = next((gate for gate in leg.gates if 0 < gate.at - along < SIGHT_M + 10), None)
    if gate and gate.stop_line is not None and random.random() < _SWAPPED_LIGHTS:
        return _swap_lights(moved, course, gate.stop_line, gate.yields_to, random)
    return moved


def at_the_line(state: State, course: Course, random: np.random.Generator) -> State | None:
    """The car at rest before the junction that it is coming to, if any, and at times with the moving traffic gone.

    In a drive it stands there only while it must, so a policy would learn to wait whenever it stands there.
    """
    leg = course.leg(state.place)
    along = leg.locate(state)[0]
    gate = next((gate for gate in leg.gates if 0 < gate.at - along < _NEAR_A_LINE_M), None)
    if gate is None:
        return None
    shift = gate.at - Vehicle.front - random.uniform(-2, 5) - along
    if state.place + shift < max(leg.begins, 0):
        return None
    x, y, heading = leg.pose(along + shift, random.normal(0, 0.35))
    ego = CarState(x, y, math.remainder(heading + random.normal(0, 0.05), math.tau), max(random.uniform(-3, 1), 0))
    state = replace(state, ego=ego, place=state.place + shift)
    if random.random() < _TRAFFIC_GONE:
        stays = (state.actors.kinds == Kind.PEDESTRIAN) | (state.actors.speeds < 0.1)
        state = replace(state, actors=state.actors[stays], busy_links=frozenset())
    if gate.stop_line is not None and random.random() < _SWAPPED_LIGHTS:
        return _swap_lights(state, course, gate.stop_line, gate.yields_to, random)
    return state


def misleading_motion(state: State, vehicle: Vehicle, random: np.random.Generator) -> EgoState:
    """The car's true speed, with a sideways acceleration that says little of where it should go next."""
    speed = state.ego.speed
    forward = state.ego.acceleration + random.normal(0, 0.1)
    sideways = speed**2 * math.tan(state.ego.steering) / vehicle.wheelbase * random.uniform(0, 1.6)
    sideways += random.normal(0, 0.7) * min(speed / 4, 1) ** 2 * random.choice([0.2, 1, 2])
    acceleration: Array = np.array([forward, np.clip(sideways, -4, 4)])
    return EgoState(state.pose, np.array([speed, 0.0]), acceleration)


def misplaced(target_point: Array, random: np.random.Generator) -> Array:
    """As a satellite receiver would have it, so that it tells which road to take, but not where the lane is.

    At times it is not given.
    """
    return np.zeros(2) if random.random() < _NO_TARGET else target_point + random.normal(0, _TARGET_ERROR_M, 2)


def _speed(true: float, allowed: float, shift: float, random: np.random.Generator) -> float:
    draw = random.random()
    if draw < 0.09:
        return 0.0
    if draw < 0.18:
        return random.uniform(0, 2)
    if draw < 0.6:  # as the expert would have been there, had it braked at 1.3 m/s² to where it was
        return min(math.sqrt(max(true**2 - 2.6 * shift, 0)), max(true, allowed)) * random.uniform(0.85, 1.15)
    return (allowed + 1.5) * math.sqrt(random.random())


def _other_lane(course: Course, place: float) -> int:
    """1 for the lane to the left and -1 for the right, be it the oncoming one; 0 with no room to come back from it."""
    for stretch in course.stretches:
        if 0 < place - stretch.place < stretch.exit.length - 25:
            return 1 if stretch.exit.has_left else -1 if stretch.exit.has_right else course.town.inwards
    return 0


def _swap_lights(state: State, course: Course, line: int, rivals: frozenset[str], random: np.random.Generator) -> State:
    """So that the light is heeded, and not what other cars do at it."""
    lines, light = course.town.stop_lines, state.lights[line]
    if light == Light.NONE or (light == Light.RED and not rivals.isdisjoint(state.busy_links)):
        return state
    other = Light.GREEN if light != Light.GREEN else Light.RED if random.random() < 0.6 else Light.YELLOW
    approach = np.array([each.lane.edge == lines[line].lane.edge for each in lines])
    return replace(state, lights=np.where(approach, other, state.lights))
