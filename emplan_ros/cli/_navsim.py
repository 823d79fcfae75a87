"""The options that name NAVSIM scenes."""

from pathlib import Path
from typing import Annotated

from typer import Option

Root = Annotated[Path | None, Option(help="The NAVSIM download. [default: $OPENSCENE_DATA_ROOT]")]
SplitName = Annotated[
    str, Option(help="navtrain, navtest, navmini, warmup_test_e2e, private_test_e2e, mini, trainval or test.")
]
Filter = Annotated[
    Path | None, Option(help="A scene filter in the devkit's YAML. [default: the split's own, in $NAVSIM_DEVKIT_ROOT]")
]
Workers = Annotated[int | None, Option(min=1, help="Processes. [default: one a core]")]
