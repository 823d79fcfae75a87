from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from emplan_ros.cli._navsim import Filter, Root, SplitName, Workers


def score(
    trajectories: Annotated[
        str,
        Argument(
            help="An .npz from token to [8,3] or [N,8,3], a submission.pkl, human, pdm-closed or constant-velocity."
        ),
    ],
    split: SplitName,
    output: Annotated[Path, Option("--output", "-o", help="The .csv file to write, with the devkit's columns.")],
    navsim: Root = None,
    filter: Filter = None,
    device: Annotated[str, Option(help="cuda pays off with thousands of candidates a token.")] = "cpu",
    workers: Workers = None,
) -> None:
    """Give anyone's trajectories NAVSIM v1's PDM score.

    It needs the logs and the maps, but no images, no metric cache and no devkit.
    """
    from emplan_ros.core.device import choose_device
    from emplan_ros.logs.navsim.splits import find_split
    from emplan_ros.runs.score import score_split

    print(score_split(trajectories, find_split(navsim, split, filter), output, str(choose_device(device)), workers))
    print(f"Wrote {output}.")
