"""Events that call for a decision. They need a second lane, and room to use it before the route next turns."""

import math
from collections.abc import Callable, Generator

import numpy as np

from emplan_ros.core.geometry import interpolate
from emplan_ros.planning.route import MAX_ROOM_M, Route
from emplan_ros.sim.course import Stretch
from emplan_ros.sim.scenarios import Script, Stage
from emplan_ros.sim.state import Kind
from emplan_ros.sim.sumo import EGO, libsumo
from emplan_ros.sim.traffic import Car

_BLOCKED_AT_M, _SLOW_CAR_AT_M, _SIREN_AT_M = 52.0, 45.0, 30.0  # along the road: of their fronts, and of the ego
_AMBULANCE_SPEED, _ARRIVING_SPEED, _SPEEDING = 16.0, 12.0, 1.5


def cast_extra(stage: Stage) -> dict[Stretch, Script]:
    """One scenario on each road that suits any. The kinds take turns, starting with that which fewest roads suit."""
    # Each kind, with a place on its road and the room that the route must have there.
    waiting: list[tuple[Callable[[Stage, Stretch], Script], float, float]] = [
        (_car_to_overtake, 25.0, MAX_ROOM_M),
        (_emergency_vehicle, _SIREN_AT_M, 90.0),
        (_blocked_lane, _BLOCKED_AT_M, 42.0),
    ]
    course, scripts = stage.course, {}

    def room(place: float) -> float:
        here, ahead = interpolate(place + np.arange(2), np.linspace(0, course.length, len(course.line)), course.line)
        return Route(course.line).room(np.array([*here, np.arctan2(*(ahead - here)[::-1])]))

    for stretch in course.stretches:
        lane = stretch.exit
        if stretch.entry is lane and (lane.has_left or lane.has_right) and lane.length > 85 and stretch.place > 0:
            for kind in waiting:
                scenario, along, needed = kind
                if scenario is _car_to_overtake and not (lane.has_left and course.town.inwards > 0):
                    continue
                if stretch.place + along + needed < course.length and room(stretch.place + along) >= needed:
                    scripts[stretch] = scenario(stage, stretch)
                    waiting = [*(other for other in waiting if other is not kind), kind]
                    break
    return scripts


def _blocked_lane(stage: Stage, stretch: Stretch) -> Script:
    place = stretch.place + _BLOCKED_AT_M
    yield from stage.near(place)
    truck = yield from _insert(
        stage, stretch, lambda: _BLOCKED_AT_M, Kind.WORKS, lambda: stage.now().place > place - 60
    )
    if truck:
        stage.note("blocked lane")
        yield from _clear_lane(stage, stretch, truck, lambda car: car.along < truck.along, place + 60)
        if truck.present:
            stage.traffic.remove(truck)


def _emergency_vehicle(stage: Stage, stretch: Stretch) -> Script:
    def behind() -> float:
        return max(stage.now().place - stretch.place - _SIREN_AT_M, 0.0) + 1

    yield from stage.until(lambda: stage.now().place > stretch.place + _SIREN_AT_M)
    for car in [car for car in stage.traffic.cars if car.lane == stretch.exit.id and stage.gap(car) < 0]:
        stage.traffic.remove(car)  # They have made way already.
    if ambulance := (yield from _insert(stage, stretch, behind, Kind.AMBULANCE, lambda: behind() > 20)):
        stage.note("emergency vehicle")
        libsumo.vehicle.setMaxSpeed(str(ambulance.id), _AMBULANCE_SPEED)
        libsumo.vehicle.setSpeedFactor(str(ambulance.id), _SPEEDING)
        libsumo.vehicle.setPreviousSpeed(str(ambulance.id), _ARRIVING_SPEED)
        # SUMO would keep it behind an ego that has moved over. `brake_for_hazards` still heeds the ego's real outline.
        libsumo.vehicle.setParameter(str(ambulance.id), "carFollowModel.ignoreIDs", EGO)
        end = stretch.place + stretch.exit.length + 20
        yield from _clear_lane(stage, stretch, ambulance, lambda car: stage.gap(car) < 0, end)
        if ambulance.present:
            ambulance.keep_lane(False)


def _car_to_overtake(stage: Stage, stretch: Stretch) -> Script:
    place = stretch.place + _SLOW_CAR_AT_M
    yield from stage.near(place)
    car = yield from _insert(stage, stretch, lambda: _SLOW_CAR_AT_M, Kind.CAR, lambda: stage.now().place > place - 60)
    if car:
        yield from _clear_lane(stage, stretch, car, lambda other: other.along < car.along, place - 35)
        stage.note("slow leader")
        car.wish = stage.random.uniform(2.0, 3.5)
        yield from stage.until(seconds=30)
        car.wish = math.inf
        if car.present:
            car.keep_lane(False)


def _insert(
    stage: Stage, stretch: Stretch, along: Callable[[], float], kind: Kind, too_late: Callable[[], bool]
) -> Generator[None, None, Car | None]:
    """Try at each step, since traffic may be in the way."""
    number = stage.course.stretches.index(stretch)
    while not too_late():
        edges = stage.course.edges[number : number + 2]
        car = stage.traffic.add(stretch.exit, along(), edges, standing=kind != Kind.AMBULANCE, kind=kind)
        car.keep_lane()
        yield
        if car.present:
            return car
    return None


def _clear_lane(stage: Stage, stretch: Stretch, cause: Car, concerned: Callable[[Car], bool], until: float) -> Script:
    """Other drivers leave the lane too, until the ego has reached a place."""
    asked = set()
    while cause.present and stage.now().place < until:
        for car in stage.traffic.cars:
            if car is not cause and car.lane == stretch.exit.id and concerned(car):
                car.move_over(stage.beside(stretch.exit), 1)
                asked.add(car)
            elif car in asked and car.lane not in (stretch.exit.id, stage.beside(stretch.exit).id):
                car.keep_lane(False)
                asked.remove(car)
        yield
