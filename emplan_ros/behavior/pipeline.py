"""Messages in, decisions out: all that the behavior node decides, without ROS."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from emplan_ros.behavior.cloud import thin
from emplan_ros.behavior.measurements import route_lane_is_taken
from emplan_ros.behavior.prompt import check_instruction
from emplan_ros.core.decision import BORROWS, HELD_BACK, LANE_WIDTH_M, Decision
from emplan_ros.core.explanation import Explanation
from emplan_ros.core.faults import Code, Fault, FaultError
from emplan_ros.core.geometry import Array, to_local, to_world
from emplan_ros.core.percept import ROUTE_STATIONS_M, Percept, percept_status
from emplan_ros.core.stamps import SECOND, stamp_ns
from emplan_ros.core.verdict import Verdict
from emplan_ros.planning.decisions.buffer import MAX_AGE_S
from emplan_ros.planning.inputs import PlanningInputs
from emplan_ros.planning.navigator import Bearing
from emplan_ros.sensors.calibration import Calibration
from emplan_ros.sensors.observer import FrameSet, Observer
from emplan_ros.sensors.scanner import Scan, Scanner

if TYPE_CHECKING:
    from emplan_ros.behavior.advisor import Advisor

VIEW_NEEDED = 0.75  # of each view. To the model, a lane that no camera sees would look empty.
PERIOD_TOLERANCE = 0.5  # the gap between two frames tells the model how fast the others move
VERDICT_AGE_S = 0.6  # an older one no longer tells what the planner would do


@dataclass
class Snapshot:
    """A set of frames. It is decoded once, when a decision first needs it."""

    frames: FrameSet
    bearing: Bearing
    observer: Observer
    scan: Scan | None
    road_z: float

    @cached_property
    def strip(self) -> Array:
        return np.asarray(self.observer.observe(self.frames, self.bearing.command).strip)

    @cached_property
    def cloud(self) -> Array | None:
        return thin(self.scan.points(self.road_z)).astype(np.float32) if self.scan else None


@dataclass
class DecisionJob:
    """All that one decision is made from. `BehaviorPipeline.run` fills in the second half."""

    snapshots: tuple[Snapshot, ...]  # oldest first
    now_ns: int  # when the last set became complete
    route: Array | None = None  # as in a `Percept`
    verdict: Verdict | None = None  # on the planner's last plan, if that is fresh
    lane: int = 0  # that the planner has taken the car to, or is bringing it back from

    instruction: str = ""
    decision: Decision | None = None
    fault: Fault | None = None
    seconds: float = 0.0  # of decoding and inference

    def lateness(self, now_ns: int) -> Fault | None:
        text = f"a decision takes over {MAX_AGE_S} s, too long to be used; use a faster device"
        return Fault(Code.SLOW, "inference", text) if now_ns - self.now_ns > MAX_AGE_S * SECOND else None


class BehaviorPipeline(PlanningInputs[DecisionJob]):
    """On one thread, call `step` with each message. A node has `run` and `explaining` on a thread of their own.

    Every `now_ns` is on one clock, which need not be that of the stamps.
    """

    def __init__(
        self,
        advisor: "Advisor",
        cameras: Sequence[str],
        calibration: Calibration | None = None,
        raise_errors: bool = False,
    ) -> None:
        self.advisor, self._rig, config = advisor, advisor.checkpoint.rig, advisor.checkpoint.config
        self._period_s = config.frame_period_s
        observer = Observer(self._rig, config.strip_size, cameras, calibration, max_rate_hz=1 / self._period_s)
        super().__init__(observer, raise_errors)
        self.scanner = Scanner(self.observer) if config.needs_lidar else None
        self.instruction = ""
        self._history = deque[Snapshot](maxlen=config.frames)
        self._verdict: tuple[int, Verdict] | None = None  # the newest, with its plan's stamp
        self._lane = 0
        self._decided: tuple[Decision, bool] | None = None  # the last, and whether the advisor was overruled
        self._no_job: Fault | None = _waiting("waiting for a complete set of frames")  # why the last set gave none
        self._no_decision: Fault | None = _waiting("making the first decision")  # why the last job gave none

    def instruct(self, text: str) -> None:
        """It holds until the next; an empty one withdraws it. One that raises `InputError` changes nothing."""
        self.instruction = check_instruction(text)

    def on_verdict(self, stamp_ns: int, verdict: Verdict) -> None:
        """The planner's verdict with the plan of this stamp, which also tells what the planner alone would do."""
        self._verdict = stamp_ns, verdict
        if verdict.lane or not verdict.changing_lane:
            self._lane = verdict.lane

    def step(self, topic: str, message: Any, now_ns: int) -> Decision | None:
        job = self.add(topic, message, now_ns)
        return self.finish(self.run(job), now_ns) if job else None

    def run(self, job: DecisionJob) -> DecisionJob:
        """Decode and infer. Whatever goes wrong there must end in a fault, not in a dead thread."""
        start, job.instruction = time.perf_counter(), self.instruction
        try:
            percept, self._decided = self._percept(job), None
            advised = self.advisor.decide(percept, job.instruction)
            job.decision = replace(advised, path=BORROWS[job.lane]) if self._is_barred(job, percept) else advised
            self._decided = job.decision, job.decision != advised
        except Exception as error:
            job.fault = self.fault_of("inference", error)
        job.seconds = time.perf_counter() - start
        return job

    def finish(self, job: DecisionJob, now_ns: int) -> Decision | None:
        """The job's decision, unless the input has since failed, jumped or grown old."""
        self._no_decision = job.fault = job.fault or job.lateness(now_ns)
        sound = job.snapshots[-1].frames.resets == self.observer.resets and not self.input_faults(now_ns)
        return job.decision if sound and not job.fault else None

    def faults(self, now_ns: int, running: DecisionJob | None = None) -> list[Fault]:
        """Why no decisions are coming; nothing while they are. `running` is the job that another thread works on."""
        causes = self._no_job, running.lateness(now_ns) if running else None, self._no_decision
        return self.input_faults(now_ns) or list(filter(None, causes))[:1]

    def explaining(self) -> Iterator[Explanation]:
        """Why the last decision was made, a token longer each time. `run` may be called in between."""
        if self._decided is None:
            raise FaultError(_waiting("There is no decision to explain yet."))
        decision, overruled = self._decided
        return (Explanation(decision, text) for text in ([HELD_BACK] if overruled else self.advisor.explaining()))

    def explain(self) -> Explanation:
        *_, whole = self.explaining()
        return whole

    def _job(self, frames: FrameSet, now_ns: int) -> DecisionJob | None:
        history, self._no_job = self._history, None
        gap_s = (frames.stamp_ns - history[-1].frames.stamp_ns) / SECOND if history else self._period_s
        if broken := abs(gap_s / self._period_s - 1) > PERIOD_TOLERANCE:
            history.clear()
        scan = self.scanner.scan(frames) if self.scanner else None
        if isinstance(scan, Fault):
            history.clear()
            self._no_job = scan
            return None
        history.append(Snapshot(frames, self.navigator.bearing(frames.ego), self.observer, scan, self._rig.road_z))
        if len(history) != history.maxlen:
            text = f"collecting {history.maxlen} sets of frames {self._period_s} s apart"
            self._no_job = _waiting(f"{text}; the last two were {gap_s:.2f} s apart" if broken else text)
        elif not self.input_faults(now_ns):
            fresh = self._verdict and abs(frames.stamp_ns - self._verdict[0]) <= VERDICT_AGE_S * SECOND
            verdict = self._verdict[1] if self._verdict and fresh else None
            route = self.navigator.route_at(frames.ego, ROUTE_STATIONS_M)
            return DecisionJob(tuple(history), now_ns, route, verdict, self._lane if verdict else 0)
        return None

    def _is_barred(self, job: DecisionJob, percept: Percept) -> bool:
        """Whether the car has left the route's lane, and the LiDAR shows a vehicle beside it there."""
        is_out = job.lane in BORROWS and round(percept.offset_m / LANE_WIDTH_M) == job.lane
        return is_out and self.advisor.checkpoint.config.lane_ranges and route_lane_is_taken(percept)

    def _on_jump(self, now_ns: int) -> None:
        self._history.clear()
        self._no_job, self._verdict = _waiting(self.observer.reset_reason), None

    def _percept(self, job: DecisionJob) -> Percept:
        last = job.snapshots[-1]
        status = percept_status(float(last.frames.ego.velocity[0]), *last.bearing)
        percept = Percept(
            last.frames.stamp_ns, [each.strip for each in job.snapshots], status, last.cloud, route=job.route
        )
        if job.verdict and job.verdict.imitation_speeds:
            speeds = np.array(job.verdict.imitation_speeds)
            percept = replace(percept, imitation_speeds=speeds, planner_goes=job.verdict.would_go)
        earlier = job.snapshots[-2:][0]
        if not (last.scan and earlier.scan) or earlier.cloud is None:
            return percept
        origin = to_local(last.frames.ego.pose, earlier.frames.ego.pose)
        cloud = np.column_stack([to_world(origin, earlier.cloud[:, :2]), earlier.cloud[:, 2]])
        age_s, earlier_age_s = (
            (percept.stamp_ns - stamp_ns(scan.message)) / SECOND for scan in (last.scan, earlier.scan)
        )
        return replace(percept, earlier_cloud=cloud, cloud_ages_s=(age_s, earlier_age_s))

    def input_faults(self, now_ns: int) -> list[Fault]:
        faults, coverage = super().input_faults(now_ns), self.observer.coverage
        for camera, share in zip(self._rig.cameras, coverage.panels if coverage else (), strict=False):
            if share < VIEW_NEEDED:
                text = f"they see {share:.0%} of the model's {camera.name} view; add one that looks that way"
                faults.append(Fault(Code.CALIBRATION, "cameras", text))
        return faults


def _waiting(text: str) -> Fault:
    return Fault(Code.WAITING, "", text)
