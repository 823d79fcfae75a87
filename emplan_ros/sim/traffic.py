"""The vehicles around the ego. SUMO drives them; they come and go out of the cameras' useful range."""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from emplan_ros.core.geometry import Array
from emplan_ros.scoring.scene import DT
from emplan_ros.sim.state import Kind, Light, Row
from emplan_ros.sim.sumo import EGO, SIZES, libsumo
from emplan_ros.sim.town import Town, TownLane, every_metre

PATH_M = 56  # of road ahead that a driver watches
APPEAR_M, APPEAR_BEHIND_M = 90.0, 35.0  # from the ego, at the least
RADIUS_M = 100.0  # of the busy area, whose middle is a little ahead of the ego
_DENSITIES = 0.006, 0.018  # vehicles a metre of lane; each drive draws one
_SPACING_M = 10
_SHARES = {Kind.CAR: 0.67, Kind.VAN: 0.14, Kind.TRUCK: 0.07, Kind.BUS: 0.04, Kind.CYCLIST: 0.08}
_CYCLING_SPEEDS, _CYCLING_ROAD_SPEED, _TOWARDS_THE_KERB_M = (3.5, 6.5), 14.0, 0.7
_APPROACH_M, _APPROACH_S = 8.0, 2.6  # a vehicle this near a junction has to be given way to
_STALLED_S = 1.5  # unless it has stood so long
_HARD_BRAKING = 7.0
_OWN_BRAKING = 0b11011  # SUMO's speed mode: all its checks but the limit on deceleration
_KEEP_LANE, _CHANGE_IF_ROOM, _CHANGE_FREELY = 0, 256, 1621  # SUMO's lane change modes


@dataclass(eq=False)
class Car:
    id: int
    kind: Kind
    edges: tuple[str, ...]
    wish: float = math.inf  # a scenario's limit on its speed
    # As of the last step:
    present: bool = True
    lane: str = ""
    along: float = 0.0  # of the front bumper
    centre: complex = 0j
    heading: float = 0.0
    height: float = 0.0
    speed: float = 0.0
    braking: bool = False
    standing_s: float = 0.0
    blocked: bool = False  # by the ego's body
    limited: bool = False
    path: Array = field(default_factory=lambda: np.zeros(PATH_M, complex))  # from the front bumper, a metre apart

    @property
    def row(self) -> Row:
        pose = self.centre.real, self.centre.imag, self.heading
        return self.id, self.kind, *pose, *SIZES[self.kind], self.speed, self.braking, True

    def limit(self, speed: float) -> None:
        """For the next step, go no faster than this, as far as the brakes allow."""
        speed = min(speed, self.wish)
        limited = speed < self.speed + 0.5
        if limited or self.limited:
            libsumo.vehicle.setSpeed(str(self.id), max(speed, self.speed - _HARD_BRAKING * DT, 0) if limited else -1)
        self.limited = limited

    def keep_lane(self, keep: bool = True) -> None:
        libsumo.vehicle.setLaneChangeMode(str(self.id), _KEEP_LANE if keep else _CHANGE_FREELY)

    def move_over(self, lane: TownLane, within_s: float) -> None:
        """Change to a lane if there is room in time, and make no other change."""
        libsumo.vehicle.setLaneChangeMode(str(self.id), _CHANGE_IF_ROOM)
        libsumo.vehicle.changeLane(str(self.id), int(lane.id.rpartition("_")[2]), within_s)


