"""A file of anyone's trajectories: by scene token, or one vocabulary for all scenes."""

import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import Array
from emplan_ros.core.progress import progress
from emplan_ros.logs.navsim.splits import listing
from emplan_ros.logs.navsim.submission import read_submission
from emplan_ros.scoring.scorer import POSE_COUNTS

_FARTHEST_M = 1000.0
_LARGEST_HEADING = 4 * np.pi  # however radians are wrapped, they stay below this
_FORM = "[N, 8, 3] or [N, 40, 3] x, y (m) and heading (rad) in the ego frame, every 0.5 or 0.1 s up to 4 s."


def open_trajectories(path: Path) -> dict[str, Callable[[], Array]]:
    """For each token of a devkit submission or an .npz, a function that reads its poses. A process opens it once."""
    return _open(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=1)
def _open(path: Path, _modified_ns: int) -> dict[str, Callable[[], Array]]:
    if path.suffix.lower() == ".pkl":
        return {token: partial(np.asarray, poses) for token, poses in read_submission(path).items()}
    try:
        archive = zipfile.ZipFile(path)
    except zipfile.BadZipFile as error:
        cure = "Write it with numpy.savez(path, **by_token)."
        raise InputError(f"{path} is neither a whole .npz nor a .pkl. {cure}") from error

    def read(name: str) -> Array:
        # Before NumPy 2.3, numpy.load searches a list for each name, which for navtrain's takes minutes.
        with archive.open(name) as file:
            return np.lib.format.read_array(file, allow_pickle=False)

    return {name.removesuffix(".npy"): partial(read, name) for name in archive.namelist()}


@lru_cache(maxsize=1)
def _vocabulary(path: Path, _modified_ns: int) -> Array:
    try:
        with path.open("rb") as file:
            poses = np.lib.format.read_array(file, allow_pickle=False).astype(float, casting="same_kind")
    except (ValueError, TypeError, EOFError) as error:
        raise InputError(f"{path} is not a whole array of numbers. Write it with numpy.save(path, poses).") from error
    if fault := _fault(poses):
        raise InputError(f"{path} has {fault}.\nA vocabulary needs {_FORM}")
    return poses.reshape(-1, *poses.shape[-2:])


def read_vocabulary(path: Path) -> Array:
    """The [N, 8 or 40, 3] trajectories of an .npy, which all scenes share. A process reads it once."""
    return _vocabulary(path, path.stat().st_mtime_ns)


def count_candidates(path: Path, tokens: Iterable[str]) -> int:
    """The most trajectories that any of these tokens has. Fails, naming and counting them, on any that are unusable."""
    trajectories, faults, most = open_trajectories(path), defaultdict(list), 0
    for token in progress(sorted(tokens), "Checking"):
        try:
            poses = trajectories[token]().astype(float, casting="same_kind") if token in trajectories else None
        except (ValueError, TypeError, zipfile.BadZipFile, zlib.error, EOFError):
            faults["no readable array of numbers"].append(token)
            continue
        if poses is None:
            faults["no trajectory"].append(token)
        elif fault := _fault(poses):
            faults[fault].append(token)
        else:
            most = max(most, len(poses) if poses.ndim == 3 else 1)
    if faults:
        found = "; ".join(f"{fault} for {listing(names, 'token')}" for fault, names in faults.items())
        raise InputError(f"{path} has {found}.\nEach token needs [8, 3], [40, 3], or several: {_FORM}")
    return most


def _fault(poses: Array) -> str | None:
    if poses.ndim > 3 or poses.shape[-2:] not in [(count, 3) for count in POSE_COUNTS] or not poses.size:
        return f"the shape {list(poses.shape)}"
    if not np.isfinite(poses).all():
        return "NaN or infinity"
    if np.abs(poses).max() > _FARTHEST_M:
        return f"numbers over {_FARTHEST_M:.0f}"
    if np.abs(poses[..., 2]).max() > _LARGEST_HEADING:
        return "headings that look like degrees"
    return None
