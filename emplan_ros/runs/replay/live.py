"""What really ran: the plans that a live node left in the bag, scored, and held against the replay's."""

from typing import Any

import numpy as np

from emplan_ros.core.geometry import Array, to_local, to_world
from emplan_ros.logs.bags.live_plans import LivePlans
from emplan_ros.logs.bags.recording import Recording
from emplan_ros.runs.replay import measures

SAME_PLAN_M = 0.1  # a GPU's half precision moves a plan by up to 5 cm


class LiveRun:
    def __init__(self, recording: Recording, live: LivePlans, window_s: tuple[float, float]) -> None:
        self._live = live
        seconds = (live.plans["arrival_ns"] - recording.bag.span_ns[0]) * 1e-9
        self._places = np.flatnonzero((seconds >= window_s[0]) & (seconds <= window_s[1]))
        self.moments = np.zeros(len(self._places), measures.MOMENT)
        for moment, place in zip(self.moments, self._places.tolist(), strict=True):
            stamp_ns, arrival_ns, poses = live.plans[place].item()
            future = recording.driven.future(stamp_ns, arrival_ns)
            moment["stamp_ns"], moment["second"], moment["pose"] = stamp_ns, seconds[place], poses[0]
            moment["plan"], moment["driven"] = to_local(poses[0], poses), to_local(poses[0], future.poses)
            moment["scored"], moment["parked"], moment["stop"] = not future.flaw, future.parked, place in live.stops
            moment["delay_ms"] = (arrival_ns - stamp_ns) * 1e-6
        self._index = measures.MomentIndex(self.moments)
        self._differences: list[float] = []

    def beside(self, moment: Array) -> tuple[Array, float, str] | None:
        """For each replayed moment: the live plan in its frame, how far the two lie apart, and a stop's cause."""
        if (at := self._index.find(moment)) < 0:
            self._differences.append(np.nan)
            return None
        path = to_local(moment["pose"], to_world(self.moments["pose"][at], self.moments["plan"][at]))
        self._differences.append(float(np.hypot(*(path - moment["plan"])[1:, :2].T).mean()))
        return path, self._differences[-1], self._live.stops.get(int(self._places[at]), "")

    def differences(self, count: int) -> Array:
        """At the replay's first `count` moments; NaN where the node has no plan of that stamp."""
        return np.array(self._differences[:count])

    def summary(self, replayed: int) -> dict[str, Any]:
        moments, differences = self.moments, self.differences(replayed)
        matched = int(np.isfinite(differences).sum())
        return {
            "topic": self._live.topic,
            "plans": len(moments),
            "unreadable": self._live.unreadable,
            "scored": int(moments["scored"].sum()),
            "stops": int(moments["stop"].sum()),
            "errors": measures.errors(moments["plan"], moments),
            "delay_ms": measures.delays(moments),
            "matched": matched,
            "only_replayed": replayed - matched,
            "different": int((differences > SAME_PLAN_M).sum()),
            "difference_m": measures.spread(differences),
        }
