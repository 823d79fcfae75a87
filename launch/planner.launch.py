"""The planner, on your own topics.

ros2 launch emplan_ros planner.launch.py weights:=FILE cameras:=/left/image_raw,/front/image_raw odometry:=/odom
"""

from pathlib import Path

from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from emplan_ros.nodes.environment import large_message_environment
from launch import LaunchDescription

CONFIG = Path(__file__).parents[1] / "config"
# An argument that is given overrides the parameter file.
PARAMETERS = {
    "weights": (str, "The weights.safetensors that `emplan train` wrote."),
    "calibration": (str, "A file that overrides or replaces CameraInfo and TF."),
    "device": (str, "auto, cpu, cuda or cuda:N."),
    "speed_limit": (float, "In m/s."),
    "control": (bool, "Whether the plans drive a real vehicle: a stop then holds until ~/resume is called."),
    "autostart": (bool, "false leaves the lifecycle to a manager."),
    "use_sim_time": (bool, "Whether to follow /clock."),
}


def planner(context):
    given = context.launch_configurations
    parameters = {
        name: given[name] if kind is str else ParameterValue(LaunchConfiguration(name), value_type=kind)
        for name, (kind, _) in PARAMETERS.items()
        if given[name]
    }
    if given["cameras"]:
        parameters["cameras"] = [topic.strip(" '\"") for topic in given["cameras"].strip("[]").split(",")]
    node = Node(
        package="emplan_ros",
        executable="planner",
        parameters=[str(Path(given["params_file"]).expanduser().resolve(strict=True)), parameters],
        remappings=[(f"~/input/{name}", given[name]) for name in ("odometry", "route") if given[name]],
        additional_env=large_message_environment(CONFIG / "fastdds.xml"),
        output="screen",
        on_exit=lambda _, context: None if context.is_shutdown else Shutdown(),
    )
    return [node]


def generate_launch_description():
    rviz = Node(
        package="rviz2",
        executable="rviz2",
        arguments=["-d", str(CONFIG / "planner.rviz")],
        condition=IfCondition(LaunchConfiguration("rviz")),
    )
    return LaunchDescription(
        [
            DeclareLaunchArgument("cameras", default_value="", description="Image topics, separated by commas."),
            DeclareLaunchArgument("odometry", default_value="/odom", description="A nav_msgs/Odometry topic."),
            DeclareLaunchArgument("route", default_value="", description="A nav_msgs/Path topic."),
            *(
                DeclareLaunchArgument(name, default_value="", description=text)
                for name, (_, text) in PARAMETERS.items()
            ),
            DeclareLaunchArgument("params_file", default_value=str(CONFIG / "planner.yaml")),
            DeclareLaunchArgument("rviz", default_value="false"),
            OpaqueFunction(function=planner),
            rviz,
        ]
    )
