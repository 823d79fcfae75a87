"""Making sure that an output folder is a command's own, before anything in it is overwritten."""

import fcntl
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from emplan_ros.core.errors import InputError
from emplan_ros.core.files import read_json, write_json

_MARK = ".emplan-"  # an empty file, whose name ends in the command's
_VISIBLE = "[!.]*"
_SPOKEN = {"replay": "`emplan replay` on one bag", "replay-many": "`emplan replay` on many bags"}
_held: ContextVar[tuple[ExitStack, set[Path]] | None] = ContextVar("held", default=None)


@contextmanager
def holding_folders() -> Iterator[None]:
    """No other process can claim a folder that the block has claimed, until the block ends or its process dies."""
    if _held.get():
        yield
        return
    with ExitStack() as locks:
        locks.callback(_held.reset, _held.set((locks, set())))
        yield


@holding_folders()
def claim_folder(folder: Path, command: str, writes: Sequence[str] = (_VISIBLE,)) -> None:
    """Create the folder, or take it for `emplan COMMAND` if that loses nothing but this command's earlier output.

    `writes` has glob patterns for what the command writes beside summary.json; by default, any name.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and the output is a folder. Choose another name.")
    folder.mkdir(parents=True, exist_ok=True)
    _lock(folder)
    marks = list(folder.glob(f"{_MARK}*"))
    owner = marks[0].name.removeprefix(_MARK) if marks and any(folder.glob(_VISIBLE)) else None
    if owner and owner != command:
        raise InputError(f"{folder} holds the output of {_spoken(owner)}. Choose another folder.")
    if owner is None:
        if at_risk := sorted(path.name for pattern in ("summary.json", *writes) for path in folder.glob(pattern)):
            raise InputError(
                f"{folder} is not empty: it holds {at_risk[0]}, and no {_MARK}{command} to show that "
                f"{_spoken(command)} wrote it. Choose another folder."
            )
        for mark in marks:
            mark.unlink(missing_ok=True)
    (folder / f"{_MARK}{command}").touch()


def keep_settings(folder: Path, record: Path, settings: Mapping[str, Any], begun: bool) -> None:
    """Write the settings to `record`; or, once the folder holds work to resume, require that they are those in it."""
    if begun:
        require_same_settings(folder, read_json(record), json.loads(json.dumps(settings)))
    else:
        write_json(record, settings)


def require_same_settings(folder: Path, before: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    """A setting that only one side has is no change while it is off, so that adding one strands no folder."""
    changed = [
        key
        for key in {**now, **before}
        if (before[key] != now[key] if key in before and key in now else before.get(key) or now.get(key))
    ]
    if changed:
        raise InputError(
            f"{folder} holds work done with other settings ({', '.join(changed)}). "
            "Repeat its command to resume it, or choose another folder."
        )


def _spoken(command: str) -> str:
    return _SPOKEN.get(command, f"`emplan {command}`")


def _lock(folder: Path) -> None:
    held, path = _held.get(), folder.resolve()
    assert held
    locks, folders = held
    if not folders.isdisjoint([path, *path.parents]):
        return
    descriptor = os.open(path, os.O_RDONLY)
    locks.callback(os.close, descriptor)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InputError(f"{folder} is in use by another `emplan` command. Wait for it, or choose another.") from None
    except OSError:  # Some clusters' file systems have no locks.
        return
    # Closing alone would leave the lock with any child that was forked meanwhile.
    locks.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
    folders.add(path)
