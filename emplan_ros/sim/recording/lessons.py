"""DriveMLM's data engine: moments of the teacher's drives, each answered for every kind of request."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from emplan_ros.behavior.cloud import thin
from emplan_ros.core.decision import LANE_WIDTH_M, ROOM_TO_LEAVE_M, ROOM_TO_RETURN_M, later_speeds
from emplan_ros.core.geometry import Array, to_local, to_world
from emplan_ros.core.observation import status_vector
from emplan_ros.core.percept import ROUTE_STATIONS_M, percept_status
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.dataset.lesson import Answer, Lesson
from emplan_ros.dataset.sample import Sample, Split
from emplan_ros.planning.decisions.speed import imitation_speeds
from emplan_ros.planning.planner import Planner
from emplan_ros.planning.road import Road
from emplan_ros.planning.route import LOOKAHEAD_M, Route
from emplan_ros.scoring.scene import DT
from emplan_ros.sim import lidar
from emplan_ros.sim.behavior_expert import ROOM_TO_OVERTAKE_M, BehaviorExpert
from emplan_ros.sim.course import Course
from emplan_ros.sim.explanations import explain
from emplan_ros.sim.facts import Facts
from emplan_ros.sim.instructions import Intent, wordings
from emplan_ros.sim.recording.drivers import EXPERT_PLANS_EVERY, LONGEST_S
from emplan_ros.sim.recording.staging import before, other_lane, stage, with_neighbour
from emplan_ros.sim.recording.variations import displace, interest
from emplan_ros.sim.render.renderer import Renderer
from emplan_ros.sim.rig import HEIGHT, WIDTH, behavior_rig
from emplan_ros.sim.rollout import roll_out
from emplan_ros.sim.state import Kind, Light, State
from emplan_ros.sim.world import World

STRIP_SIZE = (len(behavior_rig().panels) * WIDTH, HEIGHT)
FRAME_PERIOD_S = 0.5
_PERIOD = round(FRAME_PERIOD_S / DT)
_REQUESTS = {Intent.NONE: 0.4, Intent.OVERTAKE: 0.25, Intent.LEFT: 0.12, Intent.RIGHT: 0.12, Intent.SLOW: 0.06}
_REQUESTS[Intent.STOP] = 1 - sum(_REQUESTS.values())
_REQUEST_S = 8.0  # for which the passenger of a recorded drive wants one thing
# Shares of the training scenes: with a choice of lane, and at rest near a junction. The rest are from anywhere.
_CHOICES, _RESTS = 0.55, 0.08
_CLEARED = 0.6  # of the choices of lane, which dense traffic would seldom leave open
_DISPLACED, _STAGED = 0.6, 0.1  # shares of those from anywhere
_AS_DRIVEN = 0.5  # of the held-out samples
_SILENT = 0.4  # of the answers to no request have no instruction at all
_FAR_M = 50.0


class _Scene(NamedTuple):
    earlier: State
    state: State
    look: int
    driven_for: str | None = None


class LessonRecorder:
    """The planner never drives. It is only asked what it would do."""

    def __init__(self, course: Course, planner: Planner, vehicle: Vehicle = Vehicle()) -> None:
        self._course, self._vehicle, self._teacher = course, vehicle, BehaviorExpert(course, vehicle)
        self._random, self._route, self._planner = np.random.default_rng([course.seed, 5]), Route(course.line), planner
        self._renderer, self._lidar = Renderer(course.town, behavior_rig().cameras), lidar.Lidar(course.town)
        draws = int(LONGEST_S / _REQUEST_S) + 1
        self._requests = self._random.choice(list(_REQUESTS), draws, p=list(_REQUESTS.values()))

    def record(self, split: Split, count: int) -> Iterator[Sample]:
        """Training moments are displaced and staged, each in a look of its own.

        Half of the others are evenly spaced and just as they were driven, and half are staged choices of lane.
        """
        states = self._drive()
        choices = self._choices(states[_PERIOD:-10])
        if split == "train":
            scenes = list(islice(self._for_training(states, choices), count))
        else:
            driven = math.ceil(_AS_DRIVEN * count) if choices else count
            steps = _PERIOD + (np.arange(driven) + 0.5) / driven * (len(states) - _PERIOD)
            scenes = [
                _Scene(states[step - _PERIOD], states[step], self._course.seed, self._request(states[step]).name)
                for step in steps.astype(int)
            ]
            while len(scenes) < count:
                scenes += self._scenes(*self._pair(choices))[: count - len(scenes)]
        scenes.sort(key=lambda each: each.state.place)  # the renderer is faster near where it last was
        for number, scene in enumerate(scenes):
            yield self._sample(f"{self._course.name}-{number:03d}", split, scene)

    def _request(self, state: State) -> Intent:
        return Intent(self._requests[int(state.time / _REQUEST_S)])

    def _drive(self) -> list[State]:
        """With a passenger who keeps asking for something else."""

        def plan(state: State) -> Array:
            return self._teacher.advise(state, self._request(state)).plan

        states = []
        with World(self._course, self._vehicle, extra_scenarios=True) as world:
            for state in roll_out(world, plan, EXPERT_PLANS_EVERY):
                states.append(state)
                if state.place > self._course.length - LOOKAHEAD_M - 10 or state.time >= LONGEST_S:
                    break
        return states

    def _choices(self, states: list[State]) -> list[State]:
        """One for each metre of road with a second lane; more where there is room to use it, and to overtake."""
        choices = []
        for state in {int(state.place): state for state in states}.values():
            if other_lane(self._course, state.place) and (room := self._route.room(state.pose)) > ROOM_TO_RETURN_M:
                choices += [state] * (1 + 2 * (room > ROOM_TO_LEAVE_M) + 4 * (room > ROOM_TO_OVERTAKE_M))
        return choices

    def _for_training(self, states: list[State], choices: list[State]) -> Iterator[_Scene]:
        random, course = self._random, self._course
        drawn = states[_PERIOD:-10]
        weights = np.sqrt([interest(*pair, course) for pair in zip(drawn, states[_PERIOD + 10 :], strict=True)])
        while True:
            draw, state = random.random(), drawn[random.choice(len(drawn), p=weights / weights.sum())]
            if draw < _CHOICES and choices:
                pair = self._pair(choices)
                yield from self._scenes(*(pair if random.random() < 0.3 else [pair[random.random() < 0.4]]))
                continue
            if draw > 1 - _RESTS:
                state = self._at_rest(drawn)
            elif random.random() < _DISPLACED:
                state = displace(state, course, self._vehicle, random)
            yield from self._scenes(stage(state, course, self._vehicle, random) if random.random() < _STAGED else state)

    def _pair(self, choices: list[State]) -> tuple[State, State]:
        """One scene, without and with a vehicle in the next lane."""
        state, around = choices[self._random.integers(len(choices))], (self._course, self._vehicle, self._random)
        if self._random.random() < _CLEARED:
            ours = [each.id for each in Facts.of(state, self._course, self._vehicle).neighbours]
            state = replace(state, actors=state.actors[~np.isin(state.actors.ids, ours)])
        state = stage(displace(state, *around) if self._random.random() < _DISPLACED else state, *around)
        return state, with_neighbour(state, *around)

    def _at_rest(self, states: list[State]) -> State:
        """Before or in a turn, where a planner may have stopped though the teacher never would."""
        for index in self._random.integers(len(states), size=20):
            state = states[index]
            if self._route.room(state.pose) < 15:
                break
        state = displace(state, self._course, self._vehicle, self._random)
        return replace(state, ego=state.ego._replace(speed=0.0, acceleration=0.0))

    def _scenes(self, *states: State) -> list[_Scene]:
        """In one look, and with one past of the ego."""
        look = int(self._random.integers(10**9))
        return [
            _Scene(before(state, FRAME_PERIOD_S, self._vehicle, np.random.default_rng(look)), state, look)
            for state in states
        ]

    def _sample(self, token: str, split: Split, scene: _Scene) -> Sample:
        state, route, speed = scene.state, self._route, scene.state.ego.speed
        answers, changes = [], {}
        for intent in Intent:
            path, pace, cause, granted, plan, lane = self._teacher.advise(state, intent)
            silent = intent == Intent.NONE and self._random.random() < _SILENT
            instruction = "" if silent else str(self._random.choice(wordings(intent, split)))
            sentence = explain(cause, path, pace, None if granted else intent)
            answers.append(Answer(intent.name, instruction, path, pace, cause.name, granted, sentence, lane))
            changes[f"speed_change_{intent.name.lower()}"] = float(later_speeds(plan)) - speed
        route.locate(state.pose)  # samples can lie further apart than one look along the route reaches
        command = route.command(state.pose)
        status = percept_status(speed, command, route.offset(state.pose), route.room(state.pose))
        past, strip = (np.hstack(self._renderer.render(frame, scene.look)) for frame in scene[:2])
        lesson = Lesson(
            tuple(status.tolist()),
            _measures(self._teacher.facts) | changes,
            tuple(answers),
            (past,),
            *sweeps(self._lidar, scene.earlier, state),
            tuple(map(tuple, route.ahead(state.pose, ROUTE_STATIONS_M).round(2).tolist())),
            self._imitation_speeds(state, strip, past),
            scene.driven_for,
        )
        motion = status_vector(command, np.array([speed, 0]), np.zeros(2))
        return Sample(token, f"{self._course.town.name}/{self._course.name}", split, strip, motion, lesson=lesson)

    def _imitation_speeds(self, state: State, strip: Array, past: Array) -> tuple[float, ...] | None:
        """With the command that the planner has when it keeps to the lane that the car is in."""
        ego, shift_m = state.ego, self._teacher.facts.lane * LANE_WIDTH_M
        sideways = ego.speed**2 * math.tan(ego.steering) / self._vehicle.wheelbase
        motion = np.array([ego.speed, 0.0]), np.array([ego.acceleration, sideways])
        road = Road.along(self._route, state.pose)
        status = status_vector(road.command(shift_m) if shift_m else self._route.command(state.pose), *motion)
        now, earlier = (np.ascontiguousarray(each[:, :-WIDTH]) for each in (strip, past))
        candidates = self._planner.inference(now, status, earlier, target_point=road.target_point(shift_m))
        return imitation_speeds(candidates) or None


def sweeps(scanner: lidar.Lidar, earlier: State, state: State) -> tuple[Array, Array]:
    """The thinned clouds of a moment and of one before it, both in the ego frame of the later."""
    cloud, past = (thin(scanner.scan(each) + np.array(lidar.POSITION, np.float32)) for each in (state, earlier))
    origin = to_local(state.pose, earlier.pose)
    return cloud, np.column_stack([to_world(origin, past[:, :2].astype(float)), past[:, 2]])


def _measures(facts: Facts) -> dict[str, float]:
    """The mirror image of a scene has the same, with left and right swapped in the names."""

    def near(metres: float) -> float:
        return metres if metres < _FAR_M else math.nan

    measures = {"to_junction": min(facts.to_gate, _FAR_M), "in_junction": facts.in_junction}
    measures |= {"speed_limit": facts.speed_limit, "junction_near": facts.at_junction}
    for side, name in ((1, "left"), (-1, "right")):
        measures |= {f"in_{name}_lane": facts.lane == side, f"passes_{name}": facts.passing_side == side}
    measures |= {f"light_{light.name.lower()}": facts.light == light for light in Light}
    for lane, name in ((-1, "right"), (0, "route"), (1, "left")):
        exists, leader = lane in facts.lanes, facts.leader(lane)
        gap = min(leader.ahead, _FAR_M) if leader else _FAR_M
        measures |= {f"{name}_free": exists and facts.is_free(lane), f"{name}_gap": gap if exists else math.nan}
        measures |= {f"{name}_exists": exists} if lane else {}
    leader, works, ambulance = facts.leader(facts.lane), facts.first(Kind.WORKS, 0), facts.first(Kind.AMBULANCE, 0)
    measures["leader_nearness"] = 1 / (max(leader.ahead, 0) + 5) if leader else 0.0
    measures["leader_speed"] = leader.speed if leader and leader.ahead < 40 else math.nan
    for name, metres in (
        ("works", works.ahead if works else math.inf),
        ("ambulance", ambulance.behind if ambulance else math.inf),
    ):
        measures |= {name: metres < _FAR_M, f"to_{name}": near(metres)}
    return {name: float(value) for name, value in measures.items()}
