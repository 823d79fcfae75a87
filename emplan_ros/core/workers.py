"""The pool of worker processes behind every command that has many jobs."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import joblib

from emplan_ros.core.progress import progress

Result = TypeVar("Result")


def run_jobs(jobs: Sequence[Callable[[], Result]], workers: int | None, description: str) -> list[Result]:
    """Their results in order, with a progress bar. By default there is a worker for each core."""
    processes = min(workers or joblib.cpu_count(), len(jobs))
    results = dict(progress(as_finished(jobs, processes), description, len(jobs))) if jobs else {}
    return [results[index] for index in range(len(jobs))]


def as_finished(jobs: Sequence[Callable[[], Result]], processes: int) -> Iterator[tuple[int, Result]]:
    """Each job's index and result. A job's error is raised here. With one process, the jobs run in this one."""
    # joblib replaces a worker that has grown, as by compiling the scorer, and warns of a leak. No job is lost.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs", UserWarning)
    pool = joblib.Parallel(processes, return_as="generator_unordered", batch_size=1, max_nbytes=None)
    yield from pool(joblib.delayed(_numbered)(index, job) for index, job in enumerate(jobs))


def _numbered(index: int, job: Callable[[], Result]) -> tuple[int, Result]:
    return index, job()
