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
from emplan_ros.nodes.sim_graph import MODEL_ARGUMENTS, SIMULATOR_ARGUMENTS, ends_the_drive, sim_graph

CONFIG = Path(__file__).parents[2] / "config"


def demo(
    arguments: Annotated[
        list[str] | None, typer.Argument(help="As for sim.launch.py: seed:=3 say:='hurry up' ...")
    ] = None,
    domain: Annotated[int, typer.Option(min=0, max=232, help="The ROS domain, on this machine only.")] = 57,
) -> None:
    """Simulator, planner and follower drive one route as ROS processes, with RViz where it is installed."""
    watching = bool(shutil.which("rviz2") and (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")))
    settings: dict[str, Any] = {"output": time.strftime("out/demo_%Y-%m-%d_%H-%M-%S"), "max_length": 350.0}
    models = {}
    for name, _, text in (argument.partition(":=") for argument in arguments or ()):
        if name in MODEL_ARGUMENTS:
            models[name] = text
            continue
        try:
            kind = SIMULATOR_ARGUMENTS[name][0]
            settings[name] = {"true": True, "false": False}[text] if kind is bool else kind(text)
        except (KeyError, ValueError):
            known = [f"{name}:=str" for name in MODEL_ARGUMENTS]
            known += [f"{name}:={kind.__name__}" for name, (kind, _) in SIMULATOR_ARGUMENTS.items()]
            raise typer.BadParameter(f"cannot use {name}:={text}. There are {', '.join(known)}.") from None
    # Time does not wait for explanations, which at full speed would reach the video long after their decisions.
    settings.setdefault("real_time_factor", 1.5 if watching or models.get("behavior") or models.get("say") else 100.0)
    commands = {}
    for name, (parameters, remappings) in sim_graph(settings, **models).items():
        commands[name] = [sys.executable, "-m", f"emplan_ros.nodes.{name}", "--ros-args"]
        for parameter, value in parameters.items():
            commands[name] += ["-p", f"{parameter}:={json.dumps(value, ensure_ascii=False)}"]
        for source, target in remappings:
            commands[name] += ["-r", f"{source}:={target}"]
    viewer = ["rviz2", "-d", str(CONFIG / "sim.rviz"), "--ros-args", "-p", "use_sim_time:=true"]
    sys.exit(supervise(commands, [viewer] if watching else [], domain))


def supervise(nodes: dict[str, list[str]], viewers: list[list[str]], domain: int) -> int:
    """Run until a node ends the drive, and return its status."""
    # The simulator's /clock and /tf must not reach a robot in the user's own domain.
    environment = os.environ | {"ROS_DOMAIN_ID": str(domain), "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}
    if os.environ.get("ROS_DISTRO") == "humble":  # which knows only the older variable
        environment["ROS_LOCALHOST_ONLY"] = "1"
    environment |= large_message_environment(CONFIG / "fastdds.xml", environment) | {"OMP_NUM_THREADS": "1"}
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    processes: list[subprocess.Popen[bytes]] = []
    try:
        for command in (*nodes.values(), *viewers):
            quiet = subprocess.DEVNULL if command in viewers else None
            processes.append(subprocess.Popen(command, env=environment, stdout=quiet, stderr=quiet))
        while True:
            for name, process in zip(nodes, processes, strict=False):
                if (status := process.poll()) is not None and ends_the_drive(name, status):
                    return status
            time.sleep(0.1)
    except KeyboardInterrupt:
        return 130
    finally:
        for process in reversed(processes):
            process.terminate()
            process.wait()


if __name__ == "__main__":
    typer.run(demo)
