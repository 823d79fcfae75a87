"""How the nodes of a simulated drive are joined. A launch file imports this: use only the standard library."""

from typing import Any, NamedTuple

SIMULATOR_ARGUMENTS: dict[str, tuple[type, str]] = {
    "split": (str, "Which towns: test, val or train."),
    "seed": (int, "Chooses the routes, the traffic and the light, as in `emplan drive`."),
    "route": (int, "Which of that seed's routes, from 1."),
    "max_length": (float, "End the route after this many metres."),
    "map": (str, "An OpenDRIVE or SUMO map to drive in instead."),
    "route_file": (str, "The CARLA leaderboard's routes (XML) on that map."),
    "scenarios": (str, "standard, or all, which adds blocked lanes and emergency vehicles."),
    "output": (str, "A new folder for the summary, the report and the video."),
    "record": (str, "A new folder for a bag of the sensors, the route and the plans."),
    "lidar": (bool, "Whether to fit a LiDAR, for the obstacle check and the record."),
    "calibration": (str, "A calibration file, whose `vehicle` is simulated."),
    "blocked_after": (float, "Seconds at rest that end the route."),
    "real_time_factor": (float, "The fastest that simulated time may run."),
    "decision_timeout": (float, "Wall seconds that time waits for a decision. Raise it for a slow model."),
}
MODEL_ARGUMENTS = {
    "weights": "The planner's checkpoint; by default the bundled `sim`.",
    "behavior": "The behaviour layer's checkpoint, or the bundled `sim`; by default there is none.",
    "say": "An instruction for the behaviour layer, which is `sim` unless another is given.",
}
_ODOMETRY = ("~/input/odometry", "/sim/odometry")
_ROUTE = ("~/input/route", "/sim/route")
_POINTS = ("~/input/points", "/sim/lidar/points")
_PLAN = ("~/input/plan", "/planner/output/plan")
_DECISION = ("~/input/decision", "/behavior/output/decision")
_VERDICT = ("~/input/verdict", "/planner/output/verdict")
_DOWNLOAD_S = 900.0  # the behaviour layer's first start fetches its base models


class Wiring(NamedTuple):
    parameters: dict[str, Any]
    remappings: list[tuple[str, str]]


def sim_graph(simulator: dict[str, Any], weights: str = "", behavior: str = "", say: str = "") -> dict[str, Wiring]:
    """By executable. `simulator` holds that node's parameters."""
    cameras = [f"/sim/{name}/image" for name in ("left", "front", "right")]
    # One CPU thread, as in `emplan drive`, gives the same plans to the last bit.
    common = {"use_sim_time": True, "device": "cpu", "threads": 1}
    car = {"simulator": True} | {name: simulator[name] for name in simulator.keys() & {"calibration"}}
    sensors = [_ODOMETRY, _ROUTE, _POINTS] if simulator.get("lidar") else [_ODOMETRY, _ROUTE]
    graph = {
        "simulator": Wiring(dict(simulator), [_PLAN, ("~/input/ackermann_cmd", "/follower/output/ackermann_cmd")]),
        "planner": Wiring(common | car | {"weights": weights or "sim", "cameras": cameras}, sensors),
        "follower": Wiring(car | {"use_sim_time": True, "auto_engage": True, "wait_for_plan": 5.0}, [_ODOMETRY, _PLAN]),
    }
    if behavior or say:
        own = {"weights": behavior or "sim", "cameras": [*cameras, "/sim/rear/image"], "instruction": say}
        inputs = [_POINTS, _VERDICT]
        shown = [
            ("~/input/explanation", "/behavior/output/explanation"),
            ("~/input/caption", "/behavior/debug/caption"),
        ]
        graph["behavior"] = Wiring(common | own | {"device": "auto"}, [_ODOMETRY, _ROUTE, *inputs])
        graph["planner"].remappings.append(_DECISION)
        graph["simulator"].remappings.extend([_DECISION, _VERDICT, *shown])
        graph["simulator"].parameters.update(behavior=True, start_timeout=_DOWNLOAD_S)
    return graph


def ends_the_drive(executable: str, status: int) -> bool:
    """The car drives on without a behaviour layer that was killed, but one that failed is not to be overlooked."""
    return executable != "behavior" or status > 0
