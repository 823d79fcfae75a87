"""The parallel, resumable driver behind every `emplan prepare` verb."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import msgspec
import pyarrow as pa

from emplan_ros.core.errors import InputError
from emplan_ros.core.files import atomic_path, remove_partials, write_summary
from emplan_ros.core.folder import claim_folder, holding_folders, require_same_settings
from emplan_ros.core.workers import run_jobs
from emplan_ros.dataset.manifest import Manifest, shard_path
from emplan_ros.dataset.reader import read_shards
from emplan_ros.dataset.rows import SCHEMA, to_row
from emplan_ros.dataset.sample import Sample

ROWS_IN_MEMORY = 128


@dataclass(frozen=True)
class Problem:
    """Why a sample was left out."""

    where: str  # a file, topic or token
    cause: str


Job: TypeAlias = Callable[[], Iterable[Sample | Problem]]


@dataclass(frozen=True)
class Report:
    """What was written. As text, it is the closing message of a `prepare` verb."""

    folder: Path
    splits: dict[str, int]  # samples in each
    size_bytes: int
    problems: list[Problem]

    @property
    def samples(self) -> int:
        return sum(self.splits.values())

    def __str__(self) -> str:
        splits = ", ".join(f"{count} {split}" for split, count in self.splits.items())
        lines = [f"{self.folder}: {self.samples} samples ({splits}), {self.size_bytes / 1e6:.1f} MB."]
        if self.problems:
            lines.append(f"Left out (entries in {self.folder / 'summary.json'}: {len(self.problems)}):")
            lines += [f"  {problem.where}: {problem.cause}" for problem in self.problems[:5]]
        return "\n".join(lines)


@holding_folders()
def write_dataset(
    folder: Path, manifest: Manifest, jobs: Mapping[str, Job], workers: int | None = None, retry: bool = False
) -> Report:
    """Make one shard from each named job, on `workers` processes (by default, one a core).

    Shards that an earlier call finished are kept, provided that the manifest and the jobs' names are the same.
    With `retry`, those that list problems are made again, for sources that the user can mend.
    With one worker, or one job left, the jobs run in this process.
    """
    if workers is not None and workers < 1:
        raise InputError(f"The number of workers must be 1 or more, not {workers}.")
    manifest = replace(manifest, shards=tuple(jobs), finished=False)
    _claim(folder, manifest)
    paths = [shard_path(folder, index) for index in range(len(jobs))]
    tasks = [
        partial(_write_shard, path, job, manifest.strip_size)
        for path, job in zip(paths, jobs.values(), strict=True)
        if not path.exists() or (retry and _problems(path))
    ]
    if tasks:
        manifest.save(folder)
        run_jobs(tasks, workers, "Preparing")
    report = _report(folder, paths)
    counts = {"samples": report.samples, "splits": report.splits, "size_bytes": report.size_bytes}
    write_summary(folder, {"kind": manifest.kind, **counts, "problems": msgspec.to_builtins(report.problems)})
    replace(manifest, finished=True).save(folder)
    return report


def _claim(folder: Path, manifest: Manifest) -> None:
    """Make sure that the folder is new, or holds the beginning of this very dataset."""
    claim_folder(folder, "prepare")
    if any((folder / "shards").glob("[0-9]*.arrow")):
        old, new = (msgspec.json.decode(each.to_json()) for each in (Manifest.load(folder), manifest))
        require_same_settings(folder, *({**each.pop("settings"), **each, "finished": None} for each in (old, new)))
    remove_partials(folder)


def _write_shard(path: Path, job: Job, strip_size: tuple[int, int]) -> None:
    problems: list[Problem] = []

    def rows() -> Iterator[dict[str, Any]]:
        for item in job():
            if isinstance(item, Problem):
                problems.append(item)
                continue
            try:
                yield to_row(item, strip_size)
            except ValueError as error:
                problems.append(Problem(item.token, str(error)))

    remaining = rows()
    with atomic_path(path) as draft, pa.OSFile(str(draft), "wb") as file, pa.ipc.new_file(file, SCHEMA) as shard:
        while batch := list(itertools.islice(remaining, ROWS_IN_MEMORY)):
            shard.write_batch(pa.RecordBatch.from_pylist(batch, SCHEMA))
        _problems_path(path).write_bytes(msgspec.json.encode(problems))


def _problems_path(shard: Path) -> Path:
    return shard.with_suffix(".problems.json")


def _problems(shard: Path) -> list[Problem]:
    return msgspec.json.decode(_problems_path(shard).read_bytes(), type=list[Problem])


def _report(folder: Path, paths: list[Path]) -> Report:
    table = read_shards(folder, len(paths))
    problems = [problem for path in paths for problem in _problems(path)]
    if not len(table):
        for path in paths:  # so that the next attempt tries again
            path.unlink()
        cause = f"{problems[0].where}: {problems[0].cause}" if problems else "the input is empty or too short"
        raise InputError(f"{folder}: no sample could be made ({cause}).")
    logs, splits = table["log"].to_pylist(), table["split"].to_pylist()
    log, count = Counter(log for log, _ in set(zip(logs, splits, strict=True))).most_common(1)[0]
    if count > 1:
        raise InputError(f"{folder}: log {log} lies in {count} splits, so validation would see training data.")
    return Report(folder, dict(sorted(Counter(splits).items())), sum(path.stat().st_size for path in paths), problems)
