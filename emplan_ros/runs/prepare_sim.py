"""Recording a dataset in the simulator: one drive to a shard."""

import hashlib
from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path

from emplan_ros.core.errors import InputError
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.dataset.manifest import Manifest
from emplan_ros.dataset.sample import Sample, Split
from emplan_ros.dataset.writer import Report, write_dataset
from emplan_ros.planning.planner import Planner
from emplan_ros.policy.checkpoint import Checkpoint
from emplan_ros.policy.model import digest
from emplan_ros.sim.course import Course
from emplan_ros.sim.maps import load_town
from emplan_ros.sim.recording import lessons
from emplan_ros.sim.recording.recorder import STRIP_SIZE, Recorder
from emplan_ros.sim.rig import behavior_rig, sim_rig
from emplan_ros.sim.routes import drive_seeds, seeded_course

# Training takes many variations of each moment; the other splits take moments a few seconds apart.
SAMPLES_A_DRIVE: dict[Split, int] = {"train": 500, "val": 50, "test": 50}
LESSONS_A_DRIVE: dict[Split, int] = {"train": 400, "val": 100, "test": 50}


def prepare_sim(
    output: Path,
    samples: int,
    split: Split = "train",
    seed: int = 0,
    weights: str | None = None,
    map_path: Path | None = None,
    workers: int | None = None,
    behavior: bool = False,
    lidar: bool = False,
) -> Report:
    """With `weights`, that policy drives and the expert only labels. With `behavior`, the labels are decisions."""
    if behavior and weights:
        raise InputError("Decisions are recorded from the teacher's own driving. Leave out --weights.")
    if lidar and not behavior:
        raise InputError("Only the behaviour model reads a LiDAR. Add --behavior, or leave out --lidar.")
    if weights and split != "train":
        raise InputError(f"The {split} split is the expert's own driving. Leave out --weights, or use --split train.")
    most = (LESSONS_A_DRIVE if behavior else SAMPLES_A_DRIVE)[split]
    counts = [min(most, samples - first) for first in range(0, samples, most)]
    drives = dict(zip(drive_seeds(split, seed, len(counts)), counts, strict=True))
    policy = _identity(weights) if weights else None
    if map_path:
        load_town(map_path)  # a bad map is refused before anything is written
    town = hashlib.sha256(map_path.read_bytes()).hexdigest()[:16] if map_path else None
    settings: dict[str, object] = {"samples": samples, "split": split, "seed": seed, "weights": policy, "map": town}
    sources = (f"map {town}",) if town else tuple(f"town {each}" for each in drives)
    if behavior:
        settings |= {"lidar": lidar, "frame_period_s": lessons.FRAME_PERIOD_S}
        manifest = Manifest("sim", behavior_rig(), lessons.STRIP_SIZE, Vehicle(), sources, settings)
        record = partial(_record_lessons, lidar)
    else:
        manifest = Manifest("sim", sim_rig(), STRIP_SIZE, Vehicle(), sources, settings)
        record = partial(_record, weights, policy)
    jobs = {f"drive {each}": partial(record, each, split, count, map_path) for each, count in drives.items()}
    return write_dataset(output, manifest, jobs, workers)


def _course(seed: int, map_path: Path | None) -> Course:
    return seeded_course(seed, load_town(map_path) if map_path else None)


def _record_lessons(lidar: bool, seed: int, split: Split, count: int, map_path: Path | None) -> Iterator[Sample]:
    return lessons.LessonRecorder(_course(seed, map_path), lidar).record(split, count)


def _record(
    weights: str | None, identity: str | None, seed: int, split: Split, count: int, map_path: Path | None
) -> Iterator[Sample]:
    recorder = Recorder(_course(seed, map_path))
    if split != "train":
        return recorder.held_out(split, count)
    return recorder.training(count, _planner(weights, identity) if weights else None)


def _identity(weights: str) -> str:
    checkpoint = Checkpoint.load(weights)
    if checkpoint.rig != sim_rig() or checkpoint.policy.config.strip_size != STRIP_SIZE:
        raise InputError(f"{weights} was not trained on the simulator's cameras. Train on `emplan prepare sim` first.")
    return digest(checkpoint.policy)[:16]


@lru_cache(maxsize=1)
def _planner(weights: str, identity: str) -> Planner:
    """One a worker. `identity` tells apart the files that have had this name."""
    return Planner(Checkpoint.load(weights), "cpu", threads=1)
