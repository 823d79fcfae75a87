"""The options that name NAVSIM scenes."""

from pathlib import Path
from typing import Annotated

from typer import Option

Root = Annotated[Path | None, Option(help="The NAVSIM download. [default: $OPENSCENE_DATA_ROOT]")]
SplitName = Annotated[
    str,
    Option(
        help="navtrain, navtest, navmini, navhard_two_stage, warmup_two_stage, private_test_hard_two_stage, "
        "warmup_test_e2e, private_test_e2e, mini, trainval or test."
    ),
]
MetricName = Annotated[
    str | None, Option(help="pdms (NAVSIM v1) or epdms (v2). [default: pdms, but epdms with reactive traffic]")
]
TrafficName = Annotated[
    str | None, Option(help="replay (of the log) or reactive. [default: replay, but reactive in two stages]")
]
Filter = Annotated[
    Path | None, Option(help="A scene filter in the devkit's YAML. [default: the split's own, in $NAVSIM_DEVKIT_ROOT]")
]
Workers = Annotated[int | None, Option(min=1, help="Processes. [default: one a core]")]
