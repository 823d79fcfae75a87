"""Checking what follows `ros2 launch`. Launch files import this: use only the standard library."""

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


def parameter_file(name: str) -> str:
    """Its full path. ROS would skip the section of a misspelt node, `control` and `speed_limit` included."""
    path = Path(name).expanduser().resolve(strict=True)
    nodes = re.findall(r"^[\"']?(?:[\w*/]*/)?(\w+)[\"']?:", path.read_text("utf-8-sig", "replace"), re.MULTILINE)
    refuse_misspelt(nodes, ["planner", "behavior"], f"{path}: this launch file")
    return str(path)
