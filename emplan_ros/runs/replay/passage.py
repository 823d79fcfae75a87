"""One checkpoint's pass over a bag."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from emplan_ros.core.errors import InputError
from emplan_ros.core.faults import FaultCounts
from emplan_ros.core.geometry import Array, interpolate, to_local
from emplan_ros.core.plan import PLAN_TIMES, Plan
from emplan_ros.core.progress import progress
from emplan_ros.logs.bags.ahead import read_ahead
from emplan_ros.logs.bags.driven import Future
from emplan_ros.logs.bags.recording import BY_DESIGN, Recording
from emplan_ros.planning.pilot import Health, Pilot, PlanJob
from emplan_ros.runs.replay.background import in_background
from emplan_ros.runs.replay.measures import MOMENT
from emplan_ros.runs.replay.outputs import plans_writer, table_writer

_SUCCESSIVE_S = 1.5  # plans further apart are not held against each other


@dataclass
class Passage:
    """`run` gives the node's plans, and leaves behind what is needed to judge them."""

    recording: Recording
    pilot: Pilot
    window_s: tuple[float, float]  # since the bag's start
    hindsight: bool  # whether commands come from the driven path

    unplanned: Counter[str] = field(default_factory=Counter)  # frames, by cause
    unscored: Counter[str] = field(default_factory=Counter)  # moments, by cause
    stops: FaultCounts = field(default_factory=FaultCounts)  # of the plans
    unplanned_s: set[int] = field(default_factory=set)  # the whole seconds in which a frame was lost
    interrupted: bool = False
    _records: bytearray = field(default_factory=bytearray)
    _previous: tuple[Plan, int] | None = None  # and the observer's count of resets then
    _read_s = 0.0

    @property
    def moments(self) -> Array:
        return np.frombuffer(self._records, MOMENT)

    def run(self, output: Path, suffix: str, on_moment: Callable[[Array, PlanJob, Plan], None] | None = None) -> None:
        """Write `plans` and `unplanned`, with a suffix to their names. Ctrl-C ends the pass, and loses nothing."""

        def skip(topic: str, stamp_ns: int, cause: str) -> None:
            if cause != "outside the view":
                unplanned.writerow([stamp_ns, topic, cause])
                self.unplanned[cause] += 1
            if cause not in BY_DESIGN:
                self.unplanned_s.add(int(self._read_s))

        with ExitStack() as files:
            columns = ("stamp_ns", "topic", "cause")
            unplanned = files.enter_context(table_writer(output / f"unplanned{suffix}.csv", columns))
            on_gpu = self.pilot.planner.device.type == "cuda"
            write = files.enter_context(in_background(partial(plans_writer, output / f"plans{suffix}"), on_gpu))
            self.recording.connect(self.pilot.observer).on_skip = skip
            try:
                for event in read_ahead(self._events()):
                    plan = self.pilot.decide(event)
                    arrival_ns = event.health.now_ns if isinstance(event, PlanJob) else event.now_ns
                    if plan:
                        future = self.recording.driven.future(plan.stamp_ns, arrival_ns)
                        write(plan, arrival_ns, future.poses)
                        self.stops.add(plan.faults)
                        if isinstance(event, PlanJob) and event.observation:
                            moment = self._record(event, plan, future)
                            if on_moment:
                                on_moment(moment, event, plan)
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

    def _events(self) -> Iterator[PlanJob | Health]:
        (start_s, end_s), cameras = self.window_s, self.recording.inputs.cameras
        total = sum(self.recording.bag.topics[topic].count for topic in self.recording.inputs.topics)
        bag_start_ns = self.recording.bag.span_ns[0]
        for topic, arrival_ns, message in progress(self.recording.messages(), "Replaying", total):
            self._read_s = (arrival_ns - bag_start_ns) * 1e-9
            if self._read_s > end_s:
                return
            if start_s and self._read_s < start_s and topic in cameras:
                continue
            if job := self.pilot.add(topic, message, arrival_ns):
                if self.hindsight:
                    command = self.recording.driven.command(job.frames.stamp_ns, arrival_ns, job.frames.ego.pose)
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
        moment = np.array(tuple(values[name] for name in MOMENT.names or ()), MOMENT)
        self._records += moment.tobytes()
        return moment

    def _jump_m(self, plan: Plan, resets: int) -> float:
        """The mean distance from the plan before, over the times to come that both cover."""
        previous, self._previous = self._previous, (plan, resets)
        age = (plan.stamp_ns - previous[0].stamp_ns) * 1e-9 if previous and previous[1] == resets else 0
        if not previous or not 0 < age <= _SUCCESSIVE_S:
            return np.nan
        shared = (PLAN_TIMES > 0) & (PLAN_TIMES + age <= PLAN_TIMES[-1])
        before = interpolate(PLAN_TIMES[shared] + age, PLAN_TIMES, previous[0].poses[:, :2])
        return float(np.hypot(*(plan.poses[shared, :2] - before).T).mean())
