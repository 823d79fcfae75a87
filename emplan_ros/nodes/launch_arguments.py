"""Checking what follows `ros2 launch`. Launch files import this: use only the standard library and launch's own."""

import re
import sys
from pathlib import Path
from typing import Any

from emplan_ros.core.spelling import refuse_misspelt


def check_arguments(context: Any, description: Any) -> None:
    """Launch takes any name, so `speedlimit:=0` would set no limit. Beneath a user's own file, names may be theirs."""
    if "emplan_ros" in sys.argv:
        given = [argument.partition(":=")[0] for argument in context.argv]
        refuse_misspelt(given, [each.name for each in description.get_launch_arguments()], "This launch file")


def rviz(context: Any, config: Path, **options: Any) -> list[Any]:
    """The actions for `rviz:=true`. Where it is not installed, launch would fail and leave the nodes running."""
    from ament_index_python import get_packages_with_prefixes
    from launch.actions import LogInfo
    from launch.conditions import evaluate_condition_expression
    from launch.substitutions import LaunchConfiguration
    from launch_ros.actions import Node

    if not evaluate_condition_expression(context, [LaunchConfiguration("rviz")]):
        return []
    if "rviz2" not in get_packages_with_prefixes():
        return [LogInfo(msg="Going on without RViz. To see the plans, run: sudo apt install ros-$ROS_DISTRO-rviz2")]
    return [Node(package="rviz2", executable="rviz2", arguments=["-d", str(config)], **options)]


def parameter_file(name: str) -> str:
    """Its full path. ROS would skip the section of a misspelt node, `control` and `speed_limit` included."""
    path = Path(name).expanduser().resolve(strict=True)
    nodes = re.findall(r"^[\"']?(?:[\w*/]*/)?(\w+)[\"']?:", path.read_text("utf-8-sig", "replace"), re.MULTILINE)
    refuse_misspelt(nodes, ["planner", "behavior", "follower"], f"{path}: this launch file")
    return str(path)


def left_to_the_planner(path: str) -> dict[str, Any]:
    """The planner's parameters in a file, but for those that the behavior node's section sets to something.

    Without them, a `control: true` or a calibration that was given once would hold for only one of the two.
    """
    import yaml  # which launch itself needs

    found: dict[str, dict[str, Any]] = {"planner": {}, "behavior": {}}
    sections = list((yaml.safe_load(Path(path).read_bytes()) or {}).items())
    for name, section in sections:
        if isinstance(section, dict) and "ros__parameters" in section:
            found.get(name.rpartition("/")[2], {}).update(section["ros__parameters"] or {})
        elif isinstance(section, dict):  # a namespace
            sections += section.items()
    return {name: value for name, value in found["planner"].items() if value and not found["behavior"].get(name)}
