"""NAVSIM v1's score of anyone's trajectories, from the logs and maps as they were downloaded."""

import csv
import hashlib
import io
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import joblib
import msgspec
import numpy as np
import torch

from emplan_ros.core.device import WORKERS_A_GPU
from emplan_ros.core.errors import InputError
from emplan_ros.core.files import atomic_path
from emplan_ros.core.geometry import Array
from emplan_ros.core.plan import WAYPOINT_TIMES, WAYPOINTS
from emplan_ros.core.progress import progress
from emplan_ros.logs.navsim.log import Log
from emplan_ros.logs.navsim.scenes import FUTURE_FRAMES, LoggedScene, logged_scenes
from emplan_ros.logs.navsim.splits import Split, listing
from emplan_ros.logs.navsim.trajectories import count_candidates, open_trajectories
from emplan_ros.scoring import score

BASELINES = ("human", "pdm-closed", "constant-velocity")
COLUMNS = {
    "no_at_fault_collisions": "nc",
    "drivable_area_compliance": "dac",
    "ego_progress": "ep",
    "time_to_collision_within_bound": "ttc",
    "comfort": "comfort",
    "driving_direction_compliance": "ddc",
    "score": "pdms",
}
_TRAJECTORIES_A_CALL = 8192


@dataclass(frozen=True)
class Result:
    scenes: int
    trajectories: int
    means: dict[str, float]  # over the scenes, by the names of `Scores`
    unscored: int  # tokens of the file that are not in the split

    def __str__(self) -> str:
        parts = "  ".join(f"{name.upper()} {100 * mean:.1f}" for name, mean in self.means.items() if name != "pdms")
        lines = [
            f"NAVSIM v1 PDMS {100 * self.means['pdms']:.2f} over {self.scenes} scenes"
            + (f" ({self.trajectories} trajectories)" if self.trajectories > self.scenes else ""),
            parts,
        ]
        if self.unscored:
            lines.append(f"Not scored, being outside the split: {self.unscored} of the file's tokens.")
        return "\n".join(lines)


@dataclass(frozen=True)
class _LogScores:
    tokens: list[str]
    trajectories: int
    sums: list[float]  # [COLUMNS] over the scenes, of each scene's mean
    rows: str


def score_split(source: str, split: Split, output: Path, device: str = "cpu", workers: int | None = None) -> Result:
    """Write the devkit's CSV for a file of trajectories or one of BASELINES; or nothing, if any scene fails."""
    if split.filter.num_future_frames < FUTURE_FRAMES:
        raise InputError(f"{split.name} has no {FUTURE_FRAMES} future frames, so only the leaderboard can score it.")
    if output.suffix != ".csv" or output.is_dir():
        raise InputError(f"{output}: the output must be a file whose name ends in .csv.")
    several, unscored = False, 0
    if source not in BASELINES:
        path = Path(source).absolute()
        if not path.is_file():
            raise InputError(f"{source}: no such file. Give an .npz, a submission.pkl, or {', '.join(BASELINES)}.")
        source, given = str(path), frozenset(open_trajectories(path))
        if not given:
            raise InputError(f"{path} holds no trajectory.")
        tokens = split.filter.tokens or given  # where the split lists no tokens, the file says which are meant
        split = replace(split, filter=msgspec.structs.replace(split.filter, tokens=tokens))
        several, unscored = count_candidates(path, tokens) > 1, len(given - tokens)

    workers = workers or (joblib.cpu_count() if device == "cpu" else WORKERS_A_GPU)
    pool = joblib.Parallel(min(workers, len(split.logs)), return_as="generator", batch_size=1)
    shared = replace(split, logs=())
    unfinished = output.absolute().with_name(f".unfinished-{output.name}")  # each log's scores, to resume from
    asked = [source, source in BASELINES or Path(source).stat().st_mtime_ns, str(split.maps), split.filter]
    saved = unfinished / hashlib.sha256(msgspec.json.encode(asked, order="deterministic")).hexdigest()
    tasks = (joblib.delayed(_score_once)(saved, log, shared, source, several, device) for log in split.logs)
    found: list[str] = []
    failures: dict[str, InputError] = {}
    sums, trajectories = np.zeros(len(COLUMNS)), 0
    with atomic_path(output) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        file.write(_csv([["token", *["candidate"] * several, "valid", *COLUMNS]]))
        for scores, log in zip(progress(pool(tasks), "Scoring", len(split.logs)), split.logs, strict=True):
            if isinstance(scores, InputError):
                failures[log.stem] = scores
                continue
            file.write(scores.rows)
            found += scores.tokens
            sums, trajectories = sums + scores.sums, trajectories + scores.trajectories
        if failures:
            raise InputError(f"{next(iter(failures.values()))}\nNo score, as {listing(failures, 'log')} failed.")
        shutil.rmtree(unfinished, ignore_errors=True)
        split.require_all(found)
        means = (sums / len(found)).tolist()
        file.write(_csv([["average", *[""] * several, True, *means]]))
    return Result(len(found), trajectories, dict(zip(COLUMNS.values(), means, strict=True)), unscored)


