"""Making sure that an output folder is a command's own, before anything in it is overwritten."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from emplan_ros.core.errors import InputError
from emplan_ros.core.files import read_json, write_json

_MARK = ".emplan-"  # an empty file, whose name ends in the command's
_VISIBLE = "[!.]*"
# A folder that has no mark, such as one copied without its hidden files, is known by a key in one of its files.
_SIGNS = {
    "prepare": ("manifest.json", "format_version"),
    "train": ("settings.json", "datasets"),
    "drive": ("routes/settings.json", "driver"),
    "replay": ("summary.json", "replayed_s"),
    "evaluate": ("summary.json", "drivers"),
    "doctor": ("summary.json", "launch_arguments"),
    "bench": ("summary.json", "milliseconds"),
}


def claim_folder(folder: Path, command: str, writes: Sequence[str] = (_VISIBLE,)) -> None:
    """Create the folder, or take it for `emplan COMMAND` if that loses nothing but this command's earlier output.

    `writes` has glob patterns for what the command writes beside summary.json; by default, any name.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and the output is a folder. Choose another name.")
    marks = list(folder.glob(f"{_MARK}*"))
    owner = _owner(folder, marks) if any(folder.glob(_VISIBLE)) else None
    if owner not in (None, command):
        raise InputError(f"{folder} holds the output of `emplan {owner}`. Choose another folder.")
    if owner is None:
        if at_risk := sorted(path.name for pattern in ("summary.json", *writes) for path in folder.glob(pattern)):
            raise InputError(
                f"{folder} is not empty: it holds {at_risk[0]}, which `emplan {command}` did not write. "
                "Choose another folder."
            )
        for mark in marks:
            mark.unlink(missing_ok=True)
    folder.mkdir(parents=True, exist_ok=True)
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


def _owner(folder: Path, marks: Sequence[Path]) -> str | None:
    if marks:
        return marks[0].name.removeprefix(_MARK)
    return next((command for command, (name, key) in _SIGNS.items() if key in read_json(folder / name)), None)
