"""Seeded events along a route. Each is a generator that is resumed once a step."""

import math
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from emplan_ros.core.geometry import rotate, to_local, wrap
from emplan_ros.sim.course import Course, Stretch
from emplan_ros.sim.parking import Parking
from emplan_ros.sim.pedestrians import Pedestrians
from emplan_ros.sim.state import State
from emplan_ros.sim.town import Link, TownLane
from emplan_ros.sim.traffic import APPEAR_M, Car, SumoTraffic

Script: TypeAlias = Iterator[None]
_CHANCE = 0.85  # that a stretch of road has a scenario
_SHORTEST_ROAD_M = 70.0


@dataclass(frozen=True)
class Stage:
    """What a scenario sees and may direct."""

    course: Course
    traffic: SumoTraffic
    pedestrians: Pedestrians
    parking: Parking
    now: Callable[[], State]
    random: np.random.Generator
    played: list[tuple[str, float]]  # the name and the time of each scenario that has come to its point

    def until(self, done: Callable[[], bool] = lambda: False, seconds: float = math.inf) -> Script:
        end = self.now().time + seconds
        while not done() and self.now().time < end:
            yield

    def near(self, place: float) -> Script:
        """Wait until something put at this place on the route is about to come into view."""
        return self.until(lambda: self.now().place > place - APPEAR_M)

    def gap(self, car: Car) -> float:
        """From the ego's rear axle forwards to a car's centre."""
        return float(to_local(self.now().pose, np.array([car.centre.real, car.centre.imag]))[0])

    def beside(self, lane: TownLane) -> TownLane:
        lanes = self.course.town.edges[lane.edge]
        return lanes[lanes.index(lane) + (1 if lane is lanes[0] else -1)]

    def note(self, name: str) -> None:
        self.played.append((name, self.now().time))


def cast(stage: Stage, taken: Container[Stretch]) -> list[Script]:
    """The scenarios of a course, on the roads that are not `taken`. Each kind gets its turn before any is repeated."""
    scripts: list[Script] = []
    waiting: list[Callable[[Stage, Stretch], Script]] = []
    for stretch in stage.course.stretches:
        if stretch.link and stretch.link.across and (oncoming := _oncoming(stage, stretch.link)):
            scripts.append(_unprotected_turn(stage, stretch, oncoming))
        suitable = stretch.place > 20 and stretch.exit.length > _SHORTEST_ROAD_M and stretch not in taken
        if suitable and stage.random.random() < _CHANCE:
            can_cut_in = stretch.entry is stretch.exit and (stretch.exit.has_left or stretch.exit.has_right)
            if not set(waiting) - {_cut_in}:
                waiting = [_ON_THE_ROAD[index] for index in stage.random.permutation(len(_ON_THE_ROAD))]
            others = [each for each in waiting if each is not _cut_in]
            scenario = _cut_in if can_cut_in and _cut_in in waiting else others[0]
            waiting.remove(scenario)
            scripts.append(scenario(stage, stretch))
    return scripts


def _slow_leader(stage: Stage, stretch: Stretch) -> Script:
    def crawl(car: Car) -> Script:
        stage.note("slow leader")
        car.wish = stage.random.uniform(2.5, 4.5)
        yield from stage.until(seconds=stage.random.uniform(14, 22))

    return with_car(stage, stretch, stretch.exit, 55, crawl)


def _braking_leader(stage: Stage, stretch: Stretch) -> Script:
    def brake(car: Car) -> Script:
        car.wish = math.inf
        yield from stage.until(seconds=stage.random.uniform(4.5, 7))
        stage.note("braking leader")
        car.wish = 0.0
        yield from stage.until(seconds=stage.random.uniform(4, 7))

    return with_car(stage, stretch, stretch.exit, 35, brake)


def _cut_in(stage: Stage, stretch: Stretch) -> Script:
    def swerve(car: Car) -> Script:
        def margin() -> float:
            return stage.gap(car) - 17 - 1.7 * max(stage.now().ego.speed - car.speed, 0)

        car.wish = stage.random.uniform(3, 4.5)
        yield from stage.until(lambda: margin() < 0 and car.speed > 2, seconds=20)
        if margin() > -3 and car.lane == beside.id:
            stage.note("cut-in")
            car.move_over(stretch.exit, 1)
            yield from stage.until(seconds=4)

    beside = stage.beside(stretch.exit)
    return with_car(stage, stretch, beside, 58, swerve)


def _crossing_pedestrian(stage: Stage, stretch: Stretch) -> Script:
    lanes = stage.course.town.edges[stretch.exit.edge]
    along = stage.random.uniform(0.35, 0.7) * lanes[0].length
    yield from stage.near(stretch.place + along)
    pose, width = lanes[0].pose(along), lanes[0].width
    inwards = np.array([0, 2 * sum(lane.width for lane in lanes)]) - width / 2
    kerbs = pose[:2] + rotate(np.outer(inwards, [0, stage.course.town.inwards]), pose[2])
    stage.parking.leave_gaps(kerbs)
    start, end = kerbs[::-1] if len(lanes) == 1 and stage.random.random() < 0.35 else kerbs
    cue_m = 12 + stage.random.uniform(2.6, 3.4) * stage.course.leg(stretch.place).limits.max()
    walker = stage.pedestrians.add_crosser(start, end, stage.course.height(stretch.place + along), cue_m)
    yield from stage.until(lambda: walker.along > 0)
    stage.note("crossing pedestrian")


def _unprotected_turn(stage: Stage, stretch: Stretch, oncoming: Link) -> Script:
    """Oncoming cars reach the junction with the ego."""
    yield from stage.until(lambda: stage.now().place > stretch.place + stretch.exit.length - 60)
    stage.note("unprotected turn")
    for _ in range(stage.random.integers(1, 3)):
        lane = oncoming.source
        stage.traffic.add(lane, max(lane.length - 70, lane.length / 10), [lane.edge, oncoming.target.edge])
        yield from stage.until(seconds=stage.random.uniform(2.5, 4))


_ON_THE_ROAD = (_slow_leader, _braking_leader, _cut_in, _crossing_pedestrian)


def with_car(stage: Stage, stretch: Stretch, lane: TownLane, cue_m: float, act: Callable[[Car], Script]) -> Script:
    """A car stands on the road until the ego is `cue_m` away, acts, and then drives on like any other."""
    along = 0.3 * lane.length
    yield from stage.near(stretch.place + along)
    number = stage.course.stretches.index(stretch)
    car = stage.traffic.add(lane, along, stage.course.edges[number : number + 2], standing=True)
    car.keep_lane()
    yield
    yield from stage.until(lambda: stage.now().place > stretch.place + along - cue_m, seconds=40)
    acting = act(car)
    while car.present and next(acting, True) is None:
        yield
    if car.present:
        car.wish = math.inf
        car.keep_lane(False)


def _oncoming(stage: Stage, turn: Link) -> Link | None:
    """A link that goes straight on from the opposite approach, and that the turn must give way to."""
    if any(line.lane is turn.source and not line.signal for line in stage.course.town.stop_lines):
        return None  # from a side road every turn gives way, to the ordinary traffic
    heading = turn.source.pose(math.inf)[2]
    links = (link for links in stage.course.town.links.values() for link in links if link.via and link.turn == "s")
    rivals = (link for link in links if link.via[0].id in turn.yields_to)
    return next((link for link in rivals if abs(wrap(link.source.pose(math.inf)[2] - heading)) > 2.5), None)
