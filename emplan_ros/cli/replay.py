import math
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from emplan_ros.cli._bags import CalibrationFile, Cameras, Lidar, Odometry
from emplan_ros.core.errors import InputError


def replay(
    bag: Annotated[Path, Argument(help="A bag's folder, or an .mcap, .db3 or .bag file.")],
    weights: Annotated[list[str], Option(help="A checkpoint file, or `sim`. Give it twice to compare two.")],
    output: Annotated[Path, Option("--output", "-o", help="The folder for the plans, the video and the report.")],
    fail_above: Annotated[
        float | None, Option(metavar="METRES", help="End with status 1 if a mean displacement is above this.")
    ] = None,
    cameras: Cameras = None,
    odometry: Odometry = None,
    route: Annotated[str | None, Option(help="The nav_msgs/Path topic that is the route.")] = None,
    lidar: Lidar = None,
    calibration: CalibrationFile = None,
    hindsight: Annotated[bool, Option(help="With no route, take commands from the driven path, or go forward.")] = True,
    start: Annotated[float, Option(min=0, metavar="SECONDS", help="Skip this much of the bag.")] = 0.0,
    duration: Annotated[float | None, Option(min=0, metavar="SECONDS", help="Replay only this much.")] = None,
    rate: Annotated[float | None, Option(min=0.01, help="Plans a second, at most. By default, every frame.")] = None,
    video: Annotated[bool, Option(help="Write video.mp4.")] = True,
    device: Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")] = "auto",
) -> None:
    """Plan over a bag, without ROS, and hold the plans against where the car drove."""
    from emplan_ros.logs.bags.inputs import Choices
    from emplan_ros.logs.bags.reader import Bag
    from emplan_ros.sensors.calibration import Calibration

    if len(weights) > 2:
        raise InputError(f"--weights is given {len(weights)} times. Give it once, or twice to compare.")
    if fail_above is not None and not fail_above >= 0:
        raise InputError(f"--fail-above is {fail_above}. Give a distance in metres, zero or more.")
    window = (start, math.inf if duration is None else start + duration)
    choices = Choices(cameras or (), odometry, route, lidar)
    mounting, opened = Calibration.load(calibration), Bag.open(bag)
    # These take seconds to import, so a bad file is named first.
    from emplan_ros.runs.replay import run
    from emplan_ros.runs.replay.summary import as_text, objections

    settings = run.Settings(choices, mounting, device, rate, window, hindsight, video)
    summary = run.replay(opened, weights, output, settings)
    print(f"{as_text(summary)}\nReport: {output / 'report.html'}")
    if not summary["complete"]:
        raise Exit(130)
    if failures := [] if fail_above is None else objections(summary, fail_above):
        print("\n".join(f"emplan: {failure}." for failure in failures), file=sys.stderr)
        raise Exit(1)
