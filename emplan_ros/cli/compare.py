from pathlib import Path
from typing import Annotated

from typer import Argument

Result = Annotated[Path, Argument(help="A CSV of `emplan score` or of NAVSIM's devkit, or `evaluate`'s scenes.csv.")]


def compare(first: Result, second: Result) -> None:
    """Compare two results on the same scenes, with an interval for each difference."""
    from emplan_ros.runs.compare import compare

    print(compare(first, second))
