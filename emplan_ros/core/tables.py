"""CSV files that are safe to open in a spreadsheet."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from emplan_ros.core.files import atomic_path

_FORMULA = tuple("=+-@\t\r")


def as_cell(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA) else value


@contextmanager
def table_writer(path: Path, columns: Sequence[str]) -> Iterator[Callable[[Iterable[Iterable[object]]], None]]:
    """Yield a function that adds rows. The file appears once the block has succeeded."""
    with atomic_path(path) as partial, partial.open("w", encoding="utf-8", errors="replace", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(columns)
        yield lambda rows: table.writerows(map(as_cell, row) for row in rows)
