from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from emplan_ros.core.bundled import WEIGHTS_HELP
from emplan_ros.core.errors import InputError


def drive(
    output: Annotated[Path, Option("--output", "-o", help="The folder for the summary, the report and videos.")],
    weights: Annotated[str | None, Option(help=WEIGHTS_HELP)] = None,
    expert: Annotated[bool, Option("--expert", help="Let the expert, which sees the truth, drive instead.")] = False,
    behavior: Annotated[
        str | None, Option(help="A behaviour checkpoint, `sim` for the bundled one, or `expert` for its teacher.")
    ] = None,
    say: Annotated[str | None, Option(help="What the passenger asks for, throughout.")] = None,
    scenarios: Annotated[
        Literal["standard", "all"], Option(help="`all` adds blocked lanes, emergency vehicles and cars to overtake.")
    ] = "standard",
    routes: Annotated[int | None, Option(min=1, help="How many. [default: 20, or all of a route file]")] = None,
    seed: Annotated[int, Option(min=0, help="Chooses the routes, the traffic and the light.")] = 0,
    split: Annotated[
        Literal["test", "val", "train"], Option(help="Which towns. Tune on val, and keep test for the end.")
    ] = "test",
    map_path: Annotated[Path | None, Option("--map", help="An OpenDRIVE or SUMO map to drive in instead.")] = None,
    route_file: Annotated[Path | None, Option(help="The CARLA leaderboard's routes (XML) on that map.")] = None,
    videos: Annotated[int, Option(min=0, help="Film this many routes; filming is slower than driving.")] = 1,
    blocked_after: Annotated[float, Option(min=1, help="Seconds at rest that end a route.")] = 180.0,
    rig: Annotated[Path | None, Option(help="A calibration file of another vehicle, or other cameras.")] = None,
    lidar: Annotated[bool, Option("--lidar", help="Fit a LiDAR, for the planner's obstacle check.")] = False,
    speed_limit: Annotated[float | None, Option(min=0.5, help="The planner's, in m/s.")] = None,
    cruise_speed: Annotated[float | None, Option(help="The planner's, in m/s. For `road`, by default 11.1.")] = None,
    rate: Annotated[float | None, Option(min=2, help="Plans a second, at most. [default: 10, as the cameras]")] = None,
    look: Annotated[str, Option(help="day, or one that `prepare sim` never shows: dusk, haze, night.")] = "day",
    record: Annotated[
        bool, Option("--record", help="Write each route as a bag, with a LiDAR: 2 to 4 MB a second.")
    ] = False,
    device: Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")] = "cpu",
    workers: Annotated[int | None, Option(min=1, help="Routes at once. [default: one a core; 4 on CUDA]")] = None,
) -> None:
    """Drive routes in the simulator, in closed loop, and score them by the CARLA leaderboard's rules."""
    if expert == bool(weights):
        raise InputError("Name one driver: --weights FILE, --weights sim, or --expert.")
    from emplan_ros.runs.drive.job import DriveSettings, drive_routes
    from emplan_ros.runs.drive.report import closing_words
    from emplan_ros.sim.routes import DRIVES_A_SEED

    routes = routes or (DRIVES_A_SEED if route_file else 20)
    extra: Literal["all"] | None = "all" if scenarios == "all" else None
    settings = DriveSettings(
        weights or None,
        split,
        seed,
        map_path,
        route_file,
        blocked_after,
        rig,
        look,
        extra,
        behavior or None,
        say or None,
        lidar,
        speed_limit,
        cruise_speed,
        rate,
    )
    print(closing_words(output, drive_routes(output, settings, routes, videos, device, workers, record)))
