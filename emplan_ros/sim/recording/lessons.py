"""DriveMLM's data engine: moments of the teacher's drives, each answered for every kind of request."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice, repeat

import numpy as np

from emplan_ros.behavior.lidar import thin
from emplan_ros.core.decision import PathState, later_speeds
from emplan_ros.core.observation import status_vector
from emplan_ros.core.percept import percept_status
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.dataset.lesson import Answer, Lesson
from emplan_ros.dataset.sample import Sample, Split
from emplan_ros.planning.route import LOOKAHEAD_M, Route
from emplan_ros.scoring.scene import DT
from emplan_ros.sensors.strip import StripBuilder
from emplan_ros.sim import lidar
from emplan_ros.sim.course import Course
from emplan_ros.sim.explanations import Cause, explain
from emplan_ros.sim.facts import Facts
from emplan_ros.sim.instructions import Intent, wordings
from emplan_ros.sim.recording.drivers import EXPERT_PLANS_EVERY, LONGEST_S
from emplan_ros.sim.recording.staging import before, other_lane, stage
from emplan_ros.sim.recording.variations import displace, interest
from emplan_ros.sim.render.renderer import Renderer
from emplan_ros.sim.rig import VIEW_HEIGHT, WIDTH, behavior_rig, rear_camera, sim_rig
from emplan_ros.sim.rollout import roll_out
from emplan_ros.sim.state import Kind, Light, State
from emplan_ros.sim.tactician import Tactician
from emplan_ros.sim.world import World

STRIP_SIZE = (len(behavior_rig().panels) * WIDTH, VIEW_HEIGHT)
FRAME_PERIOD_S = 0.5
_PERIOD = round(FRAME_PERIOD_S / DT)
_REQUESTS = {Intent.NONE: 0.4, Intent.OVERTAKE: 0.25, Intent.LEFT: 0.12, Intent.RIGHT: 0.12, Intent.SLOW: 0.06}
_REQUESTS[Intent.STOP] = 1 - sum(_REQUESTS.values())
_REQUEST_S = 8.0  # for which the passenger of a recorded drive wants one thing
_STAGED = {False: 0.15, True: 0.75}  # shares of the training samples, on roads with one lane and with more
_DISPLACED, _ORDINARY = 0.6, 0.12
_SILENT = 0.4  # of the answers to no request have no instruction at all
_FAR_M = 50.0


class LessonRecorder:
    def __init__(self, course: Course, with_lidar: bool = False, vehicle: Vehicle = Vehicle()) -> None:
        self._course, self._vehicle, self._teacher = course, vehicle, Tactician(course, vehicle)
        self._random, self._route = np.random.default_rng([course.seed, 5]), Route(course.line)
        cameras = (*sim_rig().cameras, rear_camera())
        self._renderer, self._strip = Renderer(course.town, cameras), StripBuilder(behavior_rig(), STRIP_SIZE, cameras)
        self._lidar = lidar.Lidar(course.town) if with_lidar else None

    def record(self, split: Split, count: int) -> Iterator[Sample]:
        """Training moments are displaced and staged, each in a look of its own. Others are as they were driven."""
        course, states = self._course, self._drive()
        steps = np.arange(_PERIOD, len(states) - 10)
        shares = np.cumsum([self._weight(states[step], states[step + 10], split) for step in steps])
        if split == "train":
            drawn = (states[steps[np.searchsorted(shares, shares[-1] * self._random.random())]] for _ in repeat(0))
            varied = sorted(islice(filter(self._is_kept, map(self._vary, drawn)), count), key=lambda each: each.place)
            pairs = [(before(state, FRAME_PERIOD_S, self._vehicle, self._random), state) for state in varied]
            looks = self._random.integers(10**9, size=count).tolist()
        else:
            even = np.unique(steps[np.searchsorted(shares, (np.arange(count) + 0.5) / count * shares[-1])])
            pairs, looks = [(states[step - _PERIOD], states[step]) for step in even], [course.seed] * len(even)
        for number, (frames, look) in enumerate(zip(pairs, looks, strict=True)):
            yield self._sample(f"{course.name}-{number:03d}", split, frames, look)

    def _vary(self, state: State) -> State:
        if self._random.random() < _DISPLACED:
            state = displace(state, self._course, self._vehicle, self._random)
        if self._random.random() < _STAGED[bool(other_lane(self._course, state.place))]:
            state = stage(state, self._course, self._vehicle, self._random)
        return state

    def _is_kept(self, state: State) -> bool:
        """Every moment at which a lane matters, and some of the others."""
        advice = self._teacher.advise(state, Intent.HURRY)
        matters = advice.path != PathState.FOLLOW or advice.cause in (Cause.BLOCKED_LANE, Cause.EMERGENCY)
        return matters or self._random.random() < _ORDINARY * (1 + (len(self._teacher.facts.lanes) > 1))

    def _drive(self) -> list[State]:
        """With a passenger who keeps asking for something else."""
        requests = self._random.choice(list(_REQUESTS), int(LONGEST_S / _REQUEST_S) + 1, p=list(_REQUESTS.values()))
        states = []
        with World(self._course, self._vehicle, extra_scenarios=True) as world:
            for state in roll_out(
                world,
                lambda state: self._teacher.advise(state, Intent(requests[int(state.time / _REQUEST_S)])).plan,
                EXPERT_PLANS_EVERY,
            ):
                states.append(state)
                if state.place > self._course.length - LOOKAHEAD_M - 10 or state.time >= LONGEST_S:
                    break
        return states

    def _weight(self, state: State, later: State, split: Split) -> float:
        """More of the moments that allow a choice of lane, and most of those that call for one."""
        choice = bool(other_lane(self._course, state.place)) and self._route.room(state.pose) > 30
        weight = (1 + choice) * (1 if state.ego.speed > 0.3 or later.ego.speed > 0.3 else 0.3)
        weight *= 1 + 4 * (choice and self._teacher.advise(state).path != PathState.FOLLOW)
        return weight * (math.sqrt(interest(state, later, self._course)) if split == "train" else 1)

    def _sample(self, token: str, split: Split, frames: Sequence[State], look: int) -> Sample:
        state, teacher, route = frames[-1], self._teacher, self._route
        answers, changes, speed = [], {}, state.ego.speed
        for intent in Intent:
            path, pace, cause, granted, plan = teacher.advise(state, intent)
            silent = intent == Intent.NONE and self._random.random() < _SILENT
            instruction = "" if silent else str(self._random.choice(wordings(intent, split)))
            sentence = explain(cause, path, pace, None if granted else intent)
            answers.append(Answer(intent.name, instruction, path, pace, cause.name, granted, sentence))
            changes[f"speed_change_{intent.name.lower()}"] = float(later_speeds(plan)) - speed
        route.locate(state.pose)  # samples can lie further apart than one look along the route reaches
        command = route.command(state.pose)
        status = percept_status(speed, command, route.offset(state.pose), route.room(state.pose))
        *past, strip = (np.asarray(self._strip(self._renderer.render(frame, look))) for frame in frames)
        cloud = thin(self._lidar.scan(state) + lidar.POSITION) if self._lidar else None
        lesson = Lesson(tuple(status.tolist()), _measures(teacher.facts) | changes, tuple(answers), tuple(past), cloud)
        motion = status_vector(command, np.array([speed, 0]), np.zeros(2))
        return Sample(token, f"{self._course.town.name}/{self._course.name}", split, strip, motion, lesson=lesson)


def _measures(facts: Facts) -> dict[str, float]:
    def near(metres: float) -> float:
        return metres if metres < _FAR_M else math.nan

    measures = {"to_junction": min(facts.to_gate, _FAR_M), "in_junction": facts.in_junction, "lane": facts.lane}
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
