"""Simulator, planner and follower drive one route in lockstep. Everything ends when the route does.

ros2 launch emplan_ros sim.launch.py output:=DIR rviz:=true
ros2 launch emplan_ros sim.launch.py behavior:=sim scenarios:=all say:="overtake when you can"
"""

from functools import partial
from pathlib import Path

from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.conditions import evaluate_condition_expression
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from emplan_ros.nodes.environment import large_message_environment
from emplan_ros.nodes.launch_arguments import check_arguments, rviz
from emplan_ros.nodes.sim_graph import MODEL_ARGUMENTS, SIMULATOR_ARGUMENTS, ends_the_drive, sim_graph
from launch import LaunchDescription

CONFIG = Path(__file__).parents[1] / "config"


def on_exit(executable, event, context):
    return Shutdown() if ends_the_drive(executable, event.returncode) and not context.is_shutdown else None


def nodes(context):
    check_arguments(context, generate_launch_description())
    given = context.launch_configurations
    simulator = {
        name: ParameterValue(LaunchConfiguration(name), value_type=kind)
        for name, (kind, _) in SIMULATOR_ARGUMENTS.items()
        if given[name]
    }
    if given["lidar"]:  # the wiring depends on it
        simulator["lidar"] = evaluate_condition_expression(context, [LaunchConfiguration("lidar")])
    graph = sim_graph(simulator, **{name: given[name] for name in MODEL_ARGUMENTS})
    if given["say"]:  # Launch would read `yes` or `stop: now` as YAML.
        graph["behavior"].parameters["instruction"] = ParameterValue(LaunchConfiguration("say"), value_type=str)
    return [
        Node(
            package="emplan_ros",
            executable=executable,
            parameters=[parameters],
            remappings=remappings,
            additional_env=large_message_environment(CONFIG / "fastdds.xml"),
            output="screen",
            on_exit=partial(on_exit, executable),
        )
        for executable, (parameters, remappings) in graph.items()
    ]


def generate_launch_description():
    return LaunchDescription(
        [
            *(
                DeclareLaunchArgument(name, default_value="", description=text)
                for name, text in MODEL_ARGUMENTS.items()
            ),
            *(
                DeclareLaunchArgument(name, default_value="", description=text)
                for name, (_, text) in SIMULATOR_ARGUMENTS.items()
            ),
            DeclareLaunchArgument("rviz", default_value="false"),
            OpaqueFunction(function=nodes),
            OpaqueFunction(
                function=lambda context: rviz(context, CONFIG / "sim.rviz", parameters=[{"use_sim_time": True}])
            ),
        ]
    )
