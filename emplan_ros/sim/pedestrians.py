"""People who stroll along pavements and cross roads. Most step out only when the traffic can stop for them."""

import cmath
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

from emplan_ros.core.geometry import Array, project
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.scoring.scene import DT
from emplan_ros.sim.state import Kind, Light, Row, State
from emplan_ros.sim.town import Town, TownLane, every_metre
from emplan_ros.sim.traffic import APPEAR_M, RADIUS_M

KERB_M = 1  # people wait this far from the road
_FIRST_ID = 1_000_000
_STROLLERS, _USED_CROSSINGS = (4, 14), 0.3
_PATIENCE_S = 2.0  # before one who is blocked turns round
_WALK_ON_M = 25
_CARELESS, _CHILDREN = 0.25, 0.12  # shares of the people


@dataclass(eq=False)
class Walker:
    id: int
    path: list[complex]  # a metre apart
    along: float
    pace: float
    size: tuple[float, float, float]
    height: float  # of the ground
    road: tuple[float, float] = (-1.0, -1.0)  # between these metres of its path it is crossing
    cue_m: float = 0.0  # at the kerb, it waits until the ego is this near
    stop_line: int | None = None  # and until this one is red
    careless: bool = False  # steps out without waiting for a gap
    speed: float = 0.0
    blocked_s: float = 0.0

    @property
    def step(self) -> complex:
        index = min(int(self.along), len(self.path) - 2)
        return self.path[index + 1] - self.path[index]

    @property
    def centre(self) -> complex:
        index = min(int(self.along), len(self.path) - 2)
        return self.path[index] + self.step * (self.along - index)

    @property
    def row(self) -> Row:
        centre, on_road = self.centre, self.road[0] < self.along < self.road[1]
        return (
            self.id,
            Kind.PEDESTRIAN,
            centre.real,
            centre.imag,
            cmath.phase(self.step),
            *self.size,
            self.speed,
            0,
            on_road,
        )

    def turn_round(self) -> None:
        last = len(self.path) - 1
        self.path, self.along, self.blocked_s = self.path[::-1], last - self.along, 0.0
        self.road = (last - self.road[1], last - self.road[0]) if self.road[1] > 0 else self.road


