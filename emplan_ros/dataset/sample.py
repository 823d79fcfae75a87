"""One moment of driving, as training and evaluation see it."""

import hashlib
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from emplan_ros.core.geometry import Array
from emplan_ros.dataset.lesson import Lesson
from emplan_ros.scoring.scene import Scene

Split: TypeAlias = Literal["train", "val", "test"]
NO_ROUTE = "it has no route, so NAVSIM does not score it"  # a reason to leave a sample out that no download mends


@dataclass(frozen=True, eq=False)
class Sample:
    """Trajectories are [8, 3] rear-axle poses in the ego frame, at `WAYPOINT_TIMES`."""

    token: str
    log: str  # all the samples of a log belong to one split
    split: Split
    strip: Array  # uint8 [height, width, 3] RGB, or 6 channels with the earlier picture; classes behind a segmenter
    status: Array  # [8], from `status_vector`; then a target point, or with class pictures a cruising speed, if any
    expert: Array | None = None  # absent from an unlabelled test split; ends in NaN poses where the recording ends
    bev: Array | None = None  # uint8 [128, 256] classes
    scene: Scene | None = None
    reference: Array | None = None  # PDM-Closed's trajectory
    lesson: Lesson | None = None  # for the behaviour model, whose views the strip then holds
    scene_v2: Scene | None = None  # by NAVSIM v2's rules, whose objects and reference differ from v1's
    origin: Array | None = None  # float64 [4] with a `scene_v2`: the car's x, y and heading in the map, and the time


def split_of(log: str, validation_fraction: float) -> Split:
    """A log's split where no official list gives one. It depends on nothing but the log's name."""
    draw = int.from_bytes(hashlib.sha256(log.encode()).digest()[:4], "big") / 2**32
    return "val" if draw < validation_fraction else "train"


def cut_or_padded(values: Array, size: int) -> Array:
    """To a last axis of this size. Zeros stand for an earlier picture or a target point that is not given."""
    missing = size - values.shape[-1]
    return np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, missing)]) if missing > 0 else values[..., :size]
