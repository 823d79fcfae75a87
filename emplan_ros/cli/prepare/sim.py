from pathlib import Path
from typing import Annotated, Literal

from typer import Option


def sim(
    output: Annotated[Path, Option("--output", "-o", help="The dataset folder. Repeat the command to resume.")],
    samples: Annotated[int, Option(min=1, help="How many to record.")] = 2000,
    split: Annotated[Literal["train", "val", "test"], Option(help="No town is in two splits.")] = "train",
    seed: Annotated[int, Option(min=0, help="Another seed gives other towns and drives.")] = 0,
    weights: Annotated[
        str | None, Option(help="Let this policy drive, while the expert labels. With --behavior, record its speeds.")
    ] = None,
    map: Annotated[
        Path | None, Option(help="An OpenDRIVE or SUMO map, or a folder of them, in place of generated towns.")
    ] = None,
    workers: Annotated[int | None, Option(min=1, help="Processes. [default: one a core]")] = None,
    behavior: Annotated[bool, Option("--behavior", help="Record decisions, for the behaviour model.")] = False,
    lidar: Annotated[bool, Option("--lidar", help="Point clouds, which --behavior records in any case.")] = False,
    preset: Annotated[
        Literal["small", "road"] | None, Option(help="`road` records class pictures. [default: small, or the weights']")
    ] = None,
) -> None:
    """Record the simulator's expert.

    Training samples start from displaced poses and wrong speeds; val and test are undisturbed drives.
    """
    from emplan_ros.runs.prepare_sim import prepare_sim

    print(prepare_sim(output, samples, split, seed, weights, map, workers, behavior, lidar, preset))
