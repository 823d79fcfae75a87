from pathlib import Path
from typing import Annotated

from typer import Option

from emplan_ros.cli._navsim import Filter, Root, SplitName, Workers
from emplan_ros.core.errors import InputError


def navsim(
    split: SplitName,
    output: Annotated[Path, Option("--output", "-o", help="The dataset folder. Repeat the command to resume.")],
    navsim: Root = None,
    filter: Filter = None,
    preset: Annotated[str | None, Option(help="Make strips for this model: paper or small. [default: paper]")] = None,
    weights: Annotated[str | None, Option(help="Make strips for this checkpoint instead.")] = None,
    validation_fraction: Annotated[
        float | None, Option(min=0, max=1, help="Of the logs. [default: navtrain's official lists, or else 0.2]")
    ] = None,
    workers: Workers = None,
) -> None:
    """Prepare a split of a NAVSIM download.

    It needs the logs, the maps, and the three front images of each scene's current frame.
    """
    from emplan_ros.logs.navsim.splits import find_split
    from emplan_ros.policy import config
    from emplan_ros.policy.onnx_policy import load_weights
    from emplan_ros.runs.prepare_navsim import prepare_navsim

    if preset and weights:
        raise InputError("--preset and --weights both give the strip's size. Pass only one.")
    model = load_weights(weights) if weights else config.preset(preset or "paper")
    print(prepare_navsim(find_split(navsim, split, filter), output, model.strip_size, validation_fraction, workers))
