"""One refereed drive along one route, whoever is at the wheel."""

import math
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import msgspec
import numpy as np
import shapely

from emplan_ros.control.follower import Control
from emplan_ros.core.camera import Camera
from emplan_ros.core.faults import FaultCounts
from emplan_ros.core.files import atomic_path
from emplan_ros.core.geometry import Array
from emplan_ros.core.plan import Plan
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.core.verdict import Outcome
from emplan_ros.messages.car import POINTS, CarMessages
from emplan_ros.messages.factory import Message
from emplan_ros.reports.drive_charts import DriveTrace
from emplan_ros.reports.video import video_writer
from emplan_ros.runs.drive.cases import Case, Judge
from emplan_ros.runs.drive.film import compose
from emplan_ros.scoring.scene import DT
from emplan_ros.sim.course import Course
from emplan_ros.sim.instructions import Intent
from emplan_ros.sim.lidar import PERIOD_STEPS, Lidar, mount_on
from emplan_ros.sim.render.chase import ChaseView
from emplan_ros.sim.render.grading import LOOKS
from emplan_ros.sim.render.renderer import Renderer, scenery
from emplan_ros.sim.score import BLOCKED_S, Referee, RouteScore
from emplan_ros.sim.world import World

START_NS = 10**9  # to ROS, a time of zero means that there is none yet
ALERT_S = 3.0
# A long wait is shown at ten times its speed.
WAIT_SHOWN_STEPS, TIME_LAPSE = 50, 10


@dataclass(frozen=True)
class EpisodeResult:
    name: str
    length_m: float
    score: RouteScore
    pictures: list[bytes]  # a JPEG for each infraction
    stops: dict[str, int]  # steps driven under a safe stop, by the code of its first fault
    video: str | None  # its file name
    vetoes: dict[str, int] = field(default_factory=dict)  # steps driven under one, by reason
    cases: list[Case] = field(default_factory=list)
    faults: list[dict[str, Any]] = field(default_factory=list)  # of those stops, with their sources
    trace: DriveTrace | None = None
    backends: dict[str, str] = field(default_factory=dict)  # what the policy ran on
    expert: RouteScore | None = None  # on the same route, where a policy drove

    def save(self, path: Path) -> None:
        with atomic_path(path) as partial:
            partial.write_bytes(msgspec.json.encode(self))


