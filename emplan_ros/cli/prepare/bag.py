from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from emplan_ros.cli._bags import CalibrationFile, Cameras, Lidar, Odometry
from emplan_ros.core.errors import InputError


def bag(
    bags: Annotated[list[Path], Argument(help="Bags, or folders of bags.")],
    output: Annotated[Path, Option("--output", "-o", help="The dataset's folder.")],
    weights: Annotated[str | None, Option(help="The checkpoint to be fine-tuned, whose view the strips take.")] = None,
    preset: Annotated[str | None, Option(help="Without --weights: `small` (the default) or `paper`.")] = None,
    cameras: Cameras = None,
    odometry: Odometry = None,
    lidar: Lidar = None,
    calibration: CalibrationFile = None,
    rate: Annotated[float, Option(min=0.01, max=1000, help="Samples a second, at most.")] = 2.0,
    turn: Annotated[
        float, Option(min=0, max=20, metavar="DEGREES", help="Turn every second training sample by up to this much.")
    ] = 0.0,
    validation: Annotated[float, Option(min=0, max=1, help="The share of the drives to hold out; 1 for a test.")] = 0.1,
    leave_out: Annotated[Path | None, Option(help="A YAML file of the stretches that are not to be learnt.")] = None,
    engaged: Annotated[
        str | None, Option(help="The Bool or ControlModeReport topic that says when no human drove; or `none`.")
    ] = None,
    workers: Annotated[int | None, Option(min=1, help="Processes. By default, one a core.")] = None,
    device: Annotated[
        str, Option(help="For the segmenter of weights such as `road`: auto, cpu, cuda or cuda:N.")
    ] = "auto",
) -> None:
    """Make a dataset from bags, labelled with where the car drove."""
    from emplan_ros.core.rig import standard_rig
    from emplan_ros.dataset import Dataset
    from emplan_ros.logs.bags.inputs import Choices
    from emplan_ros.logs.bags.left_out import load_stretches
    from emplan_ros.policy import config
    from emplan_ros.policy.checkpoint import Checkpoint
    from emplan_ros.policy.onnx_policy import load_weights
    from emplan_ros.runs.prepare_bag import prepare_bags
    from emplan_ros.sensors.calibration import Calibration

    if weights and preset:
        raise InputError("--weights and --preset both set the strip's size. Give one of them.")
    if preset == "road":
        raise InputError("That preset needs its segmenter. Give --weights road instead.")
    segmented_for = None
    if weights:
        checkpoint = load_weights(weights)
        if isinstance(checkpoint, Checkpoint) and checkpoint.policy.config.segmenter:
            segmented_for = checkpoint.policy
        rig, size = checkpoint.rig, checkpoint.strip_size
    else:
        rig, size = standard_rig(), config.preset(preset or "small").strip_size
    choices, mounting = Choices(cameras or (), odometry, lidar=lidar), Calibration.load(calibration)
    report = prepare_bags(
        bags,
        output,
        rig,
        size,
        choices,
        mounting,
        rate,
        validation,
        workers,
        turn,
        segmented_for,
        device,
        engaged,
        load_stretches(leave_out),
    )
    print(report)
    if "val" not in report.splits:
        print("No drive is held out, so training will have no validation figures.")
    if scenes := Dataset(output).has("scene").sum():
        print(f"All train imitation; {scenes} have a LiDAR scene and train the rules too. None trains the BEV map.")
    else:
        print("With no LiDAR scenes, these samples train imitation, and not NC, DAC, EP, TTC, comfort or the BEV map.")