class Pedestrians:
    def __init__(self, town: Town, random: np.random.Generator, vehicle: Vehicle) -> None:
        self.walkers: list[Walker] = []
        self._town, self._random, self._vehicle, self._added = town, random, vehicle, _FIRST_ID
        self._strollers = random.integers(*_STROLLERS)
        self._pavements = [lane for lane in town.lanes.values() if lane.kind == "pavement" and lane.length > 10]
        self._spots = [(lane, at) for lane in self._pavements for at in range(2, int(lane.length) - 2, 10)]
        points = {lane: every_metre(lane.centre) for lane in self._pavements}
        self._spot_points = np.array([points[lane][at] for lane, at in self._spots], complex)
        crossings = [lane for lane in town.lanes.values() if lane.kind == "crossing" and lane.length > 2]
        self._crossings = [lane for lane in crossings for _ in range(2) if random.random() < _USED_CROSSINGS / 2]

    def add_crosser(
        self, start: Array, end: Array, height: float, cue_m: float, stop_line: int | None = None
    ) -> Walker:
        """One who waits beside the kerb at `start`, crosses to the kerb at `end`, and walks on along the pavement."""
        width = float(np.hypot(*(end - start)))
        margin = (end - start) / width * KERB_M
        line = [start - margin, end + margin]
        if self._pavements:
            pavement = min(self._pavements, key=lambda lane: lane.outline.distance(shapely.Point(end)))
            along = float(project(pavement.centre, end)[0])
            way = 1 if along < pavement.length / 2 else -1
            if np.hypot(*(pavement.pose(along)[:2] - end)) < 6:
                line += [pavement.pose(along + way * metres)[:2] for metres in range(3, _WALK_ON_M, 4)]
        walker = self._add(every_metre(np.array(line)), 0.0, height)
        walker.road, walker.cue_m, walker.stop_line = (0.0, width + 1.5 * KERB_M), cue_m, stop_line
        walker.careless = self._random.random() < _CARELESS
        return walker

    def populate(self, ego: complex, focus: complex, first: bool = False) -> None:
        """Only at `first` may people appear near the ego."""
        self.walkers = [
            each for each in self.walkers if min(abs(each.centre - ego) + 40, abs(each.centre - focus)) < RADIUS_M + 15
        ]
        for crossing in [lane for lane in self._crossings if abs(complex(*lane.centre[0]) - focus) < RADIUS_M / 2]:
            self._crossings.remove(crossing)
            start, end = self._random.permutation(crossing.centre[[0, -1]]) + self._random.uniform(-0.6, 0.6, 2)
            self.add_crosser(start, end, crossing.heights[0], self._random.uniform(15, 70), self._light_of(crossing))
        hidden = np.abs(self._spot_points - ego) > (0 if first else 0.7 * APPEAR_M)
        free = np.flatnonzero(hidden & (np.abs(self._spot_points - focus) < RADIUS_M / 2))
        missing = self._strollers - len(self.walkers)
        for spot in self._random.permutation(free)[: max(missing if first else min(missing, 1), 0)]:
            lane, along = self._spots[spot]
            path = every_metre(lane.centre)
            aside = self._random.uniform(-1, 1) * max(lane.width / 2 - 0.9, 0)
            walker = self._add(path + 1j * aside * np.gradient(path), along, lane.heights.mean())
            if self._random.random() < 0.5:
                walker.turn_round()

    def step(self, state: State) -> None:
        ego = complex(state.ego.x, state.ego.y)
        bodies = _Bodies(state, self._vehicle)
        for walker in self.walkers:
            crosses, distance = walker.road[0] <= walker.along < walker.road[1], abs(walker.centre - ego)
            if crosses and walker.along == walker.road[0]:
                red = walker.stop_line is None or state.lights[walker.stop_line] == Light.RED
                if not (red and distance < walker.cue_m and (walker.careless or bodies.can_stop_for(walker))):
                    walker.speed = 0.0
                    continue
            blocked = (crosses or distance < 8) and bodies.cover(walker.centre + 0.6 * walker.step)
            blocked = blocked and not bodies.cover(walker.centre)  # or one who was touched could never leave
            walker.blocked_s = walker.blocked_s + DT if blocked else 0.0
            walker.speed = 0.0 if blocked else walker.pace
            walker.along = min(walker.along + walker.speed * DT, len(walker.path) - 1)
            at_end = walker.along == len(walker.path) - 1
            if walker.blocked_s > _PATIENCE_S or (at_end and walker.road[1] < 0):
                walker.turn_round()
            elif at_end:
                walker.speed, walker.road = 0.0, (-1.0, 0.0)

    def _add(self, path: Array, along: float, height: float) -> Walker:
        self._added += 1
        size = 0.45, 0.6, self._random.uniform(*(1.1, 1.5) if self._random.random() < _CHILDREN else (1.55, 1.9))
        self.walkers.append(Walker(self._added, path.tolist(), along, self._random.uniform(1.1, 1.7), size, height))
        return self.walkers[-1]

    def _light_of(self, crossing: TownLane) -> int | None:
        """The signalled stop line just before a crossing."""
        near = (
            index
            for index, line in enumerate(self._town.stop_lines)
            if line.signal and project(crossing.centre, line.ends.mean(0))[1] < crossing.width
        )
        return next(near, None)


@dataclass(frozen=True)
class _Bodies:
    """The vehicles in traffic, the ego included."""

    state: State
    vehicle: Vehicle

    @cached_property
    def _columns(self) -> tuple[Array, Array, Array, Array]:
        """Centres and directions as x + iy, [N, 2] half lengths and widths, and speeds. Most steps need none."""
        actors, ego = self.state.actors, self.state.ego
        cars = actors[(actors.kinds != Kind.PEDESTRIAN) & actors.on_road]
        forward = cmath.rect(1, ego.heading)
        centre = complex(ego.x, ego.y) + forward * self.vehicle.axle_to_centre
        return (
            np.append(cars.poses[:, 0] + 1j * cars.poses[:, 1], centre),
            np.append(np.exp(1j * cars.poses[:, 2]), forward),
            np.vstack([cars.sizes[:, :2], [self.vehicle.length, self.vehicle.width]]) / 2,
            np.append(cars.speeds, ego.speed),
        )

    def cover(self, point: complex) -> bool:
        centres, forwards, halves, _ = self._columns
        offsets = (point - centres) / forwards
        return bool((halves + 0.3 > np.abs([offsets.real, offsets.imag]).T).all(1).any())

    def can_stop_for(self, walker: Walker) -> bool:
        """Whether nothing is on the crossing, and whatever comes towards it could stop gently after a second."""
        centres, forwards, halves, speeds = self._columns
        offsets = (np.array(walker.path[: int(walker.road[1]) + 1])[:, None] - centres) / forwards
        gaps = np.abs(offsets) - halves[:, 0]
        needed = np.where(offsets.real > 0, 1 + speeds + speeds**2 / 6 + 3 * (speeds > 0.3), 0)
        return bool((gaps > needed).all())
