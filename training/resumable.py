"""Evaluating in batches that are kept on disk, so that an interrupted evaluation goes on where it was."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from emplan_ros.core.files import atomic_path
from emplan_ros.core.geometry import Array
from emplan_ros.core.progress import progress

BATCH = 16
UNFINISHED = ".unfinished-evaluation"


def in_batches(measure: Callable[[range], dict[str, Any]], count: int, folder: Path, identity: str) -> dict[str, Array]:
    """The named arrays that `measure` gives for rows 0 to `count`, joined. `identity` is all that they depend on."""
    name, batches = hashlib.sha256(identity.encode()).hexdigest()[:16], []
    for start in progress(range(0, count, BATCH), "Evaluating"):
        path = folder / f"{name}-{start}.npz"
        if not path.exists():
            with atomic_path(path) as partial:
                np.savez(partial, **measure(range(count)[start : start + BATCH]))
        with np.load(path) as saved:
            batches.append(dict(saved))
    return {key: np.concatenate([batch[key] for batch in batches]) for key in batches[0]}
