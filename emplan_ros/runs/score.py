"""NAVSIM's score of anyone's trajectories, from the logs and maps as they were downloaded."""

import hashlib
import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

from emplan_ros.core.errors import InputError
from emplan_ros.core.files import atomic_path
from emplan_ros.core.geometry import Array
from emplan_ros.core.plan import WAYPOINT_TIMES
from emplan_ros.core.workers import run_jobs
from emplan_ros.logs.navsim.log import CurrentFrame
from emplan_ros.logs.navsim.scenes import LoggedScene, future_frames, logged_scenes
from emplan_ros.logs.navsim.splits import Split, SplitPart, listing
from emplan_ros.logs.navsim.trajectories import count_candidates, open_trajectories, read_vocabulary
from emplan_ros.runs import score_files as files
from emplan_ros.scoring import ExtendedScores, aggregation
from emplan_ros.scoring.arrays import Values, to_array
from emplan_ros.scoring.metric import Metric
from emplan_ros.scoring.scorer import score_in_kind
from emplan_ros.scoring.tracker import as_plans

BASELINES = ("human", "pdm-closed", "constant-velocity")
V1_COLUMNS = ("nc", "dac", "ep", "ttc", "comfort", "ddc", "pdms")
_TRAJECTORIES_A_CALL = 8192


@dataclass(frozen=True)
class Result:
    metric: Metric
    scenes: int
    trajectories: int
    means: dict[str, float]  # by the names of the scores. Of two stages, the combined `epdms` alone
    stages: tuple[dict[str, float], ...]  # the means of each of two stages
    unscored: int  # tokens of the file that are not in the split
    routeless: list[str]

    @property
    def score(self) -> float:
        """From 0 to 100."""
        return 100 * self.means[self.metric.name]

    def __str__(self) -> str:
        lines = [f"{self.metric} {self.score:.2f} over {self.scenes} scenes"]
        if self.trajectories > self.scenes:
            lines[0] += f" ({self.trajectories} trajectories{', so without EC' if self.metric.is_v2 else ''})"
        if self.stages:
            lines += [f"Stage {number}: {_shown(means)}" for number, means in enumerate(self.stages, 1)]
        else:
            lines.append(_shown({name: mean for name, mean in self.means.items() if name != self.metric.name}))
        if self.unscored:
            lines.append(f"Not scored, being outside the split: {self.unscored} of the file's tokens.")
        if self.routeless:
            lines.append(f"Left out, as by the devkit, for want of a route: {listing(self.routeless, 'token')}.")
        return "\n".join(lines)


def _shown(means: dict[str, float]) -> str:
    return "  ".join(f"{name.upper()} {100 * mean:.1f}" for name, mean in means.items())


@dataclass(frozen=True)
class _ScoreTask:
    """What every worker is told."""

    source: str
    split: Split
    metric: Metric
    several: bool  # trajectories in some scene
    suffix: str
    device: str

    @property
    def columns(self) -> tuple[str, ...]:
        return aggregation.COLUMNS if self.metric.is_v2 else V1_COLUMNS

    @property
    def is_benchmark(self) -> bool:
        """Whether scenes are compared with each other, as v2 does, and not just labelled."""
        return self.metric.is_v2 and not self.several

    @property
    def joins_stages(self) -> bool:
        return self.split.is_two_stage and self.is_benchmark


class _Scored(msgspec.Struct):
    """Of one part. Its rows are in a file beside this."""

    tokens: list[str] = []
    logs: list[str] = []
    routeless: list[str] = []
    trajectories: int = 0
    means: bytes = b""  # float64 [scenes, columns], over each scene's trajectories
    outcomes: bytes = b""  # of two stages


def score_split(
    source: str,
    split: Split,
    output: Path,
    device: str = "cpu",
    workers: int | None = None,
    metric: Metric | None = None,
) -> Result:
    """Score a file of trajectories or one of BASELINES. If any scene fails, nothing is written."""
    metric = metric or Metric.chosen(None, None, split.is_two_stage)
    if split.future_frames < future_frames(metric):
        raise InputError(
            f"{split.name} has no {future_frames(metric)} future frames, so only the leaderboard can score it."
        )
    files.require_free(output)
    source, split, several, unscored = _check_source(source, split)
    task = _ScoreTask(source, split.for_worker(), metric, several, output.suffix, device)
    if task.joins_stages and output.suffix != ".csv":
        raise InputError(f"{output}: the result of two stages is a table. Give a name that ends in .csv.")

    unfinished = output.absolute().with_name(f".unfinished-{output.name}")  # each part's scores, to resume from
    asked = [source, source in BASELINES or Path(source).stat().st_mtime_ns, str(split.maps), split.filter, metric]
    saved = unfinished / hashlib.sha256(msgspec.json.encode(asked, order="deterministic")).hexdigest()
    paths = [saved / _file_name(part, output.suffix) for part in split.parts()]
    done = _score_parts(task, split.parts(), paths, workers)
    tokens, routeless = ([token for part in done for token in getattr(part, name)] for name in ("tokens", "routeless"))
    try:
        split.require_all(tokens + routeless)
        if not tokens:
            raise InputError(f"No scene of {split.name} has a route, so none can be scored.")
        with atomic_path(output) as partial:
            if task.joins_stages:
                means, stages, combined = _write_stages(partial, done, tokens, split)
            else:
                means, stages, combined = _write_scenes(partial, task, done, paths), (), {}
            files.require_free(output)
    except InputError:
        shutil.rmtree(unfinished, ignore_errors=True)
        raise
    logs: dict[str, list[str]] = {}
    for token, log in zip(tokens, (log for part in done for log in part.logs), strict=True):
        logs.setdefault(log, []).append(token)
    files.write_record(output, files.Record("", str(metric), split.name, means, logs, combined))
    shutil.rmtree(unfinished, ignore_errors=True)
    return Result(metric, len(tokens), sum(part.trajectories for part in done), means, stages, unscored, routeless)


