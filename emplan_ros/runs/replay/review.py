"""Each replayed moment, held against the other plans and the LiDAR, and kept for the report."""

from dataclasses import dataclass, field

import numpy as np
import simplejpeg

from emplan_ros.core.geometry import Array
from emplan_ros.core.plan import Plan
from emplan_ros.core.rig import Rig
from emplan_ros.messages.plans import best_candidates
from emplan_ros.planning.pilot import PlanJob
from emplan_ros.reports.moment import ShownMoment, rows
from emplan_ros.reports.overlay import tint
from emplan_ros.runs.replay import measures
from emplan_ros.runs.replay.gallery import Gallery, WorstMoments
from emplan_ros.runs.replay.live import SAME_PLAN_M, LiveRun
from emplan_ros.runs.replay.rules import RuleScorer

WORST = 10
_CANDIDATES = 8
_JPEG_QUALITY = 80


def _lists() -> dict[str, WorstMoments]:
    others = {name: WorstMoments(3) for name in ("first_worse", "second_worse", "unlike_live")}
    return {"worst": WorstMoments(WORST, with_clips=True), **others}


@dataclass
class Review:
    second: measures.MomentIndex | None  # the second checkpoint's moments
    live: LiveRun | None
    rules: RuleScorer | None
    gallery: Gallery = field(default_factory=Gallery)
    lists: dict[str, WorstMoments] = field(default_factory=_lists)
    rig: Rig | None = None  # as it is mounted

    def add(self, moment: Array, job: PlanJob, plan: Plan) -> ShownMoment:
        assert job.observation is not None
        self.rig, paths = job.frames.builder.mounted_rig, {"plan": moment["plan"]}
        if self.second and (at := self.second.find(moment)) >= 0:
            paths["second"] = self.second.moments["plan"][at]
        difference, live_stop = None, ""
        if self.live and (found := self.live.beside(moment)):
            paths["live"], difference, live_stop = found
        errors = measures.displacement(np.array(list(paths.values())), moment).round(3).tolist()
        driven = moment["driven"][np.isfinite(moment["driven"][:, 0])]
        proposed = job.plan or plan  # a stop has no candidates, and those that were refused tell why
        best, candidates = best_candidates(proposed, _CANDIDATES), proposed.candidates
        shown = ShownMoment(
            round(float(moment["second"]), 3),
            str(plan.stamp_ns),
            round(float(moment["velocity"][0]), 2),
            job.guidance.command.name.lower(),
            _jpeg(job.observation.pixels),
            {name: rows(path) for name, path in {**paths, "driven": driven}.items() if len(path)},
            dict(zip(paths, errors, strict=True)) if moment["scored"] else {},
            rows(candidates.poses[best, :, :2]),
            rows(np.column_stack([candidates.rewards[best], candidates.scores[best]])),
            plan.stop,
            live_stop,
            difference,
        )
        if candidates.classes is not None:
            shown.classes = _jpeg(tint(job.observation.pixels, candidates.classes))
        if self.rules:
            shown.collision = self.rules.judge(moment, {"first": paths.pop("plan"), **paths})
            shown.obstacles = rows(self.rules.obstacles(moment))
        self._keep(shown)
        return shown

    def _keep(self, shown: ShownMoment) -> None:
        self.gallery.add(shown)
        self.lists["worst"].offer(shown.severity, shown)
        if "second" in shown.errors_m:
            gap = shown.errors_m["plan"] - shown.errors_m["second"]
            self.lists["first_worse"].offer(gap, shown)
            self.lists["second_worse"].offer(-gap, shown)
        if shown.live_difference_m is not None:
            self.lists["unlike_live"].offer(shown.live_difference_m - SAME_PLAN_M, shown)


def _jpeg(rgb: Array) -> bytes:
    return bytes(simplejpeg.encode_jpeg(np.ascontiguousarray(rgb), _JPEG_QUALITY, colorsubsampling="420"))
