"""Messages in, guarded plans out: all that the planner node decides, without ROS."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias

from emplan_ros.core.decision import LANE_WIDTH_M
from emplan_ros.core.faults import Code, Fault, FaultError
from emplan_ros.core.geometry import Array
from emplan_ros.core.observation import EgoState, Observation
from emplan_ros.core.plan import Candidates, Plan
from emplan_ros.core.stamps import SECOND
from emplan_ros.lidar.input import LidarInput
from emplan_ros.planning.decisions.arbiter import DecisionArbiter
from emplan_ros.planning.decisions.buffer import DecisionBuffer, RecentDecisions
from emplan_ros.planning.inputs import PlanningInputs
from emplan_ros.planning.navigator import Guidance
from emplan_ros.planning.planner import Planner
from emplan_ros.planning.road import Road
from emplan_ros.planning.route_keeping import keeping_to
from emplan_ros.planning.safety.guard import Guard
from emplan_ros.planning.safety.obstacle_check import ObstacleCheck
from emplan_ros.planning.safety.obstacle_veto import ObstacleVeto
from emplan_ros.planning.safety.preconditions import narrowed_view, stoppable_speed
from emplan_ros.sensors.calibration import Calibration
from emplan_ros.sensors.observer import FrameSet, Observer

STOP_PERIOD_NS = SECOND // 10
MAX_LATENCY_NS = SECOND
MAX_PERIOD_NS = 220_000_000  # under `control`: 5 Hz, and some jitter
EXCUSED_BY_A_JUMP = (Code.STALE, Code.CLOCK, Code.LATE, Code.UNSYNCHRONISED)
TOO_SLOW = Fault(Code.SLOW, "inference", "it takes over a second; use a faster device or a smaller model")

# Gives an [N] mask of the candidates that must not be driven. Where that would be all, it raises a FaultError.
Veto: TypeAlias = Callable[[Observation, Candidates], Array]


@dataclass(frozen=True)
class Health:
    """The inputs at one moment."""

    now_ns: int
    resets: int
    faults: tuple[Fault, ...]
    # Given a fault: this moment on the stamps' clock, and the newest usable odometry's stamp and state.
    stop_from: tuple[int, int, EgoState] | None


@dataclass
class PlanJob:
    """A complete set of frames on its way to a plan. `Pilot.infer` fills in the second half."""

    frames: FrameSet
    guidance: Guidance
    health: Health  # when the set became complete
    decisions: RecentDecisions | None = None  # once any has come
    road: Road | None = None  # only then
    route_ahead: Array | None = None  # if the command comes from it
    vetoes: list[Veto] = field(default_factory=list)
    obstacles: ObstacleVeto | None = None  # one of those, with a LiDAR

    observation: Observation | None = None
    plan: Plan | None = None  # before the guard has seen it
    faults: tuple[Fault, ...] = ()  # why there is none, or why it was not driven
    seconds: float = 0.0  # of decoding and inference


class Pilot(PlanningInputs[PlanJob]):
    """On one thread, call `step` with each message.

    Its first half, the inputs and `health`, may run ahead of its second, `decide`. A node has `infer` on a thread of
    its own, then calls `commit`, and calls `tick` on a timer.
    """

    def __init__(
        self,
        planner: Planner,
        cameras: Sequence[str],
        calibration: Calibration | None = None,
        max_rate_hz: float | None = None,
        control: bool = False,
        lane_width_m: float = LANE_WIDTH_M,
        raise_errors: bool = False,
    ) -> None:
        """`control` says that the plans steer a vehicle."""
        checkpoint, calibration = planner.checkpoint, calibration or Calibration()
        size, device = checkpoint.strip_size, str(planner.device)
        super().__init__(Observer(checkpoint.rig, size, cameras, calibration, device, max_rate_hz), raise_errors)
        self.handlers.update(Decision=self.on_decision, LaserScan=self.on_points)
        self.lidar: LidarInput | None = None
        self._vehicle, self._control = calibration.vehicle, control
        self.planner, self.navigator.needs_guidance = planner, control
        self.guard = Guard(checkpoint.unsafe_threshold, calibration.vehicle, control, checkpoint.top_speed_mps)
        self._decisions, self._arbiter = DecisionBuffer(), DecisionArbiter(planner, lane_width_m)
        self._now_ns: int | None = None
        self._jump_ns: int | None = None  # when time or place jumped, if no set has come since
        self._stopped_ns: int | None = None  # when a stop was last given
        self._sensed_resets, self._planned_resets, self._guarded_resets = 0, -1, 0  # the count at each stage

    def step(self, topic: str, message: Any, now_ns: int) -> Plan | None:
        """The plan or stop that a message leads to, if any."""
        return self.decide(self.add(topic, message, now_ns) or self.health(now_ns))

    def decide(self, event: PlanJob | Health) -> Plan | None:
        return self.commit(self.infer(event), event.health) if isinstance(event, PlanJob) else self.tick(event)

    def on_decision(self, topic: str, message: Any, now_ns: int) -> None:
        self._decisions.add(topic, message)

    def require_lidar(self, topic: str) -> LidarInput:
        """Plan only with the obstacle check from now on. A first sweep does the same, but may never come."""
        self.lidar = self.lidar or LidarInput(topic, self.observer.mounting, self.observer.odometry, self._vehicle)
        return self.lidar

    def on_points(self, topic: str, message: Any, now_ns: int) -> None:
        """Take a PointCloud2 or a LaserScan. Those of any topic but the first are ignored."""
        if topic == (lidar := self.require_lidar(topic)).monitor.topic:
            lidar.add(message, now_ns)

    def take_over(self, other: "Pilot") -> None:
        """Go on where another left off: its route, its limits and all its reasons to stand still hold."""
        self.navigator, self._decisions = other.navigator, other._decisions
        self.guard.take_over(other.guard)
        if other.lidar:
            self.require_lidar(other.lidar.monitor.topic)

    def input_faults(self, now_ns: int) -> list[Fault]:
        own = self._decisions.fault, self.lidar.fault(now_ns) if self.lidar else None
        return [*super().input_faults(now_ns), *filter(None, own), *(self._unfit_sensors() if self._control else ())]

    def health(self, now_ns: int, running: PlanJob | None = None, also: Fault | None = None) -> Health:
        """`running` is the job that another thread is working on. `also` is a fault that only the caller knows."""
        if self._now_ns is not None and now_ns < self._now_ns:
            self._jump_ns = now_ns
        self._now_ns, faults = now_ns, [also] if also else []
        try:
            faults += self._after_jump(self.input_faults(now_ns), now_ns)
        except Exception as error:
            faults.append(self.fault_of("planner", error))
        if running and now_ns - running.health.now_ns > MAX_LATENCY_NS:
            faults.append(TOO_SLOW)
        latest = self.observer.latest if faults else None
        stop_from = (latest[0] + max(now_ns - self.observer.odometry.usable_ns, 0), *latest) if latest else None
        return Health(now_ns, self.observer.resets, tuple(faults), stop_from)

    def infer(self, job: PlanJob) -> PlanJob:
        """Decode, run the policy and choose. Whatever goes wrong there must end in a stop, not in a dead thread."""
        start = time.perf_counter()
        try:
            if job.frames.resets != self._planned_resets:
                self._planned_resets = job.frames.resets
                self.planner.reset()
                self._arbiter.reset()
            seen = self.observer.observe(job.frames, job.guidance.command)
            job.observation = replace(seen, target_point=job.guidance.target_point)
            plan = self._plan(job, job.observation)
            job.plan = job.obstacles.review(plan) if job.obstacles else plan
        except FloatingPointError:
            job.faults = (Fault(Code.NON_FINITE, "inference", "its output is not finite; check the weights"),)
        except Exception as error:
            job.faults = (self.fault_of("inference", error),)
        job.seconds = time.perf_counter() - start
        return job

    def commit(self, job: PlanJob, health: Health) -> Plan | None:
        """The job's plan, or a stop with the same stamp. Nothing during start-up, or for a job from before a jump."""
        self._tell_guard(health)
        if job.frames.resets != health.resets:
            return None
        job.faults = tuple(dict.fromkeys(job.faults + health.faults))
        try:
            if not job.faults and job.plan and self.guard.review(job.plan, health.now_ns):
                self._stopped_ns = None
                return job.plan
        except Exception as error:
            job.faults = (self.fault_of("planner", error),)
        room_m = job.obstacles.room_m if job.obstacles else math.inf
        self.guard.started |= room_m < math.inf  # a way that is blocked from the start is no start-up
        self.guard.halt(job.faults, health.now_ns)
        stop = self._stop(health.now_ns, job.frames.stamp_ns, job.frames.stamp_ns, job.frames.ego, room_m)
        return replace(stop, vetoed=job.obstacles.vetoed) if stop and job.obstacles else stop

    def tick(self, health: Health, at_once: bool = False) -> Plan | None:
        """Call often. Gives a stop as soon as something is wrong, and then ten times a second."""
        self._tell_guard(health)
        due = at_once or self._stopped_ns is None or not 0 <= health.now_ns - self._stopped_ns < STOP_PERIOD_NS
        return self._stop(health.now_ns, *health.stop_from) if due and health.stop_from else None

    def _job(self, frames: FrameSet, now_ns: int) -> PlanJob:
        guidance, decisions = self.navigator.guidance(frames.ego), self._decisions.at(frames.stamp_ns)
        health = self.health(now_ns)
        if self.lidar and self._control:
            limit = stoppable_speed(self.lidar.range_m, self._vehicle)
            guidance = guidance._replace(speed_limit=min(guidance.speed_limit, limit))
        self._jump_ns, self._sensed_resets = None, frames.resets
        road = self.navigator.road(frames.ego) if decisions else None
        job = PlanJob(frames, guidance, health, decisions, road, self.navigator.route_ahead(frames.ego))
        if lidar := self.lidar:
            if (fault := lidar.fault(now_ns)) or not lidar.obstacles:
                job.vetoes.append(partial(_refuse, fault or Fault(Code.WAITING, lidar.monitor.topic, "no sweep yet")))
            else:
                check = ObstacleCheck(lidar.obstacles, frames.stamp_ns, frames.ego, self._vehicle)
                job.obstacles = ObstacleVeto(
                    lidar.monitor.topic, check, guidance, self.planner.checkpoint.unsafe_threshold
                )
                job.vetoes.append(job.obstacles)
        return job

    def _on_jump(self, now_ns: int) -> None:
        self._jump_ns = now_ns if self._jump_ns is None else min(self._jump_ns, now_ns)
        self._decisions.reset()
        if self.lidar:
            self.lidar.reset()

    def _plan(self, job: PlanJob, observation: Observation) -> Plan:
        planner, guidance = self.planner, job.guidance
        if job.decisions:
            propose = partial(self._propose, job)
            return self._arbiter.plan(observation, guidance, job.decisions, job.road, propose, job.route_ahead)
        candidates = self._propose(job, observation)
        among = keeping_to(job.route_ahead, candidates, planner.checkpoint.unsafe_threshold)
        chosen = planner.select(observation, candidates, among)
        path = candidates.path(chosen)
        return planner.adopt(observation, candidates, chosen, path, guidance.speed_limit, guidance.goal_distance)

    def _propose(self, job: PlanJob, observation: Observation) -> Candidates:
        candidates = self.planner.propose(observation)
        for veto in job.vetoes:
            candidates = candidates.without(veto(observation, candidates))
        return candidates

    def _unfit_sensors(self) -> Iterator[Fault]:
        """Those that are good enough to watch with, but not to drive on."""
        if fault := narrowed_view(self.observer.coverage, self.planner.checkpoint.fitness):
            yield fault
        # A sensor is stale only after 2.5 of its periods, which for a slow one is a long way to drive blind.
        for monitor in self.observer.monitors:
            if monitor.period_ns and monitor.period_ns > MAX_PERIOD_NS:
                text = f"it comes at {SECOND / monitor.period_ns:.1f} Hz, too slow to drive on; `control` needs 5 Hz"
                yield Fault(Code.SLOW, monitor.topic, text)

    def _after_jump(self, faults: list[Fault], now_ns: int) -> list[Fault]:
        """The sensors have their usual time to be heard again, and no more however often it jumps."""
        if self._jump_ns is None:
            return faults
        observer = self.observer
        if now_ns - self._jump_ns <= max(monitor.timeout_ns for monitor in observer.monitors):
            return [fault for fault in faults if fault.code not in EXCUSED_BY_A_JUMP]
        if not faults and observer.resets > self._sensed_resets + 1:
            text = f"{observer.reset_reason}, repeatedly; check the localisation"
            return [Fault(Code.JUMPING, observer.odometry.monitor.topic, text)]
        return faults

    def _stop(self, now_ns: int, stamp_ns: int, known_ns: int, ego: EgoState, room_m: float = math.inf) -> Plan | None:
        if not self.guard.faults:
            return None
        self._stopped_ns = now_ns
        return self.guard.stop(stamp_ns, known_ns, ego, room_m)

    def _tell_guard(self, health: Health) -> None:
        if health.resets != self._guarded_resets:
            self._guarded_resets = health.resets
            self.guard.reset()
        self.guard.halt(health.faults, health.now_ns)


def _refuse(fault: Fault, *_: object) -> Array:
    raise FaultError(fault)
