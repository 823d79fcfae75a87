"""What `emplan score` writes: the devkit's CSV or an archive of labels, and beside it a record of the run."""

import csv
import hashlib
import io
import math
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

import msgspec
import numpy as np

from emplan_ros.core.errors import InputError
from emplan_ros.core.files import atomic_path
from emplan_ros.core.geometry import Array
from emplan_ros.core.tables import as_cell
from emplan_ros.scoring.aggregation import STAGES

HEADINGS = {
    "nc": "no_at_fault_collisions",
    "dac": "drivable_area_compliance",
    "ddc": "driving_direction_compliance",
    "tlc": "traffic_light_compliance",
    "ep": "ego_progress",
    "ttc": "time_to_collision_within_bound",
    "comfort": "comfort",
    "lk": "lane_keeping",
    "hc": "history_comfort",
    "ec": "two_frame_extended_comfort",
    "pdms": "score",
    "epdms": "score",
}
SUMMARY_ROWS = ("average", "average_all_frames", *(f"extended_pdm_score_{each}" for each in (*STAGES, "combined")))


class Record(msgspec.Struct):
    """It tells a result of ours from a file of the user's, and holds what the devkit's CSV leaves out."""

    sha256: str  # of the result
    metric: str
    split: str
    means: dict[str, float]
    logs: dict[str, list[str]]  # the tokens of each
    combined: dict[str, float]  # of two stages: for each logged scene, its score times that of its follow-ups


def record_path(output: Path) -> Path:
    return output.with_name(f"{output.name}.json")


def read_record(output: Path) -> Record | None:
    """None unless the file is as `emplan score` left it."""
    record = _any_record(output)
    return record if record and output.is_file() and record.sha256 == _sha256(output) else None


def write_record(output: Path, record: Record) -> None:
    with atomic_path(record_path(output)) as partial:
        partial.write_bytes(msgspec.json.encode(msgspec.structs.replace(record, sha256=_sha256(output))) + b"\n")


def require_free(output: Path) -> None:
    """Only an earlier result, unchanged since, may be replaced."""
    if output.suffix not in (".csv", ".npz") or output.is_dir():
        raise InputError(f"{output}: the output must be a file whose name ends in .csv or .npz.")
    if output.exists() and output.stat().st_size and not read_record(output):
        raise InputError(f"{output} exists, and is not as `emplan score` wrote it. Choose another name, or delete it.")
    if record_path(output).exists() and not _any_record(output):
        raise InputError(f"{record_path(output)} exists, and `emplan score` did not write it. Choose another name.")


def _any_record(output: Path) -> Record | None:
    try:
        return msgspec.json.decode(record_path(output).read_bytes(), type=Record)
    except (OSError, msgspec.DecodeError, UnicodeDecodeError):
        return None


def _sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


class SceneWriter(Protocol):
    def __call__(self, token: str, table: Array, /) -> object:
        """Add a scene's [trajectories, columns] scores."""


@contextmanager
def part_writer(path: Path, columns: Sequence[str], several: bool) -> Iterator[SceneWriter]:
    """For a share of the result, which `join_rows` or `join_archives` takes up."""
    with atomic_path(path) as partial:
        if path.suffix == ".csv":
            with partial.open("w", encoding="utf-8", newline="") as file:
                yield lambda token, table: file.write(csv_rows(token, table, several))
            return
        with _new_archive(partial) as archive:

            def add(token: str, table: Array) -> None:
                # Column after column, the few values that most scores take compress to almost nothing.
                kind = np.dtype([(name, np.float16, (len(table),)) for name in columns])
                with archive.open(f"{token}.npy", "w") as file:
                    np.lib.format.write_array(file, np.array(tuple(table.T), kind))

            yield add


def csv_rows(token: str, table: Array, several: bool = False) -> str:
    """Without the running index. NaN is an empty cell."""
    text = io.StringIO()
    writer, keys = csv.writer(text, lineterminator="\n"), [as_cell(token)]
    for number, values in enumerate(table.tolist()):
        if several:
            keys[1:] = ["" if token in SUMMARY_ROWS else str(number)]
        writer.writerow([*keys, True, *map(_cell, values)])
    return text.getvalue()


def _cell(value: float) -> object:
    return "" if math.isnan(value) else f"{value:.7g}" if value % 1 else value


def join_rows(path: Path, headings: Sequence[str], parts: Iterable[Path | str]) -> None:
    """From files or texts of `csv_rows`. As pandas does for the devkit, it numbers the rows in an unnamed column."""
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(["", *headings]) + "\n")
        texts = (part if isinstance(part, str) else part.read_text("utf-8") for part in parts)
        file.writelines(
            f"{number},{row}\n" for number, row in enumerate(r for text in texts for r in text.splitlines())
        )


def join_archives(path: Path, parts: Iterable[Path]) -> None:
    with _new_archive(path) as archive:
        for part in parts:
            with zipfile.ZipFile(part) as source:
                for name in source.namelist():
                    archive.writestr(name, source.read(name))


def _new_archive(path: Path) -> zipfile.ZipFile:
    return zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1)
