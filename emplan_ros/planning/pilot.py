"""Messages in, guarded plans out: all that the planner node decides, without ROS."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from emplan_ros.core.decision import LANE_WIDTH_M
from emplan_ros.core.errors import failure
from emplan_ros.core.observation import EgoState, Observation
from emplan_ros.core.plan import Plan
from emplan_ros.core.stamps import SECOND
from emplan_ros.planning.decisions.arbiter import DecisionArbiter
from emplan_ros.planning.decisions.buffer import DecisionBuffer, RecentDecisions
from emplan_ros.planning.navigator import Guidance, Navigator
from emplan_ros.planning.planner import Planner
from emplan_ros.planning.road import Road
from emplan_ros.planning.safety.guard import Guard
from emplan_ros.sensors.calibration import Calibration
from emplan_ros.sensors.observer import FrameSet, Observer

STOP_PERIOD_NS = SECOND // 10
MAX_LATENCY_NS = SECOND
TIMING_FAULTS = ("stale", "clock", "late", "unsynchronised")


@dataclass(frozen=True)
class Health:
    """The inputs at one moment."""

    now_ns: int
    resets: int
    faults: tuple[str, ...]
    # Given a fault: this moment on the stamps' clock, and the newest usable odometry's stamp and state.
    stop_from: tuple[int, int, EgoState] | None


@dataclass
class Job:
    """A complete set of frames on its way to a plan. `Pilot.run` fills in the second half."""

    frames: FrameSet
    guidance: Guidance
    health: Health  # when the set became complete
    heard: RecentDecisions | None = None  # once any decision has come
    road: Road | None = None  # only then

    observation: Observation | None = None
    plan: Plan | None = None  # before the guard has seen it
    error: str = ""
    seconds: float = 0.0  # of decoding and inference


class Pilot:
    """On one thread, call `step` with each message.

    Its first half, `add` and `health`, may run ahead of its second, `decide`. A node also has `run` on a thread of
    its own. Every `now_ns` is on one clock, which need not be that of the stamps.
    """

    def __init__(
        self,
        planner: Planner,
        cameras: Sequence[str],
        calibration: Calibration | None = None,
        max_rate_hz: float | None = None,
        manual_resume: bool = False,
        lane_width_m: float = LANE_WIDTH_M,
    ) -> None:
        checkpoint, calibration = planner.checkpoint, calibration or Calibration()
        size, device = checkpoint.policy.config.strip_size, str(planner.device)
        self.planner = planner
        self.observer = Observer(checkpoint.rig, size, cameras, calibration, device, max_rate_hz)
        self.navigator = Navigator()
        self.guard = Guard(checkpoint.unsafe_threshold, calibration.vehicle, manual_resume)
        self._decisions, self._arbiter = DecisionBuffer(), DecisionArbiter(planner, lane_width_m)
        self._now_ns: int | None = None
        self._jump_ns: int | None = None  # when time or place jumped, if no set has come since
        self._stopped_ns: int | None = None  # when a stop was last given
        self._odometry = (0, 0)  # the newest usable stamp, and when it came
        self._sensed_resets, self._planned_resets, self._guarded_resets = 0, -1, 0  # the count at each stage

    def step(self, topic: str, message: Any, now_ns: int) -> Plan | None:
        """The plan or stop that a message leads to, if any."""
        return self.decide(self.add(topic, message, now_ns) or self.health(now_ns))

    def decide(self, event: Job | Health) -> Plan | None:
        return self.finish(self.run(event), event.health) if isinstance(event, Job) else self.watch(event)

    def add(self, topic: str, message: Any, now_ns: int) -> Job | None:
        """Take what the `Observer` or the `Navigator` takes, or a Decision."""
        if hasattr(message, "path"):
            self._decisions.add(message)
        elif not self.navigator.add(topic, message):
            return self._sense(topic, message, now_ns)
        return None

    def health(self, now_ns: int, running: Job | None = None, also: str = "") -> Health:
        """`running` is the job that another thread is working on. `also` is a fault that only the caller knows."""
        if self._now_ns is not None and now_ns < self._now_ns:
            self._jump_ns = now_ns
        self._now_ns, odometry = now_ns, self.observer.odometry
        faults = [also] * bool(also) + self._sensor_faults(now_ns)
        if odometry.motion.samples:
            faults += self.navigator.faults(odometry.motion.frame_id)
        if running and now_ns - running.health.now_ns > MAX_LATENCY_NS:
            faults.append("inference takes over a second, so its input is old; use a faster device or a smaller model")
        latest = self.observer.latest if faults else None
        stop_from = (latest[0] + max(now_ns - self._odometry[1], 0), *latest) if latest else None
        return Health(now_ns, self.observer.resets, tuple(faults), stop_from)

    def run(self, job: Job) -> Job:
        """Decode and infer. Whatever goes wrong there must end in a stop, not in a dead thread."""
        if job.frames.resets != self._planned_resets:
            self._planned_resets = job.frames.resets
            self.planner.reset()
            self._arbiter.reset()
        start = time.perf_counter()
        try:
            job.observation = self.observer.observe(job.frames, job.guidance.command)
            if job.heard:
                job.plan = self._arbiter.plan(job.observation, job.guidance, job.heard, job.road)
            else:
                job.plan = self.planner.plan(job.observation, job.guidance.speed_limit, job.guidance.goal_distance)
        except Exception as error:
            job.error = failure(error)
        job.seconds = time.perf_counter() - start
        return job

    def finish(self, job: Job, health: Health) -> Plan | None:
        """The job's plan, or a stop with the same stamp. Nothing during start-up, or for a job from before a jump."""
        self._tell_guard(health)
        if job.frames.resets != health.resets:
            return None
        job.error = job.error or "; ".join(health.faults)
        if job.error:
            self.guard.halt(job.error, health.now_ns)
        elif job.plan and self.guard.review(job.plan, health.now_ns):
            self._stopped_ns = None
            return job.plan
        return self._stop(health.now_ns, job.frames.stamp_ns, job.frames.stamp_ns, job.frames.ego)

    def watch(self, health: Health) -> Plan | None:
        """Call often. Gives a stop as soon as something is wrong, and then ten times a second."""
        self._tell_guard(health)
        due = self._stopped_ns is None or not 0 <= health.now_ns - self._stopped_ns < STOP_PERIOD_NS
        return self._stop(health.now_ns, *health.stop_from) if due and health.stop_from else None

    def _sensor_faults(self, now_ns: int) -> list[str]:
        """After a jump, the sensors have their usual time to be heard again, and no more however often it jumps."""
        observer = self.observer
        faults = observer.faults(now_ns)
        if self._jump_ns is not None:
            patience = max(monitor.timeout_ns for monitor in observer.monitors)
            if now_ns - self._jump_ns <= patience:
                faults = [fault for fault in faults if fault.kind not in TIMING_FAULTS]
            elif not faults and observer.resets > self._sensed_resets + 1:
                return [
                    f"{observer.odometry.monitor.topic}: {observer.reset_reason}, repeatedly; check the localisation"
                ]
        return [str(fault) for fault in faults]

    def _stop(self, now_ns: int, stamp_ns: int, known_ns: int, ego: EgoState) -> Plan | None:
        if not self.guard.cause:
            return None
        self._stopped_ns = now_ns
        return self.guard.stop(stamp_ns, known_ns, ego)

    def _tell_guard(self, health: Health) -> None:
        if health.resets != self._guarded_resets:
            self._guarded_resets = health.resets
            self.guard.reset()
        if health.faults:
            self.guard.halt("; ".join(health.faults), health.now_ns)

    def _sense(self, topic: str, message: Any, now_ns: int) -> Job | None:
        resets = self.observer.resets
        frames = self.observer.add(topic, message, now_ns)
        if (samples := self.observer.odometry.motion.samples) and samples[-1].stamp_ns != self._odometry[0]:
            self._odometry = samples[-1].stamp_ns, now_ns
        if self.observer.resets != resets:
            self._jump_ns = now_ns if self._jump_ns is None else min(self._jump_ns, now_ns)
            self.navigator.reset()
            self._decisions.reset()
        if frames is None:
            return None
        health = self.health(now_ns)
        self._jump_ns, self._sensed_resets = None, frames.resets
        guidance, heard = self.navigator.guidance(frames.ego), self._decisions.at(frames.stamp_ns)
        return Job(frames, guidance, health, heard, self.navigator.road(frames.ego) if heard else None)
