import math
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from emplan_ros.cli._bags import CalibrationFile, Cameras, Lidar, Odometry
from emplan_ros.core.bundled import WEIGHTS_HELP
from emplan_ros.core.errors import InputError


def replay(
    bags: Annotated[list[Path], Argument(help="A bag's folder, an .mcap, .db3 or .bag file, or a folder of bags.")],
    weights: Annotated[list[str], Option(help=f"{WEIGHTS_HELP} Give it twice to compare two.")],
    output: Annotated[Path, Option("--output", "-o", help="The folder for the plans, the video and the report.")],
    fail_above: Annotated[
        float | None, Option(metavar="METRES", help="End with status 1 if a mean displacement is above this.")
    ] = None,
    cameras: Cameras = None,
    odometry: Odometry = None,
    route: Annotated[str | None, Option(help="The nav_msgs/Path topic that is the route.")] = None,
    lidar: Lidar = None,
    obstacle_check: Annotated[bool, Option(help="Let the LiDAR veto plans, as a node with `points` does.")] = True,
    live: Annotated[
        str | None, Option(help="The plans of the node that ran, where there are several; or `none`.")
    ] = None,
    calibration: CalibrationFile = None,
    hindsight: Annotated[bool, Option(help="With no route, take commands from the driven path, or go forward.")] = True,
    start: Annotated[float, Option(min=0, metavar="SECONDS", help="Skip this much of the bag.")] = 0.0,
    duration: Annotated[float | None, Option(min=0, metavar="SECONDS", help="Replay only this much.")] = None,
    rate: Annotated[float | None, Option(min=0.01, help="Plans a second, at most. By default, every frame.")] = None,
    speed_limit: Annotated[float, Option(min=0, metavar="M/S", help="As the node's parameter.")] = math.inf,
    cruise_speed: Annotated[float | None, Option(metavar="M/S", help="As the node's. By default 11.1.")] = None,
    lane_width: Annotated[float | None, Option(min=2.5, max=6, metavar="METRES", help="As the node's.")] = None,
    control: Annotated[
        bool, Option(help="As the node's: a route is needed, and a safe stop holds to the end.")
    ] = False,
    turn: Annotated[
        float, Option(min=0, max=20, metavar="DEGREES", help="Turn the view each way, and see if the plan undoes it.")
    ] = 0.0,
    video: Annotated[bool | None, Option(help="Write video.mp4. By default for one bag, and not for many.")] = None,
    device: Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")] = "auto",
    workers: Annotated[int | None, Option(min=1, help="Processes, for many bags. By default, one a core.")] = None,
) -> None:
    """Plan over a bag or a folder of them, without ROS, and hold the plans against where the car drove."""
    from emplan_ros.logs.bags.inputs import Choices
    from emplan_ros.logs.bags.reader import find_bags
    from emplan_ros.runs.replay.settings import MANY, ReplaySettings
    from emplan_ros.sensors.calibration import Calibration

    if len(weights) > 2:
        raise InputError(f"--weights is given {len(weights)} times. Give it once, or twice to compare.")
    numbers = {"fail-above": fail_above, "start": start, "duration": duration, "rate": rate, "turn": turn}
    for name, value in (numbers | {"speed-limit": speed_limit, "lane-width": lane_width}).items():
        if value is not None and not value >= 0:
            raise InputError(f"--{name} is {value}. Give a number, zero or more.")
    mounting = Calibration.load(calibration)
    found = list({bag.path.resolve(): bag for path in bags for bag in find_bags(path)}.values())
    many = len(found) > 1 or (output / f".emplan-{MANY}").exists()
    settings = ReplaySettings(
        Choices(cameras or (), odometry, route, lidar, live),
        mounting,
        device,
        window_s=(start, math.inf if duration is None else start + duration),
        hindsight=hindsight,
        obstacle_check=obstacle_check,
        video=not many if video is None else video,
        turn_degrees=turn,
        max_rate=rate,
        speed_limit=speed_limit,
        cruise_speed=cruise_speed,
        lane_width=lane_width or ReplaySettings.lane_width,
        control=control,
    )
    # The rest takes seconds to import, so a bad file is named first.
    if many:
        from emplan_ros.runs.replay.many import replay_many
        from emplan_ros.runs.replay.many_summary import many_as_text, many_objections

        summary = replay_many(found, weights, output, settings, workers)
        print(f"{many_as_text(summary)}\nReport: {output / 'report.html'}")
        failures = [f"{each['bag']}: {each['cause']}" for each in summary["left_out"] if each["unexpected"]]
        failures = failures if fail_above is None else many_objections(summary, output, fail_above)
    else:
        from emplan_ros.runs.replay import run
        from emplan_ros.runs.replay.summary import as_text, objections

        summary, folder = run.replay(found[0], list(map(run.Weights.load, weights)), output, settings)
        print(f"{as_text(summary)}\nReport: {folder / 'report.html'}")
        if not summary["complete"]:
            raise Exit(130)
        failures = [] if fail_above is None else objections(summary, fail_above)
    if failures:
        print("\n".join(f"emplan: {failure}." for failure in failures), file=sys.stderr)
        raise Exit(1)
