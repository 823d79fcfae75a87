"""Recording a dataset in the simulator: one drive to a shard."""

import hashlib
from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path

from emplan_ros.core.errors import InputError
from emplan_ros.core.rig import Rig
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.dataset.manifest import Manifest
from emplan_ros.dataset.sample import Sample, Split
from emplan_ros.dataset.writer import Report, write_dataset
from emplan_ros.planning.planner import Planner
from emplan_ros.policy.checkpoint import Checkpoint
from emplan_ros.policy.config import PRESETS
from emplan_ros.policy.model import digest
from emplan_ros.sim.course import Course
from emplan_ros.sim.maps import load_town, map_files
from emplan_ros.sim.recording import lessons
from emplan_ros.sim.recording.recorder import Recorder
from emplan_ros.sim.recording.road import RoadRecorder
from emplan_ros.sim.rig import behavior_rig, road_rig, sim_rig
from emplan_ros.sim.routes import drive_seeds, on_maps, seeded_course

# Training takes many variations of each moment; the other splits take moments a few seconds apart.
SAMPLES_A_DRIVE: dict[Split, int] = {"train": 250, "val": 50, "test": 50}
LESSONS_A_DRIVE: dict[Split, int] = {"train": 300, "val": 100, "test": 50}
_PRESETS: dict[str, tuple[type[Recorder], Rig]] = {"small": (Recorder, sim_rig()), "road": (RoadRecorder, road_rig())}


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
    preset: str | None = None,
) -> Report:
    """With `weights`, that policy drives and the expert only labels.

    With `behavior`, the labels are decisions. The teacher then drives, and the policy only says what it would do.
    """
    if lidar and not behavior:
        raise InputError("Only the behaviour model reads a LiDAR. Add --behavior, or leave out --lidar.")
    if weights and split != "train" and not behavior:
        raise InputError(f"The {split} split is the expert's own driving. Leave out --weights, or use --split train.")
    most = (LESSONS_A_DRIVE if behavior else SAMPLES_A_DRIVE)[split]
    counts = [min(most, samples - first) for first in range(0, samples, most)]
    drives = on_maps(drive_seeds(split, seed, len(counts)), map_path)
    if preset and (weights or behavior):
        raise InputError("--weights and --behavior each say what to record. Leave out --preset.")
    weights = weights or ("sim" if behavior else None)
    policy, preset = _identity(weights) if weights else (None, preset or "small")
    towns = [_map_identity(file) for file in map_files(map_path)] if map_path else []
    town = " ".join(towns) or None
    settings: dict[str, object] = {"samples": samples, "split": split, "seed": seed, "weights": policy, "map": town}
    sources = tuple(f"map {each}" for each in towns) or tuple(f"town {each}" for each, _ in drives)
    if behavior:
        assert weights and policy
        if preset != "small":
            raise InputError(f"{weights} takes other cameras than the behaviour model's. Give weights like `sim`.")
        settings |= {"frame_period_s": lessons.FRAME_PERIOD_S}
        manifest = Manifest("sim", behavior_rig(), lessons.STRIP_SIZE, Vehicle(), sources, settings)
        record = partial(_record_lessons, weights, policy)
    else:
        settings |= {"earlier_picture": True}  # so that no recording without it is resumed
        manifest = Manifest("sim", _PRESETS[preset][1], PRESETS[preset].input_size, Vehicle(), sources, settings)
        record = partial(_record, preset, weights, policy)
    jobs = {
        f"drive {each}": partial(record, each, split, count, file)
        for (each, file), count in zip(drives, counts, strict=True)
    }
    return write_dataset(output, manifest, jobs, workers)


def _map_identity(path: Path) -> str:
    load_town(path)  # a bad map is refused before anything is written
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]


def _course(seed: int, map_path: Path | None) -> Course:
    return seeded_course(seed, load_town(map_path) if map_path else None)


def _record_lessons(
    weights: str, identity: str, seed: int, split: Split, count: int, map_path: Path | None
) -> Iterator[Sample]:
    return lessons.LessonRecorder(_course(seed, map_path), _planner(weights, identity)).record(split, count)


def _record(
    preset: str, weights: str | None, identity: str | None, seed: int, split: Split, count: int, map_path: Path | None
) -> Iterator[Sample]:
    recorder = _PRESETS[preset][0](_course(seed, map_path))
    if split != "train":
        return recorder.held_out(split, count)
    return recorder.training(count, _planner(weights, identity) if weights else None)


def _identity(weights: str) -> tuple[str, str]:
    """Their digest, and the preset whose samples they learn from."""
    checkpoint = Checkpoint.load(weights)
    preset = "road" if checkpoint.policy.config.segmenter else "small"
    if checkpoint.rig != _PRESETS[preset][1] or checkpoint.policy.config.strip_size != PRESETS[preset].strip_size:
        raise InputError(f"{weights} was not trained on the simulator's cameras. Train on `emplan prepare sim` first.")
    return digest(checkpoint.policy)[:16], preset


@lru_cache(maxsize=1)
def _planner(weights: str, identity: str) -> Planner:
    """One a worker. `identity` tells apart the files that have had this name."""
    return Planner(Checkpoint.load(weights), "cpu", threads=1)
