"""A file of anyone's trajectories, by scene token."""

import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from emplan_ros.core.errors import InputError
from emplan_ros.core.plan import WAYPOINTS
from emplan_ros.core.progress import progress
from emplan_ros.logs.navsim.splits import listing
from emplan_ros.logs.navsim.submission import read_submission

_FARTHEST_M = 1000.0


def open_trajectories(path: Path) -> Mapping[str, Any]:
    """A devkit submission, or an .npz whose arrays are read only as they are asked for. A process opens it once."""
    return _open(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=1)
def _open(path: Path, _modified_ns: int) -> Mapping[str, Any]:
    if path.suffix == ".pkl":
        return read_submission(path)
    if not zipfile.is_zipfile(path):
        raise InputError(f"{path} is neither a whole .npz nor a .pkl. Write it with numpy.savez(path, **by_token).")
    arrays: Mapping[str, Any] = np.load(path, allow_pickle=False)
    return arrays


def count_candidates(path: Path, tokens: Iterable[str]) -> int:
    """The most trajectories that any of these tokens has. Fails, naming and counting them, on any that are unusable."""
    trajectories, faults, most = open_trajectories(path), defaultdict(list), 0
    present = set(trajectories)
    for token in progress(sorted(tokens), "Checking"):
        try:
            poses = np.asarray(trajectories[token]).astype(float, casting="same_kind") if token in present else None
        except (ValueError, TypeError, zipfile.BadZipFile, zlib.error, EOFError):
            faults["no readable array of numbers"].append(token)
            continue
        if poses is None:
            faults["no trajectory"].append(token)
        elif poses.ndim > 3 or poses.shape[-2:] != (WAYPOINTS, 3) or not poses.size:
            faults[f"the shape {list(poses.shape)}"].append(token)
        elif not np.isfinite(poses).all():
            faults["NaN or infinity"].append(token)
        elif np.abs(poses).max() > _FARTHEST_M:
            faults[f"numbers over {_FARTHEST_M:.0f}"].append(token)
        else:
            most = max(most, poses.size // (WAYPOINTS * 3))
    if faults:
        found = "; ".join(f"{fault} for {listing(names, 'token')}" for fault, names in faults.items())
        cure = "Each token needs [8, 3] or [N, 8, 3]: x, y and heading in the ego frame, at 0.5 to 4 s."
        raise InputError(f"{path} has {found}.\n{cure}")
    return most
