"""Random access to a prepared dataset."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import Array
from emplan_ros.core.plan import WAYPOINTS
from emplan_ros.dataset.lesson import Lesson
from emplan_ros.dataset.manifest import Manifest, shard_path
from emplan_ros.dataset.rows import SCHEMA, cloud_from, from_row, lesson_from
from emplan_ros.dataset.sample import Sample, Split

Part = Literal["expert", "bev", "scene", "scene_v2", "reference", "lesson", "cloud", "earlier_cloud"]


class Dataset:
    """The samples of one split, or of all. Shards are memory-mapped, and a sample is decoded when it is asked for."""

    def __init__(self, folder: Path, split: Split | None = None) -> None:
        self.folder, self.split = Path(folder), split
        self.manifest = Manifest.load(self.folder)
        if not self.manifest.finished:
            raise InputError(f"{folder} is unfinished. Run the same `emplan prepare` command again to complete it.")
        table = read_shards(self.folder, len(self.manifest.shards))
        self._columns = dict(zip(table.column_names, table.columns, strict=True))
        splits = table["split"].to_numpy()
        self._rows = np.flatnonzero(splits == split) if split else np.arange(len(splits))

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> Sample:
        row = {name: column[int(self._rows[index])] for name, column in self._columns.items()}
        try:
            return from_row(row, self.manifest.strip_size)
        except (OSError, ValueError) as error:
            raise InputError(f"{self.folder}: sample {row['token']} is damaged ({error}). Prepare it again.") from error

    def __iter__(self) -> Iterator[Sample]:
        return (self[index] for index in range(len(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process maps the shards for itself."""
        return Dataset, (self.folder, self.split)

    @property
    def tokens(self) -> list[str]:
        return list(self._columns["token"].to_numpy()[self._rows])

    @property
    def logs(self) -> list[str]:
        """The log of each sample."""
        return list(self._columns["log"].to_numpy()[self._rows])

    def has(self, part: Part) -> Array:
        """Which samples have this optional part."""
        valid: Array = self._columns[part].is_valid().to_numpy()[self._rows]
        return valid

    def experts(self) -> Array:
        """[n, 8, 3] paths of the samples that have one, without decoding any image."""
        paths = self._columns["expert"].take(self._rows).combine_chunks().flatten()
        return np.array(paths).reshape(-1, WAYPOINTS, 3)

    def statuses(self) -> Array:
        """[n, 8 to 10] each sample's `status`, without decoding any image."""
        return np.array(self._columns["status"].take(self._rows).combine_chunks().flatten()).reshape(
            len(self), -1 if len(self) else 8
        )

    def lessons(self) -> list[Lesson]:
        """Each sample's, without its pictures and cloud."""
        if not self.has("lesson").all():
            raise InputError(f"{self.folder} has no decisions. Make a dataset with `emplan prepare sim --behavior`.")
        return [lesson_from(self._columns["lesson"][int(row)]) for row in self._rows]

    def cloud(self, index: int) -> Array:
        """That of a sample which has one, without decoding any image."""
        return cloud_from(self._columns["cloud"][int(self._rows[index])])

    def digest(self) -> str:
        """The same wherever the files lie."""
        return hashlib.sha256(self.manifest.to_json() + "".join(self.tokens).encode()).hexdigest()

    def require_strip_size(self, strip_size: tuple[int, int]) -> None:
        """Refuse a dataset that does not fit the model."""
        if self.manifest.strip_size != tuple(strip_size):
            have, want = ("x".join(map(str, size)) for size in (self.manifest.strip_size, strip_size))
            raise InputError(
                f"{self.folder} holds {have} strips, but the model takes {want}. Prepare it again for that preset."
            )


def read_shards(folder: Path, count: int) -> pa.Table:
    tables = [SCHEMA.empty_table()]
    for path in (shard_path(folder, index) for index in range(count)):
        try:
            with pa.memory_map(str(path)) as file:  # the mapping outlives the descriptor
                tables.append(pa.ipc.open_file(file).read_all())
        except (OSError, pa.ArrowInvalid) as error:
            raise InputError(
                f"{path} is missing or damaged. Delete it, and run the same `emplan prepare` command again."
            ) from error
    return pa.concat_tables(tables, promote_options="default")  # a shard need not have every column
