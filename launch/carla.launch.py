"""Planner and follower on the topics of CARLA's ros-bridge. It takes planner.launch.py's arguments too.

Spawn the car from config/carla_objects.json, and run carla_waypoint_publisher and carla_ackermann_control.
"""

from pathlib import Path

from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import LaunchDescription

CAR = "/carla/ego_vehicle"
DEFAULTS = {
    "cameras": ",".join(f"{CAR}/{name}/image" for name in ("left", "front", "right")),
    "odometry": f"{CAR}/odometry",
    "route": f"{CAR}/waypoints",
    "ackermann_cmd": f"{CAR}/ackermann_cmd",
    "calibration": str(Path(__file__).parents[1] / "config/carla_calibration.yaml"),
    "use_sim_time": "true",
}


def generate_launch_description():
    parameters = {
        "calibration": ParameterValue(LaunchConfiguration("calibration"), value_type=str),
        "use_sim_time": ParameterValue(LaunchConfiguration("use_sim_time"), value_type=bool),
        "auto_engage": True,
        "stamped": False,
        "signed_acceleration": True,
    }
    remappings = [
        ("~/input/plan", "planner/output/plan"),
        ("~/input/odometry", LaunchConfiguration("odometry")),
        ("~/output/ackermann_cmd", LaunchConfiguration("ackermann_cmd")),
    ]
    return LaunchDescription(
        [
            *(DeclareLaunchArgument(name, default_value=value) for name, value in DEFAULTS.items()),
            IncludeLaunchDescription(PythonLaunchDescriptionSource(str(Path(__file__).with_name("planner.launch.py")))),
            Node(
                package="emplan_ros",
                executable="follower",
                parameters=[parameters],
                remappings=remappings,
                output="screen",
            ),
        ]
    )
