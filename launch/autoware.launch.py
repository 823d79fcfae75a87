"""The planner beside a running Autoware. It takes planner.launch.py's arguments too.

Its trajectory goes to a private topic, for comparison, and into Autoware's validator only with control:=true.
"""

from pathlib import Path

from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription, OpaqueFunction, Shutdown
from launch.conditions import evaluate_condition_expression
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node

from launch import LaunchDescription

PLANNING = "/planning/scenario_planning"
ARGUMENTS = {
    "odometry": ("/localization/kinematic_state", "A nav_msgs/Odometry topic, in map."),
    "reference": (f"{PLANNING}/lane_driving/trajectory", "Autoware's own Trajectory, for the route and its speeds."),
    "velocity_limit": (f"{PLANNING}/max_velocity", "Autoware's VelocityLimit, which carries its comfortable stop."),
    "validator_input": (f"{PLANNING}/velocity_smoother/trajectory", "Where plans go with control:=true."),
    "control": ("false", "Whether to drive the vehicle."),
}


def adapter(context):
    given = context.launch_configurations

    def is_set(name):
        return bool(given[name]) and evaluate_condition_expression(context, [LaunchConfiguration(name)])

    remappings = {"~/input/trajectory": given["reference"], "~/input/plan": "planner/output/plan"}
    remappings["~/input/velocity_limit"] = given["velocity_limit"]
    if is_set("control"):
        remappings["~/output/trajectory"] = given["validator_input"]
    parameters = {"calibration": given["calibration"], "use_sim_time": is_set("use_sim_time")}
    remappings = list(remappings.items())
    return [
        Node(
            package="emplan_ros",
            executable="autoware",
            parameters=[parameters],
            remappings=remappings,
            output="screen",
            on_exit=lambda _, context: None if context.is_shutdown else Shutdown(),
        )
    ]


def generate_launch_description():
    planner = PythonLaunchDescriptionSource(str(Path(__file__).with_name("planner.launch.py")))
    # The adapter keeps the reference's stops, and stops without a reference.
    arguments = {"route": "autoware/output/route", "ignore_traffic_lights": "true"}
    return LaunchDescription(
        [
            *(
                DeclareLaunchArgument(name, default_value=value, description=text)
                for name, (value, text) in ARGUMENTS.items()
            ),
            IncludeLaunchDescription(planner, launch_arguments=arguments.items()),
            OpaqueFunction(function=adapter),
        ]
    )
