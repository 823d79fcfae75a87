"""How the planner is doing, in words and figures."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from emplan_ros.core.status import ERROR, OK, WARN
from emplan_ros.core.verdict import Outcome
from emplan_ros.planning.pilot import Job, Pilot


class Monitor:
    def __init__(self, pilot: Pilot) -> None:
        self.sets = 0  # complete ones, planned or not
        self._pilot = pilot
        self._planned = self._vetoes = 0
        self._last: Job | None = None
        self._seconds: deque[tuple[float, float]] = deque(maxlen=1000)

    def finished(self, job: Job, latency_s: float) -> None:
        """`latency_s` runs from the arrival of the set's last message to publishing."""
        self._last = job
        if job.plan:
            self._planned += 1
            self._vetoes += bool(job.plan.verdict and job.plan.verdict.outcome == Outcome.VETOED)
            self._seconds.append((latency_s, latency_s - job.seconds))

    def summary(self, faults: Sequence[str]) -> tuple[int, str]:
        guard, last = self._pilot.guard, self._last
        if guard.awaits_resume:
            return ERROR, f"stopped, and ready to resume when ~/resume is called. The cause was: {guard.cause}"
        if guard.cause:
            return ERROR, f"stopped: {guard.cause}"
        if not guard.started or last is None:
            causes = faults or [last.error if last and last.error else "waiting for a complete set of frames"]
            return WARN, f"not planning yet: {'; '.join(causes)}"
        source = last.guidance.source
        if last.heard and last.heard.dropped:
            return WARN, f"planning; command: {source}; the last decision is dropped, as {last.heard.dropped}"
        return OK if source in ("route", "command topic") else WARN, f"planning; command: {source}"

    def values(self) -> dict[str, str]:
        observer = self._pilot.observer
        values: dict[str, object] = {"device": self._pilot.planner.device, "sets": self.sets, "planned": self._planned}
        if self._last:
            command, _, speed_limit, goal_distance = self._last.guidance
            values |= {"command": command.name, "speed_limit_mps": speed_limit, "goal_m": round(goal_distance, 1)}
        if self._last and self._last.plan and (verdict := self._last.plan.verdict):
            values |= {"command": self._last.plan.command.name, "decision": verdict, "lane": verdict.lane}
            values["plans with a veto"] = self._vetoes
        if self._seconds:
            median, worst = 1e3 * np.percentile(self._seconds, [50, 99], axis=0)
            for column, name in enumerate(("latency", "overhead")):
                values |= {f"{name}_median_ms": f"{median[column]:.2f}", f"{name}_p99_ms": f"{worst[column]:.2f}"}
        for monitor in observer.monitors:
            values[f"rate_hz {monitor.topic}"] = round(1e9 / monitor.period_ns, 1) if monitor.period_ns else "unknown"
        values |= {f"skipped: {reason}": count for reason, count in list(observer.skipped.items())}
        values |= {"coverage": observer.coverage or "unknown", "resets": observer.resets}
        values["last reset"] = observer.reset_reason or "none"
        return {name: str(value) for name, value in values.items()}
