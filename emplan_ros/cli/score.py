from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from emplan_ros.cli._navsim import Filter, MetricName, Root, SplitName, TrafficName, Workers


def score(
    trajectories: Annotated[
        str,
        Argument(
            help="An .npz from token to [8,3] or [N,8,3], an .npy of [N,8,3] for all scenes, a submission.pkl, human, "
            "pdm-closed or constant-velocity. 40 poses do as well as 8."
        ),
    ],
    split: SplitName,
    output: Annotated[Path, Option("--output", "-o", help="A .csv with the devkit's columns, or a compact .npz.")],
    metric: MetricName = None,
    traffic: TrafficName = None,
    navsim: Root = None,
    filter: Filter = None,
    device: Annotated[str, Option(help="cuda pays off with thousands of candidates a token.")] = "cpu",
    workers: Workers = None,
) -> None:
    """Give anyone's trajectories NAVSIM's score: v1's PDMS or v2's EPDMS.

    It needs the logs and the maps, but no images, no metric cache and no devkit.
    """
    from emplan_ros.logs.navsim.splits import TWO_STAGE, find_split
    from emplan_ros.runs.score import score_split
    from emplan_ros.scoring.metric import Metric

    if device != "cpu":  # which needs no torch, and so starts in half the time
        from emplan_ros.core.device import choose_device

        device = str(choose_device(device))
    chosen = Metric.chosen(metric, traffic, split in TWO_STAGE)
    scenes = find_split(navsim, split, filter)
    print(score_split(trajectories, scenes, output, device, workers, chosen))
    print(f"Wrote {output}.")
