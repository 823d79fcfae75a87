"""Exported models, kept from one start to the next. The cache may be missing, damaged or read-only."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from zipfile import ZipFile

import torch

from emplan_ros.core.files import atomic_path

KEPT = 32  # the most recently used; a segmenter takes 90 MB, and the others under 2


def cached(key: str, export: Callable[[], bytes]) -> bytes:
    """What `export` gives. It is called only if no whole model is kept under the key."""
    # Whatever is wrong with a file, exporting again is the cure. A zip file has a checksum, which ONNX has not.
    with suppress(Exception), ZipFile(path := cache_folder() / f"model-{key}.zip") as archive:
        with suppress(OSError):
            os.utime(path)
        return archive.read("model.onnx")
    model = export()
    with suppress(OSError, RuntimeError):  # the latter, where there is no home
        with atomic_path(cache_folder() / f"model-{key}.zip") as partial, ZipFile(partial, "w") as archive:
            archive.writestr("model.onnx", model)
        for old in sorted(cache_folder().glob("model-*.zip"), key=os.path.getmtime)[:-KEPT]:
            old.unlink()
    return model


def identity(*facts: object) -> str:
    """A key of all that an exported model depends on. That includes our source, which people edit between releases."""
    package = Path(__file__).parents[1]
    folders = [*sorted(package.glob("policy/*.py")), *sorted(package.glob("inference/*.py"))]
    sources = map(Path.read_bytes, [*folders, package / "core/plan.py", package / "core/classes.py"])
    return hashlib.sha256(b"".join([repr((*facts, torch.__version__)).encode(), *sources])).hexdigest()[:32]


def cache_folder() -> Path:
    if named := os.environ.get("EMPLAN_CACHE"):
        return Path(named).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "emplan")
