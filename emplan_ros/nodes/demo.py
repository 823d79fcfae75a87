"""`make demo`: what sim.launch.py starts, also where there is no `ros2 launch`."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from emplan_ros.nodes.environment import large_message_environment
from emplan_ros.nodes.sim_graph import SIMULATOR_ARGUMENTS, sim_graph

CONFIG = Path(__file__).parents[2] / "config"


def demo(
    arguments: Annotated[
        list[str] | None, typer.Argument(help="As for sim.launch.py: weights:=FILE seed:=3 ...")
    ] = None,
    domain: Annotated[int, typer.Option(min=0, max=232, help="The ROS domain, on this machine only.")] = 57,
) -> None:
    """Simulator, planner and follower drive one route as three ROS processes, with RViz where it is installed."""
    watching = bool(shutil.which("rviz2") and (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")))
    settings: dict[str, Any] = {"output": time.strftime("out/demo_%Y-%m-%d_%H-%M-%S")}
    settings |= {"max_length": 350.0, "real_time_factor": 1.5 if watching else 100.0}
    weights = "sim"
    for name, _, text in (argument.partition(":=") for argument in arguments or ()):
        if name == "weights":
            weights = text
            continue
        try:
            kind = SIMULATOR_ARGUMENTS[name][0]
            settings[name] = {"true": True, "false": False}[text] if kind is bool else kind(text)
        except (KeyError, ValueError):
            known = ", ".join(f"{name}:={kind.__name__}" for name, (kind, _) in SIMULATOR_ARGUMENTS.items())
            raise typer.BadParameter(f"cannot use {name}:={text}. There are weights:=str, {known}.") from None
    commands = {}
    for name, (parameters, remappings) in sim_graph(weights, settings).items():
        commands[name] = [sys.executable, "-m", f"emplan_ros.nodes.{name}", "--ros-args"]
        for parameter, value in parameters.items():
            commands[name] += ["-p", f"{parameter}:={json.dumps(value, ensure_ascii=False)}"]
        for source, target in remappings:
            commands[name] += ["-r", f"{source}:={target}"]
    viewer = [["rviz2", "-d", str(CONFIG / "sim.rviz"), "--ros-args", "-p", "use_sim_time:=true"]] * watching
    sys.exit(supervise(commands, viewer, domain))


def supervise(nodes: dict[str, list[str]], viewers: list[list[str]], domain: int) -> int:
    """Run until any node ends, and return its status."""
    # The simulator's /clock and /tf must not reach a robot in the user's own domain.
    environment = os.environ | {"ROS_DOMAIN_ID": str(domain), "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}
    environment |= large_message_environment(CONFIG / "fastdds.xml") | {"OMP_NUM_THREADS": "1"}
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    processes: list[subprocess.Popen[bytes]] = []
    try:
        for command in (*nodes.values(), *viewers):
            quiet = subprocess.DEVNULL if command in viewers else None
            processes.append(subprocess.Popen(command, env=environment, stdout=quiet, stderr=quiet))
        while not (ended := [each.returncode for each in processes[: len(nodes)] if each.poll() is not None]):
            time.sleep(0.1)
        return ended[0]
    except KeyboardInterrupt:
        return 130
    finally:
        for process in reversed(processes):
            process.terminate()
            process.wait()


if __name__ == "__main__":
    typer.run(demo)
