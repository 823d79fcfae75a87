"""What the scorer returns."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from emplan_ros.scoring.arrays import Values, as_type, library

if TYPE_CHECKING:
    from torch import Tensor

MIN_PROGRESS_M = 5.0  # where nobody gets further, progress is not compared


@dataclass(frozen=True)
class Scores:
    """Tensors of [scenes, trajectories], unless noted. A score is 1 at best; a step or object is -1 for none.

    Where the poses were arrays, only `score` and `score_plans` make tensors of them.
    """

    nc: Tensor  # no at-fault collision: 0, 0.5 (with a static object) or 1
    comfort: Tensor
    progress: Tensor  # metres along the centreline, whatever the other scores
    reference_progress: Tensor  # metres that EP compares with
    off_route_m: Tensor  # the most that is driven off the route's lanes in about a second
    collision_step: Tensor  # of the first at-fault collision of the worst kind
    collision_object: Tensor  # index into the scene's objects
    ttc_step: Tensor
    ttc_object: Tensor
    off_road_step: Tensor
    red_light_step: Tensor
    red_lane_step: Tensor  # only under v2's rules, as is the next
    off_centre_step: Tensor  # at which the car has been off the centreline for two seconds
    hidden_step: Tensor  # only in a scene with a `sight`, as is the next
    unseen_road_step: Tensor
    comfort_range: Tensor  # [..., 6, 2] least and greatest of each series in comfort.BOUNDS
    states: Tensor  # [..., 41, 4] simulated x, y, unwrapped heading and speed

    @property
    def dac(self) -> Tensor:
        """Drivable area compliance."""
        return _passed(self.off_road_step < 0)

    @property
    def ttc(self) -> Tensor:
        """Time to collision within bound."""
        return _passed(self.ttc_step < 0)

    @property
    def ddc(self) -> Tensor:
        """Driving direction compliance: 0, 0.5 or 1. PDMS ignores it."""
        return (_passed(self.off_route_m < 2) + _passed(self.off_route_m < 6)) / 2

    @property
    def red_light(self) -> Tensor:
        """0 if the front bumper crosses a red stop line. This is not one of NAVSIM's scores, and PDMS ignores it."""
        return _passed(self.red_light_step < 0)

    @property
    def tlc(self) -> Tensor:
        """v2's traffic light compliance."""
        return _passed(self.red_lane_step < 0)

    @property
    def lk(self) -> Tensor:
        """v2's lane keeping."""
        return _passed(self.off_centre_step < 0)

    @property
    def safe_progress(self) -> Tensor:
        """Progress times NC and DAC. That of a reference planner is a scene's `reference_progress`."""
        return self.nc * self.dac * self.progress

    @property
    def ep(self) -> Tensor:
        """Ego progress, against the better of this trajectory and the reference."""
        own = self.safe_progress
        best = library(own).maximum(own, self.reference_progress)
        return _where(best > MIN_PROGRESS_M, own / best.clip(min=MIN_PROGRESS_M), _passed(self.nc * self.dac > 0))

    @property
    def pdms(self) -> Tensor:
        return self.nc * self.dac * (5 * self.ep + 5 * self.ttc + 2 * self.comfort) / 12

    def with_reference(self, progress: Tensor) -> Scores:
        """The same, with EP and PDMS against another [scenes] reference progress."""
        own = self.progress
        progress = as_type(progress, "float32") if library(own) is np else progress.to(own)
        return replace(self, reference_progress=library(own).broadcast_to(progress[:, None], own.shape))

    def __getitem__(self, index: Any) -> Scores:
        """Index the scenes and trajectories of every field."""
        return Scores(*(getattr(self, item.name)[index] for item in fields(self)))


def _passed(mask: Values) -> Tensor:
    scores: Tensor = as_type(mask, "float32")
    return scores


def _where(mask: Values, one: Values, other: Values) -> Tensor:
    chosen: Tensor = library(mask).where(mask, one, other)
    return chosen


def _forgivable(name: str) -> Any:
    def filtered(self: ExtendedScores) -> Tensor:
        return _where(self.forgiven[..., self.FORGIVABLE.index(name)], 1.0, getattr(self.unfiltered, name))

    return property(filtered)


@dataclass(frozen=True)
class ExtendedScores:
    """NAVSIM v2's scores, after its human filter: a rule that the human driver broke is not held against anyone."""

    FORGIVABLE: ClassVar = ("nc", "dac", "ddc", "tlc", "ttc", "lk")

    unfiltered: Scores  # with the causes. Its `comfort` is HC; its `ep` and `pdms` are not v2's
    forgiven: Tensor  # bool [..., FORGIVABLE]

    nc, dac, ddc, tlc, ttc, lk = map(_forgivable, FORGIVABLE)

    @property
    def hc(self) -> Tensor:
        """History comfort."""
        return self.unfiltered.comfort

    @property
    def safe_progress(self) -> Tensor:
        """Progress times NC, DAC, DDC and TLC, before the filter."""
        raw = self.unfiltered
        return raw.safe_progress * raw.ddc * raw.tlc

    @property
    def ep(self) -> Tensor:
        """Ego progress. Unlike v1's, it can be 1 for a trajectory that crashes."""
        best = library(self.hc).maximum(self.safe_progress, self.unfiltered.reference_progress)
        return _where(
            best > MIN_PROGRESS_M, (self.unfiltered.progress / best.clip(min=MIN_PROGRESS_M)).clip(max=1), 1.0
        )

    @property
    def epdms(self) -> Tensor:
        """Without extended comfort, which takes two scenes."""
        weighted: Tensor = (5 * (self.ep + self.ttc) + 2 * (self.lk + self.hc)) / 14
        product: Tensor = self.nc * self.dac * self.ddc * self.tlc
        return weighted * product

    def __getitem__(self, index: Any) -> ExtendedScores:
        return ExtendedScores(self.unfiltered[index], self.forgiven[index])
