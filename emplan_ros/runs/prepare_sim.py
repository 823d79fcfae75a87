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
from emplan_ros.sim.maps import load_town
from emplan_ros.sim.recording.recorder import STRIP_SIZE, Recorder
from emplan_ros.sim.rig import sim_rig
from emplan_ros.sim.routes import drive_seeds, seeded_course

# Training takes many variations of each moment; the other splits take moments a few seconds apart.
SAMPLES_A_DRIVE: dict[Split, int] = {"train": 500, "val": 50, "test": 50}


def prepare_sim(
    output: Path,
    samples: int,
    split: Split = "train",
    seed: int = 0,
    weights: str | None = None,
    map_path: Path | None = None,
    workers: int | None = None,
) -> Report:
    """With `weights`, that policy drives and the expert only labels."""
    if weights and split != "train":
        raise InputError(f"The {split} split is the expert's own driving. Leave out --weights, or use --split train.")
    counts = [min(SAMPLES_A_DRIVE[split], samples - first) for first in range(0, samples, SAMPLES_A_DRIVE[split])]
    drives = dict(zip(drive_seeds(split, seed, len(counts)), counts, strict=True))
    policy = _identity(weights) if weights else None
    if map_path:
        load_town(map_path)  # a bad map is refused before anything is written
    town = hashlib.sha256(map_path.read_bytes()).hexdigest()[:16] if map_path else None
    settings = {"samples": samples, "split": split, "seed": seed, "weights": policy, "map": town}
    sources = (f"map {town}",) if town else tuple(f"town {each}" for each in drives)
    manifest = Manifest("sim", sim_rig(), STRIP_SIZE, Vehicle(), sources, settings)
    jobs = {
        f"drive {each}": partial(_record, each, split, count, weights, policy, map_path)
        for each, count in drives.items()
    }
    return write_dataset(output, manifest, jobs, workers)


def _record(
    seed: int, split: Split, count: int, weights: str | None, identity: str | None, map_path: Path | None
) -> Iterator[Sample]:
    recorder = Recorder(seeded_course(seed, load_town(map_path) if map_path else None))
    if split != "train":
        return recorder.held_out(split, count)
    return recorder.training(count, _planner(weights, identity) if weights else None)


def _identity(weights: str) -> str:
    checkpoint = Checkpoint.load(weights)
    if checkpoint.rig != sim_rig() or checkpoint.policy.config.strip_size != STRIP_SIZE:
        raise InputError(f"{weights} was not trained on the simulator's cameras. Train on `emplan prepare sim` first.")
    tensors = checkpoint.policy.state_dict().values()
    return hashlib.sha256(b"".join(tensor.numpy().tobytes() for tensor in tensors)).hexdigest()[:16]


@lru_cache(maxsize=1)
def _planner(weights: str, identity: str) -> Planner:
    """One a worker. `identity` tells apart the files that have had this name."""
    return Planner(Checkpoint.load(weights), "cpu", threads=1)
