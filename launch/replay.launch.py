"""A bag, played into the live planner and shown in RViz.

ros2 launch emplan_ros replay.launch.py bag:=FOLDER weights:=FILE

Topics are found as `emplan replay` finds them. Any other argument of planner.launch.py is passed on.
"""

import json
import subprocess
from pathlib import Path

from ament_index_python import get_package_prefix
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription, OpaqueFunction, Shutdown
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from emplan_ros.core.bundled import WEIGHTS_HELP
from emplan_ros.nodes.environment import large_message_environment
from launch import LaunchDescription

HERE = Path(__file__).parent


def nodes(context):
    given = context.launch_configurations
    settings = {name: given[name] for name in ("bag", "odometry", "route", "points") if given[name]}
    if given["cameras"]:
        settings["cameras"] = [topic.strip(" '\"") for topic in given["cameras"].strip("[]").split(",")]
    executable = Path(get_package_prefix("emplan_ros"), "lib/emplan_ros/player")
    found = subprocess.run([executable, "--topics", json.dumps(settings)], capture_output=True, text=True, check=False)
    if found.returncode:
        raise RuntimeError(found.stderr.strip())
    typed = {
        name: ParameterValue(LaunchConfiguration(name), value_type=kind)
        for name, kind in (("bag", str), ("rate", float), ("loop", bool))
    }
    player = Node(
        package="emplan_ros",
        executable="player",
        parameters=[settings | typed],
        additional_env=large_message_environment(HERE.parent / "config/fastdds.xml"),
        output="screen",
        on_exit=lambda _, context: None if context.is_shutdown else Shutdown(),
    )
    planner = IncludeLaunchDescription(
        PythonLaunchDescriptionSource(str(HERE / "planner.launch.py")),
        launch_arguments=[*json.loads(found.stdout).items(), ("use_sim_time", "true")],
    )
    return [player, planner]


def generate_launch_description():
    return LaunchDescription(
        [
            DeclareLaunchArgument("bag", description="A bag's folder, or an .mcap, .db3 or .bag file."),
            DeclareLaunchArgument("weights", description=WEIGHTS_HELP),
            DeclareLaunchArgument("cameras", default_value="", description="Image topics, separated by commas."),
            DeclareLaunchArgument("odometry", default_value="", description="Where the bag has several."),
            DeclareLaunchArgument("route", default_value="", description="A nav_msgs/Path topic."),
            DeclareLaunchArgument("points", default_value="", description="A LiDAR topic, for the obstacle check."),
            DeclareLaunchArgument("rate", default_value="1.0", description="Times real time."),
            DeclareLaunchArgument("loop", default_value="false"),
            DeclareLaunchArgument("rviz", default_value="true"),
            OpaqueFunction(function=nodes),
        ]
    )
