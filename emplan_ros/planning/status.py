"""How the planner is doing, in words and figures."""

from collections import Counter, deque
from collections.abc import Sequence

import numpy as np

from emplan_ros.core.faults import Code, Fault, Reaction
from emplan_ros.core.status import ERROR, OK, WARN, Status
from emplan_ros.core.verdict import Outcome
from emplan_ros.planning.backends import backends
from emplan_ros.planning.pilot import Health, Pilot, PlanJob


class PilotStatus:
    def __init__(self, pilot: Pilot) -> None:
        self.sets = 0  # complete ones, planned or not
        self.health: Health | None = None  # the newest
        self._pilot = pilot
        self._counts: Counter[str] = Counter(planned=0)
        self._last: PlanJob | None = None
        self._seconds: deque[tuple[float, float]] = deque(maxlen=1000)

    def finished(self, job: PlanJob, latency_s: float) -> None:
        """`latency_s` runs from the arrival of the set's last message to publishing."""
        self._last = job
        if job.obstacles:
            self._counts["first choices vetoed by the LiDAR"] += job.obstacles.overruled
        if job.plan:
            self._counts["planned"] += 1
            if job.plan.verdict:
                self._counts["plans with a veto"] += job.plan.verdict.outcome == Outcome.VETOED
            self._seconds.append((latency_s, latency_s - job.seconds))

    def summary(self, silences: Sequence[Fault] = ()) -> Status:
        """`silences` tell better than the inputs can why nothing has come yet."""
        guard, last = self._pilot.guard, self._last
        if guard.awaits_resume:
            return Status(ERROR, "stopped, and ready to resume when ~/resume is called. The cause was", guard.faults)
        if guard.faults:
            holding = all(fault.code.reaction == Reaction.HOLD for fault in guard.faults)
            return Status(WARN, "holding", guard.faults) if holding else Status(ERROR, "stopped", guard.faults)
        if not guard.started or last is None:
            faults = tuple(silences) or (self.health and self.health.faults) or (last and last.faults)
            waiting = Fault(Code.WAITING, "", "waiting for a complete set of frames")
            return Status(WARN, "not planning yet", faults or (waiting,))
        warnings = (last.guidance.warning, last.decisions.warning if last.decisions else None)
        faults = tuple(filter(None, warnings))
        state = "planning" if last.guidance.warning else f"planning; command: {last.guidance.source}"
        return Status(WARN if faults else OK, state, faults)

    def values(self) -> dict[str, str]:
        observer = self._pilot.observer
        values: dict[str, object] = {**backends(self._pilot), "sets": self.sets, **self._counts}
        values["control"] = self._pilot.navigator.needs_guidance  # by which `prepare bag` knows who drove
        if self._last:
            guidance = self._last.guidance
            values |= {"command": guidance.command.name, "speed_limit_mps": guidance.speed_limit}
            values["goal_m"] = round(guidance.goal_distance, 1)
        if self._last and self._last.plan and (verdict := self._last.plan.verdict):
            values |= {"command": self._last.plan.command.name, "decision": verdict, "lane": verdict.lane}
        if self._seconds:
            median, worst = 1e3 * np.percentile(self._seconds, [50, 99], axis=0)
            for column, name in enumerate(("latency", "overhead")):
                values |= {f"{name}_median_ms": f"{median[column]:.2f}", f"{name}_p99_ms": f"{worst[column]:.2f}"}
        for monitor in [*observer.monitors, *([self._pilot.lidar.monitor] if self._pilot.lidar else [])]:
            values[f"rate_hz {monitor.topic}"] = round(1e9 / monitor.period_ns, 1) if monitor.period_ns else "unknown"
        values |= {f"stops: {code}": count for code, count in self._pilot.guard.stops.items()}
        values |= {f"skipped: {reason}": count for reason, count in list(observer.skipped.items())}
        values |= {"coverage": observer.coverage or "unknown", "resets": observer.resets}
        values["last reset"] = observer.reset_reason or "none"
        return {name: str(value) for name, value in values.items()}
