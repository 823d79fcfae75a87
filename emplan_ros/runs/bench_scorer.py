"""How fast this machine scores trajectories, given built scenes."""

import math
import statistics
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import Array, rotate
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.dataset import Dataset
from emplan_ros.policy.anchors import arcs
from emplan_ros.scoring import Area, Objects, Polygons, Scene, score
from emplan_ros.scoring.scene import DT, OBJECT_STEPS

CANDIDATES = 256
LABEL_SCENES = 16  # a training batch
THROUGHPUT_SCENES = {"cpu": 32, "cuda": 512}
REPEATS = {"cpu": 3, "cuda": 20}
LANE_M = 3.5


def bench_scorer(device: torch.device, dataset: Path | None = None) -> dict[str, float | str]:
    """Figures for `summary.json`, on generated scenes or on a spread of a prepared dataset's. The CPU uses one core."""
    count = THROUGHPUT_SCENES[device.type]
    if dataset is None:
        scenes, vehicle = [generated_scene(seed) for seed in range(count)], Vehicle()
    else:
        scenes, vehicle = _prepared_scenes(dataset, count)
    trajectories = arcs(CANDIDATES).to(device).expand(count, -1, -1, -1)
    labelled = slice(None, None, count // LABEL_SCENES)
    return {
        "scorer_scenes": str(dataset or "generated"),
        "scorer_trajectories_per_s": count * CANDIDATES / scoring_seconds(scenes, trajectories, vehicle),
        "scorer_labels_16x256_ms": 1000 * scoring_seconds(scenes[labelled], trajectories[labelled], vehicle),
    }


def scoring_seconds(scenes: Sequence[Scene], trajectories: Tensor, vehicle: Vehicle = Vehicle()) -> float:
    """The median wall time from scenes on the host to PDMS on the host, after a call that warms up."""
    threads, times = torch.get_num_threads(), []
    torch.set_num_threads(1)
    try:
        for _ in range(1 + REPEATS[trajectories.device.type]):
            start = time.perf_counter()
            score(scenes, trajectories, vehicle).pdms.cpu()
            times.append(time.perf_counter() - start)
    finally:
        torch.set_num_threads(threads)
    return statistics.median(times[1:])


def generated_scene(seed: int) -> Scene:
    """A bending four-lane road with a vertex every metre, a crossing, 40 moving or parked cars and 10 cones."""
    random = np.random.default_rng(seed)
    curvature = random.uniform(-0.01, 0.01)

    def pose(along: Array, left: Array | float) -> Array:
        heading = along * curvature
        chord = along * np.sinc(heading / (2 * math.pi))
        xy = rotate(np.stack([chord, 0 * chord], -1), heading / 2)
        xy += rotate(np.stack([0 * chord, left + 0 * chord], -1), heading)
        return np.concatenate([xy, heading[..., None]], -1)

    def strip(start: float, right: float, left: float) -> list[Array]:
        along = start + np.arange(26.0)
        return [np.vstack([pose(along, right * LANE_M), pose(along[::-1], left * LANE_M)])[:, :2]]

    polygons = [(Area.DRIVABLE | Area.INTERSECTION, strip(25, -8, 8))]
    for start in range(-100, 100, 25):
        polygons += [(Area.DRIVABLE, strip(start, side, side + 2)) for side in (-1.5, 0.5)]
        polygons += [(Area.LANE | Area.ON_ROUTE, strip(start, side, side + 1)) for side in (-1.5, -0.5)]
        polygons += [(Area.LANE, strip(start, side, side + 1)) for side in (0.5, 1.5)]

    lane = np.concatenate([random.integers(-2, 3, 40), np.full(10, 2.4)])
    is_car = np.arange(len(lane)) < 40
    speed = random.uniform(2, 12, len(lane)) * np.where(lane > 0, -1, 1) * (is_car & (lane > -2))
    start_m = random.uniform(8, 100, len(lane)) * random.choice([-1, 1], len(lane))
    poses = pose(start_m + speed * DT * np.arange(OBJECT_STEPS)[:, None], lane * LANE_M)
    return Scene(
        velocity=np.array([random.uniform(0, 12), 0]),
        acceleration=np.zeros(2),
        polygons=Polygons.from_rings(polygons),
        centerline=pose(np.arange(-50, 150, 0.25), 0)[:, :2],
        objects=Objects(poses, np.where(is_car[:, None], [4.6, 1.9], 0.4), is_car, speed == 0),
        reference_progress=25.0,
    )


def _prepared_scenes(folder: Path, count: int) -> tuple[list[Scene], Vehicle]:
    dataset = Dataset(folder)
    indices = np.flatnonzero(dataset.has("scene"))
    if not len(indices):
        raise InputError(f"{folder} has no scenes to score. Give a dataset from `emplan prepare navsim` or `sim`.")
    scenes = [dataset[index].scene for index in indices[np.arange(count) * len(indices) // count]]
    return [scene for scene in scenes if scene is not None], dataset.manifest.vehicle
