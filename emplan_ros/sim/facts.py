"""What a driver who looks ahead and behind knows of one moment: the grounds of each decision and explanation."""

import math
from dataclasses import dataclass

import numpy as np

from emplan_ros.core.decision import LANE_WIDTH_M, RETURN_GAP_M, gaps_to_change, gaps_to_stay_out
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.sim.course import Course
from emplan_ros.sim.legs import OVERSHOOT_M, SIGHT_M
from emplan_ros.sim.state import Kind, Light, State

_BEHIND_M, _AHEAD_M = 60, 70
_JUNCTION_NEAR_M = 20.0


@dataclass(frozen=True)
class Neighbour:
    """A vehicle that goes our way."""

    kind: Kind
    lane: int  # counted leftwards from the route's
    ahead: float  # from our front bumper to its rear one
    behind: float  # from its front bumper to our rear one
    speed: float
    id: int = 0  # the actor's


@dataclass(frozen=True)
class Facts:
    speed: float
    lane: int  # that the car is nearest to, counted leftwards from the route's
    lanes: tuple[int, ...]  # that go our way, among the route's and its neighbours
    neighbours: tuple[Neighbour, ...]  # from the rearmost on
    to_gate: float  # from the front bumper to the next junction
    light: Light | None  # of that junction, if it is in sight
    in_junction: bool
    speed_limit: float
    passing_side: int  # 1 where traffic keeps right, and so overtakes on the left; otherwise -1

    @classmethod
    def of(cls, state: State, course: Course, vehicle: Vehicle) -> "Facts":
        leg, stretch = course.leg(state.place), course.stretch(state.place)
        along, left = leg.locate(state)
        arcs = along + np.arange(-_BEHIND_M, _AHEAD_M)
        points, headings = leg.at(arcs), np.interp(arcs, leg.arcs, leg.headings)
        cars = state.actors[(state.actors.kinds != Kind.PEDESTRIAN) & state.actors.on_road]
        centres = cars.poses[:, 0] + 1j * cars.poses[:, 1]
        nearest = np.abs(centres[:, None] - points).argmin(1)
        offsets = (centres - points[nearest]) * np.exp(-1j * headings[nearest])
        places, halves = arcs[nearest] - along + offsets.real, cars.sizes[:, 0] / 2
        ours = (np.cos(cars.poses[:, 2] - headings[nearest]) > 0.7) & (np.abs(offsets.real) < 2)
        neighbours = tuple(
            Neighbour(
                Kind(cars.kinds[at]),
                round(offsets.imag[at] / LANE_WIDTH_M),
                float(places[at] - halves[at] - vehicle.front),
                float(-places[at] - halves[at] - vehicle.rear),
                float(cars.speeds[at]),
                int(cars.ids[at]),
            )
            for at in np.argsort(places)
            if ours[at]
        )
        gate = next((gate for gate in leg.gates if gate.at + OVERSHOOT_M > along + vehicle.front), None)
        to_gate = gate.at - along - vehicle.front if gate else math.inf
        line = gate.stop_line if gate and to_gate < SIGHT_M else None
        light = None if line is None else Light(state.lights[line])
        lanes = tuple(range(-1 if stretch.exit.has_right else 0, 2 if stretch.exit.has_left else 1))
        inside = state.place + vehicle.front - OVERSHOOT_M > stretch.place + stretch.exit.length
        lane, limit = round(left / LANE_WIDTH_M), float(np.interp(along, leg.arcs, leg.limits))
        return cls(state.ego.speed, lane, lanes, neighbours, to_gate, light, bool(inside), limit, course.town.inwards)

    @property
    def at_junction(self) -> bool:
        return self.in_junction or self.to_gate < _JUNCTION_NEAR_M

    @property
    def bars_return(self) -> bool:
        """Whether a vehicle is beside the car in the route's lane."""
        gaps = ((each, gaps_to_stay_out(each.speed - self.speed)) for each in self.neighbours if each.lane == 0)
        return any(each.ahead < ahead and each.behind < behind for each, (ahead, behind) in gaps)

    def first(self, kind: Kind, lane: int) -> Neighbour | None:
        return next((each for each in self.neighbours if (each.kind, each.lane) == (kind, lane)), None)

    def leader(self, lane: int) -> Neighbour | None:
        """The next vehicle in a lane that the car is not yet clear of."""
        return next((each for each in self.neighbours if each.lane == lane and each.behind < 0), None)

    def is_free(self, lane: int) -> bool:
        return not self.blockers(lane)

    def blockers(self, lane: int) -> list[Neighbour]:
        """Of a change into a lane."""
        ahead, behind = gaps_to_change(self.speed)
        behind = behind if lane else RETURN_GAP_M
        return [each for each in self.neighbours if each.lane == lane and each.ahead < ahead and each.behind < behind]
