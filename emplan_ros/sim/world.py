"""The simulated world: the ego on the scorer's vehicle model, among SUMO's traffic, lights, people and scenarios."""

import numpy as np

from emplan_ros.core.geometry import Array
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.planning.route import Route
from emplan_ros.scoring.bicycle import CarState, advance
from emplan_ros.scoring.scene import DT
from emplan_ros.sim.actuators import Actuators
from emplan_ros.sim.braking import brake_for_hazards
from emplan_ros.sim.course import Course
from emplan_ros.sim.extra_scenarios import cast_extra
from emplan_ros.sim.odometry import NoisyOdometry
from emplan_ros.sim.parking import Parking
from emplan_ros.sim.pedestrians import Pedestrians, Walker
from emplan_ros.sim.scenarios import Stage, cast
from emplan_ros.sim.signals import Signals
from emplan_ros.sim.state import Actors, Kind, State
from emplan_ros.sim.sumo import Sumo
from emplan_ros.sim.traffic import Car, SumoTraffic

MAX_ACCELERATION, MAX_BRAKING = 3.0, 8.0  # m/s²
MAX_STEERING_RATE = 1.5  # rad/s
_FOCUS_AHEAD_M = 45.0
_POPULATE_EVERY = 4  # steps
_GRIDLOCK_S = 90.0  # after which a standing vehicle is taken away, unless it is the ego that holds it up
_BRIDGE_M, _STEEPEST = 3.0, 0.08


class World:
    """A context manager, and one at a time in a process. The same course and commands give the same drive.

    `extra_scenarios` adds those that call for a decision: blocked lanes, emergency vehicles and cars to overtake.
    """

    def __init__(self, course: Course, vehicle: Vehicle = Vehicle(), extra_scenarios: bool = False) -> None:
        self.course, self.vehicle = course, vehicle
        self.scenarios: list[tuple[str, float]] = []  # the name and time of each that has happened
        lights, cars, people, events, kerbs, noise = (np.random.default_rng([course.seed, 2, n]) for n in range(6))
        self._route, self._steps = Route(course.line), 0
        self._ego, self._place, self._height = 0j, 0.0, 0.0
        self._actuators = Actuators(vehicle.actuator_delay)
        self._odometry = NoisyOdometry(vehicle, noise)
        self._signals = Signals(course.town, lights)
        self.traffic, self.pedestrians = SumoTraffic(course.town, cars), Pedestrians(course.town, people, vehicle)
        self.parking = Parking(course, kerbs)
        stage = Stage(course, self.traffic, self.pedestrians, self.parking, lambda: self.state, events, self.scenarios)
        extra = cast_extra(stage) if extra_scenarios else {}
        self._scripts = [*cast(stage, taken=extra), *extra.values()]
        self._sumo = Sumo(course, self._signals, vehicle)
        (x, y), (dx, dy) = course.line[0], course.line[1] - course.line[0]
        ego = CarState(float(x), float(y), float(np.arctan2(dy, dx)))
        self._sumo.step(ego, 0.0, self._signals.lights(0.0))
        self._populate(ego, 0.0, first=True)
        self.state = self._move(ego)

    def __enter__(self) -> "World":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._sumo.close()

    def step(self, acceleration: float, steering_rate: float) -> State:
        """Drive for 0.1 s. Commands are held to what a car can do, and brakes do not make it reverse."""
        acceleration, steering_rate = self._actuators.answer(acceleration, steering_rate, self.state.ego.steering)
        acceleration = min(max(acceleration, -MAX_BRAKING), MAX_ACCELERATION)
        steering_rate = min(max(steering_rate, -MAX_STEERING_RATE), MAX_STEERING_RATE)
        ego = advance(self.state.ego, acceleration, steering_rate, self.vehicle)
        ego = ego._replace(steering=min(max(ego.steering, -self.vehicle.full_lock), self.vehicle.full_lock))
        return self.place_ego(ego if ego.speed > 0 else ego._replace(speed=0.0, acceleration=0.0))

    def place_ego(self, ego: CarState) -> State:
        """Let 0.1 s pass, at the end of which the ego is in this state."""
        state = self.state
        self._steps += 1
        for car in [car for car in self.traffic.cars if car.standing_s > _GRIDLOCK_S and not car.blocked]:
            if car.kind != Kind.WORKS:
                self.traffic.remove(car)
        brake_for_hazards([car for car in self.traffic.cars if self._on_our_level(car)], state, self.vehicle)
        self.pedestrians.step(state)
        if self._steps % _POPULATE_EVERY == 0:
            self._populate(state.ego, state.place)
        self._scripts = [script for script in self._scripts if next(script, True) is None]
        self.state = self._move(ego)
        return self.state

    def contacts(self) -> Array:
        """The indices of the actors that touch the ego. SUMO would miss those in another lane."""
        return self.state.contacts(self.vehicle)

    def _move(self, ego: CarState) -> State:
        time = round(self._steps * DT, 6)
        lights = self._signals.lights(time)
        if complex(ego.x, ego.y) != self._ego:
            self._place = self._route.locate(np.array(ego[:3]))
        self._sumo.step(ego, self._place, lights)
        self.traffic.read()
        self.odometry = self._odometry.read(ego)
        self._ego, self._height = complex(ego.x, ego.y), self.course.height(self._place)
        everyone: list[Car | Walker] = [*self.traffic.cars, *self.pedestrians.walkers]
        rows = [actor.row for actor in everyone if self._on_our_level(actor)]
        actors = Actors.from_rows(rows + self.parking.near(self._ego, self._height))
        return State(time, ego, self._place, actors, lights, self.traffic.busy_links(lights))

    def _on_our_level(self, actor: Car | Walker) -> bool:
        rise = abs(actor.height - self._height) - _BRIDGE_M
        return rise < 0 or rise < _STEEPEST * abs(actor.centre - self._ego)

    def _populate(self, ego: CarState, place: float, first: bool = False) -> None:
        line, here = self.course.line, complex(ego.x, ego.y)
        focus = complex(*line[min(int(place + _FOCUS_AHEAD_M), len(line) - 1)])
        self.traffic.populate(here, ego.heading, focus, first)
        self.pedestrians.populate(here, focus, first)