def _check_source(source: str, split: Split) -> tuple[str, Split, bool, int]:
    """The source and split to use, whether any scene has several trajectories, and how many tokens are left over."""
    if source == "human" and split.is_two_stage:
        raise InputError(f"No human drove the second stage of {split.name}. Score pdm-closed or constant-velocity.")
    if source in BASELINES:
        return source, split, False, 0
    path = Path(source).absolute()
    if not path.is_file():
        raise InputError(f"{source}: no such file. Give an .npz, an .npy, a submission.pkl, or {', '.join(BASELINES)}.")
    if path.suffix.lower() == ".npy":
        return str(path), split, len(read_vocabulary(path)) > 1, 0
    given = frozenset(open_trajectories(path))
    if not given:
        raise InputError(f"{path} holds no trajectory.")
    if not split.tokens:  # then the file says which are meant
        split = replace(split, filter=msgspec.structs.replace(split.filter, tokens=given))
    return str(path), split, count_candidates(path, split.tokens) > 1, len(given - split.tokens)


def _file_name(part: SplitPart, suffix: str) -> str:
    stamps = repr([(str(path), path.stat().st_mtime_ns) for path in part.files])
    return hashlib.sha256(stamps.encode()).hexdigest() + suffix


def _score_parts(
    task: _ScoreTask, parts: Sequence[SplitPart], paths: Sequence[Path], workers: int | None
) -> list[_Scored]:
    jobs = [partial(_score_once, task, part, path) for part, path in zip(parts, paths, strict=True)]
    done = run_jobs(jobs, workers or _default_workers(task.device), "Scoring")
    if failures := {part.name: each for part, each in zip(parts, done, strict=True) if isinstance(each, InputError)}:
        raise InputError(f"{next(iter(failures.values()))}\nNo score, as {listing(failures, 'log')} failed.")
    return [each for each in done if not isinstance(each, InputError)]


def _default_workers(device: str) -> int | None:
    if device == "cpu":
        return None
    from emplan_ros.core.device import WORKERS_A_GPU

    return WORKERS_A_GPU


def _on_device(poses: Array, device: str) -> Values:
    """The CPU does without torch."""
    if device == "cpu":
        return poses
    import torch

    return torch.as_tensor(poses, device=device)


def _score_once(task: _ScoreTask, part: SplitPart, path: Path) -> _Scored | InputError:
    """An error is returned, so that the other parts' errors are counted too."""
    summary = path.with_suffix(".msgpack")
    if summary.exists():
        return msgspec.msgpack.decode(summary.read_bytes(), type=_Scored)
    try:
        with files.part_writer(path, task.columns, task.several) as write:
            scored = _score_part(task, part, write)
    except InputError as error:
        return error
    with atomic_path(summary) as partial:
        partial.write_bytes(msgspec.msgpack.encode(scored))
    return scored


def _score_part(task: _ScoreTask, part: SplitPart, write: files.SceneWriter) -> _Scored:
    scored, means, outcomes = _Scored(), list[Array](), [np.empty(0, aggregation.OUTCOME)]

    def with_route(moments: Iterable[CurrentFrame]) -> Iterator[CurrentFrame]:
        for moment in moments:
            if moment.has_route:
                yield moment
            else:
                scored.routeless.append(moment.token)

    def add(token: str, table: Array) -> None:
        write(token, table)
        means.append(table.mean(0, dtype=float))
        scored.trajectories += len(table)

    for batch in logged_scenes(with_route(task.split.moments(part)), task.split.maps, task.metric):
        scored.tokens += [each.moment.token for each in batch]
        scored.logs += [each.moment.log.name for each in batch]
        for some, counts, poses in _calls(task, batch):
            scenes = [each.scenes[task.metric] for each in some]
            scores = score_in_kind(scenes, poses, task.metric)
            if isinstance(scores, ExtendedScores) and task.is_benchmark:
                origins = np.array([each.moment.origin for each in some])
                outcomes.append(aggregation.outcomes(scenes, scores[:, 0], to_array(poses[:, 0]), origins))
                continue
            for each, count, table in zip(some, counts, aggregation.table(scores, task.columns), strict=True):
                add(each.moment.token, table[:count])
    if task.joins_stages:
        scored.outcomes, scored.trajectories = np.concatenate(outcomes).tobytes(), len(scored.tokens)
    elif task.is_benchmark:
        for token, row in zip(scored.tokens, aggregation.one_stage(np.concatenate(outcomes), scored.logs), strict=True):
            add(token, row[None])
    scored.means = np.array(means).tobytes()
    return scored


