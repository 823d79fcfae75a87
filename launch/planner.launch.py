"""The planner, on your own topics, and with behavior:=WEIGHTS the behaviour layer beside it.

ros2 launch emplan_ros planner.launch.py weights:=FILE cameras:=/left/image_raw,/front/image_raw odometry:=/odom
"""

from pathlib import Path

from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from emplan_ros.core.bundled import WEIGHTS_HELP
from emplan_ros.nodes.environment import large_message_environment
from emplan_ros.nodes.launch_arguments import check_arguments, left_to_the_planner, parameter_file, rviz
from launch import LaunchDescription

CONFIG = Path(__file__).parents[1] / "config"
# An argument that is given overrides the parameter file.
PARAMETERS = {
    "weights": (str, WEIGHTS_HELP),
    "calibration": (str, "A file that overrides or replaces CameraInfo and TF."),
    "device": (str, "auto, cpu, cuda or cuda:N."),
    "speed_limit": (float, "In m/s."),
    "cruise_speed": (float, "In m/s, for weights such as `road`. By default 11.1."),
    "control": (bool, "Whether the plans drive a real vehicle: a stop then holds until ~/resume is called."),
    "ignore_traffic_lights": (bool, "Lets weights that see none drive: only where none is, or others stop for them."),
    "simulator": (bool, "Set by vehicle.launch.py where it starts our simulator."),
    "autostart": (bool, "false leaves the lifecycle to a manager."),
    "use_sim_time": (bool, "Whether to follow /clock."),
}
SHARED = ("cameras", "calibration", "device", "control", "use_sim_time")  # with the behavior node


def nodes(context):
    check_arguments(context, generate_launch_description())
    given = context.launch_configurations
    parameters = {
        name: given[name] if kind is str else ParameterValue(LaunchConfiguration(name), value_type=kind)
        for name, (kind, _) in PARAMETERS.items()
        if given[name]
    }
    if given["cameras"]:
        parameters["cameras"] = [topic.strip(" '\"") for topic in given["cameras"].strip("[]").split(",")]
    inputs = {name: given[name] or f"planner/input/{name}" for name in ("odometry", "route")}
    inputs["points"] = given["points"]

    def node(executable, parameters, inputs, **options):
        return Node(
            package="emplan_ros",
            executable=executable,
            parameters=[parameter_file(given["params_file"]), parameters],
            remappings=[(f"~/input/{name}", topic) for name, topic in inputs.items() if topic],
            additional_env=large_message_environment(CONFIG / "fastdds.xml"),
            output="screen",
            **options,
        )

    ending = {"on_exit": lambda _, context: None if context.is_shutdown else Shutdown()}
    if not given["behavior"]:
        if given["say"]:
            raise ValueError("say:= needs the weights of a behaviour layer. Give behavior:=WEIGHTS too.")
        return [node("planner", parameters, inputs, **ending)]
    words = {"weights": "behavior", "instruction": "say"}
    own = {
        name: ParameterValue(LaunchConfiguration(word), value_type=str) for name, word in words.items() if given[word]
    }
    shared = left_to_the_planner(parameter_file(given["params_file"])) | parameters
    heard = {"command": "planner/input/command", "verdict": "planner/output/verdict"}
    return [
        node("planner", parameters, inputs | {"decision": "behavior/output/decision"}, **ending),
        # Whatever becomes of this one, the planner carries on.
        node("behavior", {name: shared[name] for name in SHARED if name in shared} | own, inputs | heard),
    ]


def generate_launch_description():
    return LaunchDescription(
        [
            DeclareLaunchArgument("cameras", default_value="", description="Image topics, separated by commas."),
            DeclareLaunchArgument(
                "odometry", default_value="/odom", description="A topic of odometry or poses, or /tf."
            ),
            DeclareLaunchArgument("route", default_value="", description="A nav_msgs/Path topic."),
            *(
                DeclareLaunchArgument(name, default_value="", description=text)
                for name, (_, text) in PARAMETERS.items()
            ),
            DeclareLaunchArgument("behavior", default_value="", description="The behaviour layer's weights."),
            DeclareLaunchArgument("say", default_value="", description="An instruction for the behaviour layer."),
            DeclareLaunchArgument(
                "points", default_value="", description="A PointCloud2 or LaserScan topic, for the obstacle check."
            ),
            DeclareLaunchArgument("params_file", default_value=str(CONFIG / "planner.yaml")),
            DeclareLaunchArgument("rviz", default_value="false"),
            OpaqueFunction(function=nodes),
            OpaqueFunction(function=lambda context: rviz(context, CONFIG / "planner.rviz")),
        ]
    )