class SumoTraffic:
    def __init__(self, town: Town, random: np.random.Generator) -> None:
        self.cars: list[Car] = []
        self._town, self._random, self._added = town, random, 0
        self._density = random.uniform(*_DENSITIES)
        lanes = [lane for lanes in town.edges.values() for lane in lanes]
        self._spots = [(lane, at) for lane in lanes for at in range(_SPACING_M, int(lane.length), _SPACING_M)]
        points = {lane: every_metre(lane.centre) for lane in lanes}
        self._spot_points = np.array([points[lane][at] for lane, at in self._spots], complex)
        self._links = {via.id: link for links in town.links.values() for link in links for via in link.via}
        self._stop_lines = {line.lane.id: index for index, line in enumerate(town.stop_lines)}
        self._ways: dict[tuple[str, ...], tuple[Array, float]] = {}

    def add(
        self, lane: TownLane, along: float, edges: Sequence[str] = (), standing: bool = False, kind: Kind | None = None
    ) -> Car:
        """A vehicle that follows `edges` and then roams. If there is no room, it is not `present` after a step."""
        route = list(edges) or [lane.edge]
        while len(route) < len(edges) + 6 and (exits := self._town.exits(route[-1])):
            if len(route) == 1:  # there may be no time left to change lanes
                exits = [link.target.edge for link in self._town.links[lane.id]] or exits
            route.append(exits[self._random.integers(len(exits))])
        self._added += 1
        if kind is None:
            kind = Kind(self._random.choice(list(_SHARES), p=list(_SHARES.values())))
            by_the_kerb = lane is self._town.edges[lane.edge][0] and lane.speed_limit < _CYCLING_ROAD_SPEED
            if kind == Kind.CYCLIST and not by_the_kerb:
                kind = Kind.CAR
        car, name = Car(self._added, kind, tuple(route), 0.0 if standing else math.inf), str(self._added)
        place = str(along / lane.length * libsumo.lane.getLength(lane.id))
        libsumo.route.add(name, route)
        libsumo.vehicle.add(name, name, kind.name, "now", lane.id.rpartition("_")[2], place, "0" if standing else "max")
        libsumo.vehicle.setSpeedMode(name, _OWN_BRAKING)
        if kind == Kind.CYCLIST:
            libsumo.vehicle.setMaxSpeed(name, self._random.uniform(*_CYCLING_SPEEDS))
        self.cars.append(car)
        return car

    def remove(self, car: Car) -> None:
        libsumo.vehicle.remove(str(car.id))
        car.present = False
        self.cars.remove(car)

    def populate(self, ego: complex, heading: float, focus: complex, first: bool = False) -> None:
        """Keep up the density around `focus`. Only at `first` may vehicles appear near the ego."""

        def unseen(points: Array) -> Array:
            offsets = (points - ego) * cmath.rect(1, -heading)
            return np.asarray((np.abs(offsets) > APPEAR_M) | (offsets.real < -APPEAR_BEHIND_M))

        centres = np.array([car.centre for car in self.cars], complex)
        for index in np.flatnonzero(unseen(centres) & (np.abs(centres - focus) > RADIUS_M + 15))[::-1]:
            self.remove(self.cars[index])
        near = np.abs(self._spot_points - focus) < RADIUS_M
        missing = round(near.sum() * _SPACING_M * self._density) - len(self.cars)
        free = np.flatnonzero(near & (np.abs(self._spot_points - ego) > 20 if first else unseen(self._spot_points)))
        for spot in self._random.permutation(free)[: max(missing if first else min(missing, 1), 0)]:
            self.add(*self._spots[spot])

    def read(self) -> None:
        """After SUMO's step."""
        vehicle = libsumo.vehicle
        present = set(vehicle.getIDList()) - {EGO}
        for car in self.cars:
            name = str(car.id)
            car.present = name in present
            if not car.present:
                if name in libsumo.simulation.getPendingVehicles():
                    vehicle.remove(name)
                continue
            x, y, car.height = vehicle.getPosition3D(name)
            car.heading = math.remainder(math.radians(90 - vehicle.getAngle(name)), math.tau)
            car.centre = complex(x, y) - cmath.rect(SIZES[car.kind][0] / 2, car.heading)
            if car.kind == Kind.CYCLIST:
                car.centre -= cmath.rect(_TOWARDS_THE_KERB_M * self._town.inwards, car.heading + math.pi / 2)
            car.lane, car.speed = vehicle.getLaneID(name), vehicle.getSpeed(name)
            car.braking = car.speed < 0.1 or vehicle.getAcceleration(name) < -0.7
            car.standing_s = car.standing_s + DT if car.speed < 0.3 else 0.0
            index = vehicle.getRouteIndex(name)
            points, scale = self._way(car.lane, *car.edges[index + 1 : index + 4])
            car.along = vehicle.getLanePosition(name) * scale
            car.path = points[round(car.along) :][:PATH_M]
        self.cars = [car for car in self.cars if car.present]

    def busy_links(self, lights: Array) -> frozenset[str]:
        """Where a driver means to turn cannot be seen, so all the links of its lane count."""
        busy = []
        for car in self.cars:
            if car.standing_s < _STALLED_S:
                lane, line = self._town.lanes[car.lane], self._stop_lines.get(car.lane)
                arriving = lane.length - car.along < _APPROACH_M + _APPROACH_S * car.speed
                if lane.internal:
                    if car.along < 0.6 * lane.length:
                        busy.append(self._links[car.lane])
                elif arriving and (line is None or lights[line] != Light.RED):
                    busy += self._town.links[car.lane]
        return frozenset(link.via[0].id for link in busy if link.via)

    def _way(self, *key: str) -> tuple[Array, float]:
        """The points of a lane and of the way on to the edges after it, and its metres to one of SUMO's."""
        if key not in self._ways:
            lanes = [self._town.lanes[key[0]]]
            edges = list(key[1:])
            if inside := self._links.get(key[0]):
                lanes, edges = [*inside.via[inside.via.index(lanes[0]) :], inside.target], edges[1:]
            while edges and (link := self._town.link(lanes[-1], edges.pop(0))):
                lanes += [*link.via, link.target]
            points = np.pad(every_metre(np.vstack([lane.centre for lane in lanes])), (0, PATH_M + 1), "edge")
            self._ways[key] = points, lanes[0].length / libsumo.lane.getLength(key[0])
        return self._ways[key]
