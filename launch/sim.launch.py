"""Simulator, planner and follower drive one route in lockstep. Everything ends when the route does.

ros2 launch emplan_ros sim.launch.py output:=DIR rviz:=true
"""

from pathlib import Path

from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from emplan_ros.nodes.environment import large_message_environment
from emplan_ros.nodes.sim_graph import SIMULATOR_ARGUMENTS, sim_graph
from launch import LaunchDescription

CONFIG = Path(__file__).parents[1] / "config"


def nodes(context):
    given = context.launch_configurations
    simulator = {
        name: ParameterValue(LaunchConfiguration(name), value_type=kind)
        for name, (kind, _) in SIMULATOR_ARGUMENTS.items()
        if given[name]
    }
    return [
        Node(
            package="emplan_ros",
            executable=executable,
            parameters=[parameters],
            remappings=remappings,
            additional_env=large_message_environment(CONFIG / "fastdds.xml"),
            output="screen",
            on_exit=lambda _, context: None if context.is_shutdown else Shutdown(),
        )
        for executable, (parameters, remappings) in sim_graph(given["weights"], simulator).items()
    ]


def generate_launch_description():
    rviz = Node(
        package="rviz2",
        executable="rviz2",
        arguments=["-d", str(CONFIG / "sim.rviz")],
        parameters=[{"use_sim_time": True}],
        condition=IfCondition(LaunchConfiguration("rviz")),
    )
    return LaunchDescription(
        [
            DeclareLaunchArgument("weights", default_value="sim", description="A checkpoint, or the bundled `sim`."),
            *(
                DeclareLaunchArgument(name, default_value="", description=text)
                for name, (_, text) in SIMULATOR_ARGUMENTS.items()
            ),
            DeclareLaunchArgument("rviz", default_value="false"),
            OpaqueFunction(function=nodes),
            rviz,
        ]
    )