def _calls(task: _ScoreTask, batch: list[LoggedScene]) -> Iterator[tuple[list[LoggedScene], list[int], Values]]:
    """Some scenes at a time, how many trajectories each has, and those, repeated until each has as many."""
    candidates = [_trajectories(task, each) for each in batch]
    if len({poses.shape[1] for poses in candidates}) > 1:
        candidates = [as_plans(poses)[:, 1:] for poses in candidates]
    most = max(map(len, candidates))
    step = max(_TRAJECTORIES_A_CALL // most, 1)
    for start in range(0, len(batch), step):
        some = candidates[start : start + step]
        padded = np.stack(
            [poses if len(poses) == most else np.resize(poses, (most, *poses.shape[1:])) for poses in some]
        )
        yield batch[start : start + step], list(map(len, some)), _on_device(padded, task.device)


def _trajectories(task: _ScoreTask, logged: LoggedScene) -> Array:
    """[N, 8 or 40, 3]"""
    if task.source == "human":
        poses = logged.moment.log.human(logged.moment.frame)
    elif task.source == "pdm-closed":
        poses = logged.references[task.metric]
    elif task.source == "constant-velocity":
        poses = np.outer(WAYPOINT_TIMES, [np.hypot(*logged.scenes[task.metric].velocity), 0, 0])
    elif task.source.lower().endswith(".npy"):
        poses = read_vocabulary(Path(task.source))
    else:
        poses = open_trajectories(Path(task.source))[logged.moment.token]()
    return np.asarray(poses, float).reshape(-1, *poses.shape[-2:])


def _write_scenes(path: Path, task: _ScoreTask, done: Sequence[_Scored], parts: Sequence[Path]) -> dict[str, float]:
    """Returns the means, each over the scenes that have that score."""
    scenes = np.frombuffer(b"".join(part.means for part in done)).reshape(-1, len(task.columns))
    means = np.ma.masked_invalid(scenes).mean(0).filled(np.nan)
    if task.suffix == ".csv":
        keys = ["token", "candidate"] if task.several else ["token"]
        headings = [*keys, "valid", *(files.HEADINGS[name] for name in task.columns)]
        average = files.csv_rows("average_all_frames" if task.metric.is_v2 else "average", means[None], task.several)
        files.join_rows(path, headings, [*parts, average])
    else:
        files.join_archives(path, parts)
    return {name: mean for name, mean in zip(task.columns, means.tolist(), strict=True) if not np.isnan(mean)}


def _write_stages(
    path: Path, done: Sequence[_Scored], tokens: list[str], split: Split
) -> tuple[dict[str, float], tuple[dict[str, float], ...], dict[str, float]]:
    """Returns the combined mean, the means of each stage, and the combined score by logged scene."""
    outcomes = np.frombuffer(b"".join(part.outcomes for part in done), aggregation.OUTCOME)
    stages, later = aggregation.two_stages(outcomes, tokens, split.groups), split.second_stage_tokens
    first, second, blank = stages.first.mean(0), stages.second.mean(0), np.full(len(aggregation.COLUMNS) - 1, np.nan)
    rows = {
        token: np.r_[blank, row] if token in later else np.r_[row[:-1], blank, row[-1]]
        for token, row in zip(tokens, stages.scenes, strict=True)
    }
    summaries = (
        np.r_[first[:-1], blank, first[-1]],
        np.r_[blank, second],
        np.r_[first[:-1], second[:-1], stages.combined.mean()],
    )
    rows |= dict(zip(files.SUMMARY_ROWS[-3:], summaries, strict=True))
    headings = [f"{files.HEADINGS[name]}_{stage}" for stage in aggregation.STAGES for name in aggregation.COLUMNS[:-1]]
    files.join_rows(
        path, ["token", "valid", *headings, "score"], (files.csv_rows(token, row[None]) for token, row in rows.items())
    )
    return (
        {"epdms": float(stages.combined.mean())},
        tuple(dict(zip(aggregation.COLUMNS, means.tolist(), strict=True)) for means in (first, second)),
        {tokens[row]: value for row, value in zip(stages.starts.tolist(), stages.combined.tolist(), strict=True)},
    )
