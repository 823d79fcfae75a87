"""How simulator, planner and follower are joined. A launch file imports this: use only the standard library."""

from typing import Any, NamedTuple

SIMULATOR_ARGUMENTS: dict[str, tuple[type, str]] = {
    "split": (str, "Which towns: test, val or train."),
    "seed": (int, "Chooses the routes, the traffic and the light, as in `emplan drive`."),
    "route": (int, "Which of that seed's routes, from 1."),
    "max_length": (float, "End the route after this many metres."),
    "map": (str, "An OpenDRIVE or SUMO map to drive in instead."),
    "route_file": (str, "The CARLA leaderboard's routes (XML) on that map."),
    "output": (str, "A new folder for the summary, the report and the video."),
    "record": (str, "A new folder for a bag of the sensors, the route and the plans."),
    "lidar": (bool, "Whether to publish and record a LiDAR."),
    "blocked_after": (float, "Seconds at rest that end the route."),
    "real_time_factor": (float, "The fastest that simulated time may run."),
}
_ODOMETRY = ("~/input/odometry", "/sim/odometry")
_PLAN = ("~/input/plan", "/planner/output/plan")


class Wiring(NamedTuple):
    parameters: dict[str, Any]
    remappings: list[tuple[str, str]]


def sim_graph(weights: str, simulator: dict[str, Any]) -> dict[str, Wiring]:
    """By executable. `simulator` holds that node's parameters."""
    cameras = [f"/sim/{name}/image" for name in ("left", "front", "right")]
    return {
        "simulator": Wiring(simulator, [_PLAN, ("~/input/ackermann_cmd", "/follower/output/ackermann_cmd")]),
        # One CPU thread, as in `emplan drive`, gives the same plans to the last bit.
        "planner": Wiring(
            {"use_sim_time": True, "weights": weights, "cameras": cameras, "device": "cpu", "threads": 1},
            [_ODOMETRY, ("~/input/route", "/sim/route")],
        ),
        "follower": Wiring({"use_sim_time": True, "wait_for_plan": 5.0}, [_ODOMETRY, _PLAN]),
    }
