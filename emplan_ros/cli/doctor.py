import importlib.util
import math
import shlex
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from emplan_ros.cli._bags import CalibrationFile, Cameras, Lidar, Odometry
from emplan_ros.core.errors import InputError
from emplan_ros.core.folder import claim_folder


def doctor(
    bag: Annotated[Path | None, Argument(help="A bag. Without one, the live ROS graph is examined.")] = None,
    weights: Annotated[str | None, Option(help="The checkpoint whose view to check. By default, nuPlan's.")] = None,
    output: Annotated[Path, Option("--output", "-o", help="The folder for the picture.")] = Path("out/doctor"),
    cameras: Cameras = None,
    odometry: Odometry = None,
    route: Annotated[str | None, Option(help="The route's nav_msgs/Path topic, where its name does not tell.")] = None,
    lidar: Lidar = None,
    calibration: CalibrationFile = None,
    seconds: Annotated[float | None, Option(min=0.1, help="How long to listen: 5, or the whole bag.")] = None,
    navsim: Annotated[Path | None, Option(help="Check this NAVSIM download instead, and score a fixed driver.")] = None,
) -> None:
    """Check the planner's inputs, and say what to change. Ends with status 1 if there is a problem."""
    if navsim:
        if bag:
            raise InputError("--navsim checks a download, and no bag. Give only one of them.")
        from emplan_ros.runs.doctor_navsim import check_download

        checkup = check_download(navsim, output)
        print(checkup)
        raise Exit(1 if checkup.problems else 0)

    from emplan_ros.core.rig import standard_rig
    from emplan_ros.logs.bags.inputs import Choices, find_inputs
    from emplan_ros.logs.bags.reader import Bag
    from emplan_ros.runs.doctor import Examination, as_text
    from emplan_ros.sensors.calibration import Calibration

    new_examination = partial(Examination, rig=standard_rig(), strip_size=(1024, 256))
    segment, caveat = None, None
    if weights:
        from emplan_ros.core.device import choose_device
        from emplan_ros.planning.planner import tuned_segmenter
        from emplan_ros.policy.checkpoint import Checkpoint
        from emplan_ros.policy.onnx_policy import load_weights

        checkpoint = load_weights(weights)
        caveat = checkpoint.caveat
        if isinstance(checkpoint, Checkpoint):
            segment = tuned_segmenter(checkpoint.policy, choose_device("cpu"))
        new_examination = partial(
            Examination,
            rig=checkpoint.rig,
            strip_size=checkpoint.strip_size,
            top_speed_mps=checkpoint.top_speed_mps,
            fitness=checkpoint.fitness,
            reads_classes=segment is not None,
        )
    choices = Choices(cameras or (), odometry, route, lidar)
    new_examination = partial(new_examination, calibration=Calibration.load(calibration))
    claim_folder(output, "doctor", writes=["strip.png", "lidar.png"])
    if bag:
        opened = Bag.open(bag)
        examination = new_examination(find_inputs(opened, choices))
        examination.read(opened, seconds or math.inf, lidar)
    elif importlib.util.find_spec("rclpy"):
        from emplan_ros.nodes.doctor import examine

        examination = examine(choices, new_examination, seconds or 5.0)
    else:
        raise InputError("A live graph needs ROS 2, and none is sourced. Source it, or name a bag.")
    summary = examination.report(output, segment)
    print(as_text(summary))
    if caveat:
        print(caveat)
    if summary["problems"]:
        raise Exit(1)
    arguments = [f"weights:={weights or 'FILE'}"]
    if calibration:
        arguments.append(f"calibration:={calibration}")
    print(f"Ready: ros2 launch emplan_ros planner.launch.py {shlex.join(arguments)} {summary['launch_arguments']}")
