"""Writing outputs so that an interrupted write never passes for a whole file."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from emplan_ros.core.errors import NO_ROOM


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary sibling with the same suffix, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield partial
        partial.replace(path)
    except OSError as error:
        if partial.name in str(error.filename) or (error.errno in NO_ROOM and error.filename is None):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        partial.unlink(missing_ok=True)


def remove_partials(folder: Path) -> None:
    """Delete what a killed process was writing, in and beneath a folder that nothing is writing to now."""
    for partial in list(folder.rglob(".partial-*")):
        if partial.is_dir():
            shutil.rmtree(partial)
        else:
            partial.unlink(missing_ok=True)


def write_json(path: Path, content: Mapping[str, object]) -> None:
    with atomic_path(path) as partial:
        partial.write_text(json.dumps(content, indent=2, allow_nan=False) + "\n", encoding="utf-8")


def write_summary(folder: Path, summary: Mapping[str, object]) -> None:
    """Write the `summary.json` that every output folder has."""
    write_json(folder / "summary.json", summary)


def read_json(path: Path) -> dict[str, Any]:
    """Empty where the file is missing, damaged or not a JSON object."""
    try:
        content = json.loads(path.read_bytes())
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, ValueError):
        return {}
    return content if isinstance(content, dict) else {}
