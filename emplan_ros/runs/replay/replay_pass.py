"""One checkpoint's pass over a bag."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np

from emplan_ros.core.errors import InputError
from emplan_ros.core.faults import FaultCounts
from emplan_ros.core.geometry import Array, interpolate, to_local
from emplan_ros.core.plan import PLAN_TIMES, Plan
from emplan_ros.core.progress import progress
from emplan_ros.core.stamps import SECOND
from emplan_ros.core.tables import table_writer
from emplan_ros.logs.bags.ahead import read_ahead
from emplan_ros.logs.bags.driven import JUMPED, Future
from emplan_ros.logs.bags.recording import BY_DESIGN, Recording
from emplan_ros.planning.pilot import Health, Pilot, PlanJob
from emplan_ros.planning.planner import Planner
from emplan_ros.reports.moment import Rows, ShownMoment
from emplan_ros.runs.replay.background import in_background
from emplan_ros.runs.replay.measures import MOMENT, planned_share
from emplan_ros.runs.replay.outputs import plans_writer
from emplan_ros.runs.replay.settings import ReplaySettings
from emplan_ros.runs.replay.turn import TurnCheck
from emplan_ros.sensors.video import is_video

Watch: TypeAlias = Callable[[Array, PlanJob, Plan], ShownMoment]
_LEAD_IN_S = 10.0  # before --start, for a video's key frame and for the tracking of obstacles
_SUCCESSIVE_S = 1.5  # plans further apart are not held against each other


class ReplayPass:
    """`run` gives the node's plans, and leaves behind what is needed to judge them."""

    def __init__(
        self,
        recording: Recording,
        planner: Planner,
        settings: ReplaySettings,
        lidar: str | None = None,
        turn: TurnCheck | None = None,
        with_progress: bool = True,
    ) -> None:
        self.recording, self.lidar, self.turn = recording, lidar, turn
        self.pilot = Pilot(
            planner,
            recording.inputs.cameras,
            settings.calibration,
            settings.max_rate,
            settings.control,
            settings.lane_width,
            raise_errors=True,
        )
        self.pilot.navigator.speed_limit = settings.speed_limit
        if lidar:
            self.pilot.require_lidar(lidar)
        self.overruled = 0  # plans whose first choice the obstacle check vetoed
        self.on_gpu = planner.device.type == "cuda"
        self.hindsight = settings.hindsight and not recording.inputs.guidance  # whether commands come from the drive
        self.unplanned: Counter[str] = Counter()  # frames, by cause
        self.unscored: Counter[str] = Counter()  # moments, by cause
        self.stops = FaultCounts()  # of the plans
        self.unplanned_s: set[int] = set()  # the whole seconds in which a frame was lost
        self.stopped_s: set[int] = set()  # and those with a stop
        self.interrupted = False
        self._settings, self._with_progress = settings, with_progress
        self._records = bytearray()
        self._previous: tuple[Plan, int] | None = None  # and the observer's count of resets then
        self._read_s = 0.0

    @property
    def moments(self) -> Array:
        return np.frombuffer(self._records, MOMENT)

    @property
    def judged_share(self) -> float:
        """Of the time that was asked for, the share with plans that could be scored. Reversing is excused."""
        (start_s, end_s), seconds = self._settings.window_s, self.moments["second"]
        first_ns, last_ns = self.recording.bag.span_ns
        end_s = seconds[-1] if self.interrupted else min(end_s, (last_ns - first_ns) * 1e-9)
        scored = int(self.moments["scored"].sum())
        share = planned_share(seconds, (start_s, end_s), self._settings.max_rate)
        return round(share * (1 - self.unscored[JUMPED] / max(scored + self.unscored[JUMPED], 1)), 3)

    def run(self, output: Path, suffix: str, watch: Watch | None = None) -> None:
        """Write `plans` and `unplanned`, with a suffix to their names. Ctrl-C ends the pass, and loses nothing."""

        def skip(topic: str, stamp_ns: int, cause: str) -> None:
            if cause != "outside the view" and self._read_s >= self._settings.window_s[0]:
                add_unplanned([(stamp_ns, topic, cause)])
                self.unplanned[cause] += 1
                self.unplanned_s.update([] if cause in BY_DESIGN else [int(self._read_s)])

        with (
            table_writer(output / f"unplanned{suffix}.csv", ("stamp_ns", "topic", "cause")) as add_unplanned,
            in_background(partial(plans_writer, output / f"plans{suffix}"), self.on_gpu) as write,
        ):
            self.recording.connect(self.pilot.observer).on_skip = skip
            try:
                for event in read_ahead(self._events()):
                    if plan := self.pilot.decide(event):
                        write(*self._take(event, plan, watch))
                    elif isinstance(event, PlanJob) and event.observation:  # else the observer has told of its frames
                        for topic, stamp_ns in event.frames.stamps_ns.items():
                            skip(topic, stamp_ns, str(event.faults[0].code) if event.faults else "reset")
                self.pilot.observer.drop_waiting("the bag ended")
            except KeyboardInterrupt:
                if not self._records:
                    raise
                self.interrupted = True
            if not self._records:
                causes = "; ".join(f"{count} frames: {cause}" for cause, count in self.unplanned.most_common(2))
                cause = causes or "no frame lies within --start and --duration"
                raise InputError(f"{self.recording.bag.path}: nothing could be planned ({cause}).")

    def _take(self, event: PlanJob | Health, plan: Plan, watch: Watch | None) -> tuple[Plan, int, Array, bytes, Rows]:
        """Returns what `plans_writer` takes."""
        arrival_ns = event.health.now_ns if isinstance(event, PlanJob) else event.now_ns
        future, shown = self.recording.driven.future(plan.stamp_ns, arrival_ns), None
        if plan.faults:
            self.stops.add(plan.faults)
            self.stopped_s.add((arrival_ns - self.recording.bag.span_ns[0]) // SECOND)
        if isinstance(event, PlanJob) and event.observation:
            self.overruled += bool(event.obstacles and event.obstacles.overruled)
            if self.turn:
                self.turn.add(event.observation, event.frames, moving=not future.waiting)
            moment = self._record(event, plan, future)
            shown = watch(moment, event, plan) if watch else None
            self._records += moment.tobytes()  # last, so that after Ctrl-C every moment has been watched
        return plan, arrival_ns, future.poses, shown.jpeg if shown else b"", shown.obstacles if shown else []

    def _events(self) -> Iterator[PlanJob | Health]:
        (start_s, end_s), recording = self._settings.window_s, self.recording
        bag_start_ns, lidars = recording.bag.span_ns[0], [self.lidar] if self.lidar else []
        messages = recording.messages(*lidars)
        if self._with_progress:
            counted = {*recording.inputs.topics, *lidars} - {*recording.inputs.camera_infos}
            total = sum(recording.bag.topics[topic].count for topic in counted)
            messages = iter(progress(messages, "Replaying", total))
        for topic, arrival_ns, message in messages:
            self._read_s = (arrival_ns - bag_start_ns) * 1e-9
            if self._read_s > end_s:
                return
            early = start_s and self._read_s < start_s
            if early and topic in recording.inputs.cameras and not is_video(message):
                continue
            if early and topic in (*recording.inputs.cameras, *lidars) and self._read_s < start_s - _LEAD_IN_S:
                continue
            job = self.pilot.add(topic, message, arrival_ns)
            if early:
                continue
            if job:
                if self.hindsight:
                    command = recording.driven.command(job.frames.stamp_ns, arrival_ns, job.frames.ego.pose)
                    job.guidance = job.guidance._replace(command=command)
                yield job
            elif (health := self.pilot.health(arrival_ns)).faults:
                yield health

    def _record(self, job: PlanJob, plan: Plan, future: Future) -> Array:
        ego, arrival_ns = job.frames.ego, job.health.now_ns
        self.unscored.update([future.flaw] if future.flaw else [])
        values = {
            "stamp_ns": plan.stamp_ns,
            "second": (arrival_ns - self.recording.bag.span_ns[0]) * 1e-9,
            "pose": ego.pose,
            "velocity": ego.velocity,
            "acceleration": ego.acceleration,
            "plan": to_local(ego.pose, plan.poses),
            "driven": to_local(ego.pose, future.poses),
            "scored": not future.flaw,
            "parked": future.parked,
            "stop": bool(plan.stop),
            "jump_m": self._jump_m(plan, job.frames.resets),
            "planning_ms": job.seconds * 1e3,
            "delay_ms": (arrival_ns - plan.stamp_ns) * 1e-6,
        }
        return np.array(tuple(values[name] for name in MOMENT.names or ()), MOMENT)

    def _jump_m(self, plan: Plan, resets: int) -> float:
        """The mean distance from the plan before, over the times to come that both cover."""
        previous, self._previous = self._previous, (plan, resets)
        age = (plan.stamp_ns - previous[0].stamp_ns) * 1e-9 if previous and previous[1] == resets else 0
        if not previous or not 0 < age <= _SUCCESSIVE_S:
            return np.nan
        shared = (PLAN_TIMES > 0) & (PLAN_TIMES + age <= PLAN_TIMES[-1])
        before = interpolate(PLAN_TIMES[shared] + age, PLAN_TIMES, previous[0].poses[:, :2])
        return float(np.hypot(*(plan.poses[shared, :2] - before).T).mean())