class Episode(ExitStack):
    """A context manager. Call `step` until `referee.ending`. The video exists once the block has succeeded."""

    def __init__(
        self,
        course: Course,
        cameras: tuple[Camera, ...],
        video: Path | None = None,
        blocked_s: float = BLOCKED_S,
        look: str = "day",
        extra_scenarios: bool = False,
        intent: Intent = Intent.NONE,
        vehicle: Vehicle = Vehicle(),
    ) -> None:
        super().__init__()
        self.course, self.vehicle, self.cameras, self._grade = course, vehicle, cameras, LOOKS[look]
        self.referee = Referee(course.town, course.line, self.vehicle, scenery(course.town).obstacles, blocked_s)
        overtaking = intent == Intent.OVERTAKE
        self.judge = Judge(course, self.vehicle, overtaking) if extra_scenarios or overtaking else None
        self.backends: dict[str, str] = {}  # the driver's
        self.caption: list[str] = []  # lines to show in the picture
        self._renderer, self.video = Renderer(course.town, cameras), video
        self._images: list[Array] = []
        self._pictures: list[bytes] = []
        self._stops = FaultCounts()
        self._vetoes: Counter[str] = Counter()
        self._states: list[tuple[float, float, float, float, bool]] = []
        self._alert = "", -math.inf
        self._frames = self._steps_at_rest = 0
        self.world = self.enter_context(World(course, self.vehicle, extra_scenarios))
        self._write = self.enter_context(video_writer(video)) if video else None

    @property
    def stamp_ns(self) -> int:
        return START_NS + round(self.world.state.time / DT) * round(DT * 1e9)

    def images(self) -> list[Array]:
        if not self._images:
            images = self._renderer.render(self.world.state, self.course.seed)
            self._images = list(map(self._grade, images)) if self._grade else images
        return self._images

    def readings(self, messages: CarMessages) -> list[tuple[str, Message]]:
        state = self.world.state
        readings = messages.readings(self.stamp_ns, *self.world.odometry, self.images())
        if messages.lidar and round(state.time / DT) % PERIOD_STEPS == 0:
            readings.append((POINTS, messages.cloud(self.stamp_ns, self._lidar.scan(state))))
        return readings

    def step(self, control: Control, plan: Plan | None) -> None:
        """Drive for a tenth of a second. `plan` is only for the record."""
        ego = self.world.state.ego
        self._steps_at_rest = self._steps_at_rest + 1 if ego.speed < 0.1 else 0
        self._stops.add(plan.faults if plan else ())
        if plan and plan.verdict and plan.verdict.outcome == Outcome.VETOED:
            self._vetoes[plan.verdict.reason] += 1
        if self._write and (self._steps_at_rest < WAIT_SHOWN_STEPS or self._steps_at_rest % TIME_LAPSE == 0):
            self._write(self.picture(plan), self._frames * DT)
            self._frames += 1
        state = self.world.step(control.acceleration, (control.steering_angle - ego.steering) / DT)
        self._images = []
        x, y = state.pose[:2].round(2).tolist()
        self._states.append((round(state.time, 1), x, y, round(float(state.ego.speed), 2), bool(plan and plan.faults)))
        contacts = self.world.contacts()
        if self.judge:
            self.judge.watch(state, crashed=len(contacts) > 0)
        for infraction in self.referee.watch(state, contacts):
            self._alert = infraction.kind, state.time + ALERT_S
            self._pictures.append(cv2.imencode(".jpg", self.picture(plan)[..., ::-1])[1].tobytes())

    def outcome(self) -> EpisodeResult:
        video = self.video.name if self.video and self._frames else None
        course, score = self.course, self.referee.score()
        stops, vetoes, cases = dict(self._stops.by_code), dict(self._vetoes), self.judge.cases() if self.judge else []
        return EpisodeResult(
            course.name,
            float(course.length),
            score,
            self._pictures,
            stops,
            video,
            vetoes,
            cases,
            self._stops.rows,
            self._trace(),
            self.backends,
        )

    def _trace(self) -> DriveTrace | None:
        line = self.course.line[:, :2]
        centre, reach = (line.min(0) + line.max(0)) / 2, 0.6 * np.ptp(line, axis=0).max() + 30
        lanes = (lane.centre for lane in self.course.town.lanes.values() if lane.kind == "driving")
        roads = [
            _sparse(lane) for lane in lanes if (np.maximum(lane.min(0) - centre, centre - lane.max(0)) < reach).all()
        ]
        return DriveTrace(self._states, _sparse(line), roads) if self._states else None

    @cached_property
    def _lidar(self) -> Lidar:
        return Lidar(self.course.town, mount_on(self.vehicle))

    @cached_property
    def _chase(self) -> ChaseView:
        return ChaseView(self.course.town, self.vehicle)

    def picture(self, plan: Plan | None) -> Array:
        state = self.world.state
        figures = [f"{3.6 * state.ego.speed:.0f} km/h", f"{self.referee.score().route_completion:.0f}% of the route"]
        figures += [plan.command.name.lower()] if plan else []
        if self._steps_at_rest >= WAIT_SHOWN_STEPS:
            figures.append(f"waiting, {TIME_LAPSE}x")
        alert = self._alert[0] if state.time < self._alert[1] else f"stop: {plan.stop}" if plan and plan.stop else ""
        drawable = plan.poses if plan and np.isfinite(plan.poses).all() else None
        chase = self._chase.render(state, self.course.seed, drawable)
        return compose(chase, self.images(), "   ".join(figures), alert, self.caption)


def _sparse(line: Array) -> list[tuple[float, float]]:
    return [(round(x, 1), round(y, 1)) for x, y in shapely.LineString(line).simplify(0.3).coords]
