"""The scorer's verdicts on a replay's plans, against what the bag's LiDAR went on to see."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import Array, to_local, to_world
from emplan_ros.core.observation import EgoState
from emplan_ros.logs.bags.recording import Recording
from emplan_ros.logs.bags.sweeps import Sweeps
from emplan_ros.runs.replay.measures import constant_velocity
from emplan_ros.scoring import Objects, known_scores, score
from emplan_ros.scoring.scene import DT
from emplan_ros.sensors.calibration import Calibration

RULES = ("nc", "dac", "ep", "ttc", "pdms")
_SHOWN_S, _MOST_SHOWN = 1.5, 150  # how long a scene's obstacles are shown, and how many


class RuleScorer:
    """Judges one moment a second, as a scene costs more than a plan."""

    def __init__(self, recording: Recording, topic: str, calibration: Calibration, planners: Sequence[str]) -> None:
        self._start_ns, self._topic, self._vehicle = recording.bag.span_ns[0], topic, calibration.vehicle
        self._sweeps, self._failure = Sweeps(recording, topic, calibration), ""
        self._names = [*planners, "driven", "constant_velocity"]
        self._sums, self._counts = np.zeros((2, len(RULES), len(self._names)))
        self._moments = self._collisions = 0
        self._judged_second = -math.inf
        self._scene: tuple[int, Array, Objects] | None = None  # the newest one's stamp, pose and obstacles

    def judge(self, moment: Array, paths: Mapping[str, Array]) -> bool:
        """Take each moment, with the [9, 3] path of each planner that has one. True if the first one's collides."""
        whole, part = divmod(float(moment["second"]), 1)
        # A live node drops frames, so for a while a moment that it has planned too is waited for.
        lacking = set(self._names[:-2]) - paths.keys()
        if not moment["scored"] or whole == self._judged_second or lacking - {"live"} or (lacking and part < 0.5):
            return False
        self._judged_second, self._moments = whole, self._moments + 1
        stamp_ns, ego = int(moment["stamp_ns"]), EgoState(moment["pose"], moment["velocity"], moment["acceleration"])
        if not self._failure:
            try:
                scene = self._sweeps.scene(stamp_ns, self._start_ns + round(moment["second"] * 1e9), ego)
            except InputError as error:  # the plans are worth having without these scores
                self._failure = str(error)
        if self._failure:
            self._sweeps.unjudged[self._failure] += 1
        if self._failure or not scene:
            return False
        self._scene = stamp_ns, ego.pose, scene.objects
        every = {**paths, "driven": moment["driven"], "constant_velocity": constant_velocity(moment[None])[0]}
        poses = np.array([[every.get(name, moment["driven"])[1:] for name in self._names]])
        scores = score([scene], poses, self._vehicle)
        known = known_scores([scene], scores)
        judged = np.array([getattr(known, rule)[0].numpy() for rule in RULES]) & [each in every for each in self._names]
        self._sums += judged * np.array([getattr(scores, rule)[0].numpy() for rule in RULES])
        self._counts += judged
        collides = bool(judged[0, 0] and scores.nc[0, 0] < 1)
        self._collisions += collides
        return collides

    def obstacles(self, moment: Array) -> Array:
        """The nearest ones of the newest scene, where they are now: [N, 6], as in a ShownMoment."""
        age_s = (int(moment["stamp_ns"]) - self._scene[0]) * 1e-9 if self._scene else math.inf
        if not self._scene or not 0 <= age_s <= _SHOWN_S:
            return np.empty((0, 6))
        _, origin, objects = self._scene
        poses = to_local(moment["pose"], to_world(origin, objects.poses[round(age_s / DT)]))
        boxes = np.column_stack([poses, objects.sizes, ~np.asarray(objects.stopped, bool)])
        boxes = boxes[np.isfinite(boxes).all(1)]
        return np.asarray(boxes[np.argsort(np.hypot(boxes[:, 0] - 10, boxes[:, 1]))[:_MOST_SHOWN]])

    def summary(self) -> dict[str, Any]:
        """Each mean, of 0 to 100, is over the known verdicts."""
        drivers = {
            name: {
                rule: {"mean": round(100 * total / count, 2) if count else None, "known": int(count)}
                for rule, total, count in zip(RULES, totals, counts, strict=True)
            }
            for name, totals, counts in zip(self._names, self._sums.T.tolist(), self._counts.T.tolist(), strict=True)
        }
        counts = {"moments": self._moments, "collisions": self._collisions}
        return {"lidar": self._topic, **counts, "without_scene": dict(self._sweeps.unjudged), "drivers": drivers}
