"""A replay of many bags: on every core, and resumed where it stopped."""

import gc
import hashlib
import os
import traceback
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import joblib
import msgspec

from emplan_ros.core.device import WORKERS_A_GPU, choose_device
from emplan_ros.core.errors import NO_ROOM, InputError, describe
from emplan_ros.core.files import read_json, remove_partials
from emplan_ros.core.folder import claim_folder, keep_settings
from emplan_ros.core.progress import progress
from emplan_ros.core.workers import as_finished
from emplan_ros.logs.bags.reader import Bag
from emplan_ros.policy.checkpoint import BUNDLED
from emplan_ros.runs.replay.many_summary import BagResult, write_many_summary
from emplan_ros.runs.replay.run import Weights, replay
from emplan_ros.runs.replay.settings import MANY, ReplaySettings
from emplan_ros.runs.replay.summary import Summary, file_sizes


class _Failure(NamedTuple):
    cause: str
    unexpected: bool = False


@dataclass(frozen=True)
class _ReplayTask:
    name: str
    bag: Bag
    folder: Path
    weights: tuple[str, ...]
    settings: ReplaySettings
    run_id: str

    def finished(self) -> Summary | None:
        """A bag that has grown since, as one does while it is being copied, is not finished."""
        summary = read_json(self.folder / "summary.json")
        return summary if summary.get("complete") and summary.get("files") == file_sizes(self.bag) else None


def replay_many(
    bags: Sequence[Bag], weights: Sequence[str], output: Path, settings: ReplaySettings, workers: int | None
) -> Summary:
    run_id, device = uuid.uuid4().hex, choose_device(settings.device)
    try:
        loaded = _load(tuple(weights), run_id)
        claim_folder(output, MANY, ("report.html", "bags.csv", "bags", "clips", "settings.json"))
        remove_partials(output)
        digests = [
            hashlib.sha256(BUNDLED.get(name, Path(name).expanduser()).read_bytes()).hexdigest() for name in weights
        ]
        kept = msgspec.json.decode(msgspec.json.encode(replace(settings, device=""))) | {"weights": digests}
        keep_settings(output, output / "settings.json", kept, any(output.glob("bags/*/summary.json")))
        tasks = [
            _ReplayTask(name, bag, output / "bags" / folder, tuple(weights), settings, run_id)
            for (name, folder), bag in zip(_names(bags), bags, strict=True)
        ]
        # The longest first, so that no core is left alone with one at the end.
        waiting = sorted((task for task in tasks if not task.finished()), key=lambda task: -_size(task.bag))
        for each in loaded if waiting else ():
            each.planners(settings)  # here, so that the workers find the model in the cache
        processes = workers or min(joblib.cpu_count(), WORKERS_A_GPU if device.type == "cuda" else len(bags))
        failures = dict(progress(_run_all(waiting, processes), "Replaying bags", len(waiting)))
    finally:
        _load.cache_clear()
    results = [
        BagResult(task.name, task.folder, None, *failure)
        if (failure := failures.get(task.name))
        else BagResult(task.name, task.folder, read_json(task.folder / "summary.json"))
        for task in tasks
    ]
    return write_many_summary(output, results, settings.calibration.vehicle, len(tasks) - len(waiting))


def _run_all(tasks: Sequence[_ReplayTask], processes: int) -> Iterator[tuple[str, _Failure | None]]:
    """A bag can kill its process, as by exhausting the memory. The oldest unfinished one is then tried alone."""
    waiting, alone = {task.name: task for task in tasks}, False
    while waiting:
        some = list(waiting.values())[: 1 if alone else None]
        count = 2 if alone else min(processes, len(some))  # with one, joblib would stay in this process
        try:
            for _, (name, failure) in as_finished([partial(_run, task) for task in some], count):
                del waiting[name]
                yield name, failure
            alone = False
        except BrokenExecutor:
            if alone:
                yield waiting.pop(some[0].name).name, _Failure("its process died; is there enough memory?", True)
            alone = not alone


def _run(task: _ReplayTask) -> tuple[str, _Failure | None]:
    bag = Bag(task.bag.path, [replace(file) for file in task.bag.files])  # what it caches goes when it is done
    try:
        summary, _ = replay(bag, _load(task.weights, task.run_id), task.folder, task.settings, one_of_many=True)
    except (InputError, OSError) as error:
        if getattr(error, "errno", None) in NO_ROOM:
            raise
        return task.name, _Failure(describe(error).removeprefix("emplan: ").removeprefix(f"{bag.path}: "))
    except Exception as error:
        traceback.print_exc()
        return task.name, _Failure(f"{type(error).__name__}: {error}", True)
    finally:
        gc.collect()  # a pilot refers to itself, and would keep its last frames for many bags to come
    if not summary["complete"]:
        raise KeyboardInterrupt
    return task.name, None


@lru_cache(maxsize=1)
def _load(weights: tuple[str, ...], run_id: str) -> list[Weights]:
    """Once in each process. A worker outlives a run, and the file may change before the next."""
    return list(map(Weights.load, weights))


def _size(bag: Bag) -> int:
    return sum(file_sizes(bag).values())


def _names(bags: Sequence[Bag]) -> list[tuple[str, str]]:
    """Each bag's name in the report, and the folder for its results, which no other bag's coming or going changes."""
    # Not resolved, so that a link keeps its own name.
    given = [Path(os.path.abspath(bag.path)) for bag in bags]  # noqa: PTH100
    root = os.path.commonpath([path.parent for path in given])
    return [(str(path.relative_to(root)), _folder(path.resolve())) for path in given]


def _folder(bag: Path) -> str:
    return f"{bag.name[:60]}-{hashlib.sha256(os.fsencode(bag)).hexdigest()[:6]}"