def _score_once(
    saved: Path, path: Path, split: Split, source: str, several: bool, device: str
) -> _LogScores | InputError:
    """An error is returned, so that the other logs' errors are counted too."""
    file = saved / f"{path.stem}-{path.stat().st_mtime_ns}.json"
    if file.exists():
        return msgspec.json.decode(file.read_bytes(), type=_LogScores)
    try:
        scores = _score_log(Log(path), split, source, several, device)
    except InputError as error:
        return error
    with atomic_path(file) as partial:
        partial.write_bytes(msgspec.json.encode(scores))
    return scores


def _score_log(log: Log, split: Split, source: str, several: bool, device: str) -> _LogScores:
    tokens, tables = [], []
    for batch in logged_scenes(log, list(split.filter.frames(log)), split.maps):
        tokens += [log.tokens[each.frame] for each in batch]
        tables += _tables(batch, [_trajectories(source, log, each) for each in batch], device)
    rows = [
        [token, *[candidate] * several, True, *(f"{value:.7g}" if value % 1 else value for value in values)]
        for token, table in zip(tokens, tables, strict=True)
        for candidate, values in enumerate(table.tolist())
    ]
    sums = sum((table.mean(0, dtype=float) for table in tables), np.zeros(len(COLUMNS)))
    return _LogScores(tokens, len(rows), sums.tolist(), _csv(rows))


def _trajectories(source: str, log: Log, logged: LoggedScene) -> Array:
    """[N, 8, 3]"""
    if source == "human":
        poses = log.human(logged.frame)
    elif source == "pdm-closed":
        poses = logged.reference
    elif source == "constant-velocity":
        poses = np.outer(WAYPOINT_TIMES, [np.hypot(*logged.scene.velocity), 0, 0])
    else:
        poses = open_trajectories(Path(source))[log.tokens[logged.frame]]()
    return np.asarray(poses, float).reshape(-1, WAYPOINTS, 3)


def _tables(batch: Sequence[LoggedScene], candidates: Sequence[Array], device: str) -> list[Array]:
    """[N, COLUMNS] for each scene, whose N may differ."""
    most, tables = max(map(len, candidates)), []
    step = max(_TRAJECTORIES_A_CALL // most, 1)
    for start in range(0, len(batch), step):
        some = candidates[start : start + step]
        padded = torch.as_tensor(np.stack([np.resize(poses, (most, WAYPOINTS, 3)) for poses in some]), device=device)
        scores = score([each.scene for each in batch[start : start + step]], padded)
        table = torch.stack([getattr(scores, name) for name in COLUMNS.values()], -1).cpu().numpy()
        tables += [rows[: len(poses)] for rows, poses in zip(table, some, strict=True)]
    return tables


def _csv(rows: Sequence[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()
