from pathlib import Path
from typing import Annotated

from typer import Option

from emplan_ros.core.errors import InputError


def bench(
    output: Annotated[Path, Option("--output", "-o", help="The folder for summary.json.")],
    device: Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")] = "auto",
    preset: Annotated[str | None, Option(help="With random weights. [default: paper on CUDA, else small]")] = None,
    weights: Annotated[str | None, Option(help="A checkpoint to time instead of a preset.")] = None,
    behavior: Annotated[str | None, Option(help="A behaviour model, or `sim`, to time instead of the planner.")] = None,
    frame: Annotated[list[Path] | None, Option(help="A JPEG for each camera, from the left. [default: noise]")] = None,
    dataset: Annotated[Path | None, Option(help="Scenes for the scorer or --behavior. [default: generated]")] = None,
    seconds: Annotated[float, Option(min=0, help="Spent timing each path.")] = 2.0,
    stock_compile: Annotated[bool, Option(help="Also time stock torch.compile, which needs a C++ compiler.")] = True,
) -> None:
    """Time the tuned path on this machine, beside the plain one and stock torch.compile, and the scorer."""
    from rich.console import Console
    from rich.table import Table

    from emplan_ros.core.device import choose_device
    from emplan_ros.core.files import write_summary
    from emplan_ros.core.folder import claim_folder
    from emplan_ros.core.plan import HEADS
    from emplan_ros.core.rig import standard_rig
    from emplan_ros.policy import config
    from emplan_ros.policy.checkpoint import Checkpoint
    from emplan_ros.policy.model import Policy
    from emplan_ros.runs.bench import bench_planner
    from emplan_ros.runs.bench_scorer import bench_scorer

    if behavior and (weights or preset or frame):
        raise InputError("--behavior times only the behaviour model. Leave out --weights, --preset and --frame.")
    chosen = choose_device(device)
    preset = preset or ("paper" if chosen.type == "cuda" else "small")
    claim_folder(output, "bench", writes=())
    if behavior:
        from emplan_ros.runs.bench_behavior import bench_behavior

        summary = bench_behavior(behavior, device, dataset, seconds)
        closing = (
            "That is {decisions_per_s} decisions a second. "
            "The two paths answer {answered_alike} of {questions} questions alike."
        )
    else:
        checkpoint = (
            Checkpoint.load(weights) if weights else Checkpoint(Policy(config.preset(preset)), standard_rig(), HEADS)
        )
        summary = bench_planner(checkpoint, device, frame or [], seconds, stock_compile)
        summary |= bench_scorer(chosen, dataset) | {"model": weights or preset}
        closing = (
            "The scorer takes {scorer_trajectories_per_s:,.0f} trajectories a second. Frames are JPEGs unless raw."
        )
    write_summary(output, summary)

    paths = ("plain", "tuned") if behavior else ("plain", "stock_compile", "tuned")
    table = Table("median (99th percentile), ms", *paths, "speed-up", box=None)
    for task, times in summary["milliseconds"].items():
        cells = [f"{times[path]['median']:.1f} ({times[path]['p99']:.1f})" if path in times else "" for path in paths]
        speedups = (summary.get(f"{task}_speedup{over}") for over in ("", "_over_stock"))
        table.add_row(task.replace("_", " "), *cells, ", ".join(f"{each}x" for each in speedups if each))
    Console().print(table)
    print(closing.format(**summary))
    print(f"Wrote {output / 'summary.json'}.")
