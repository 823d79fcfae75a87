"""Planner and follower, driving a vehicle. It takes planner.launch.py's arguments too, and starts disengaged.

ros2 launch emplan_ros vehicle.launch.py weights:=FILE calibration:=FILE cameras:=/image_raw points:=/scan \\
    route:=/route speed_limit:=2 command_type:=twist
ros2 launch emplan_ros vehicle.launch.py simulator:=true calibration:=FILE speed_limit:=3
"""

from pathlib import Path

from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription, OpaqueFunction, Shutdown
from launch.conditions import evaluate_condition_expression
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import LaunchConfiguration, TextSubstitution
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from emplan_ros.nodes.environment import large_message_environment
from emplan_ros.nodes.launch_arguments import check_arguments, parameter_file
from emplan_ros.nodes.sim_graph import SIMULATOR_ARGUMENTS, sim_graph
from launch import LaunchDescription

HERE = Path(__file__).parent
ENDING = {"on_exit": lambda _, context: None if context.is_shutdown else Shutdown(), "output": "screen"}
COMMAND_TYPES = ["ackermann_stamped", "ackermann", "twist_stamped", "twist"]
ARGUMENTS = {
    "calibration": "The calibration file, with the vehicle's size, steering limit and delay.",
    "speed_limit": "In m/s. Begin at walking pace.",
    "points": "A PointCloud2 or LaserScan topic for the obstacle check, or `none` to drive without one.",
    "command": "The topic that the vehicle obeys; by default /ackermann_cmd or /cmd_vel.",
    "override": "A std_msgs/Bool topic that is true while a person has the controls.",
    "emergency_stop": "A std_msgs/Bool topic that is true while the emergency stop is pressed.",
}
OF_A_REAL_VEHICLE = ("cameras", "odometry", "points", "command")


def is_set(context, name):
    given = context.launch_configurations.get(name)
    return bool(given) and evaluate_condition_expression(context, [LaunchConfiguration(name)])


def simulated(context):
    """The simulator's node, and the arguments that join the others to it."""
    given = context.launch_configurations
    if named := [name for name in OF_A_REAL_VEHICLE if given.get(name) and given[name] != "none"]:
        raise ValueError(f"With simulator:=true the simulator is the vehicle. Leave out {named[0]}:=.")
    parameters = {
        name: ParameterValue(TextSubstitution(text=given[name]), value_type=kind)  # now: `route` becomes a topic
        for name, (kind, _) in SIMULATOR_ARGUMENTS.items()
        if given.get(name)
    }
    graph = sim_graph(parameters | {"lidar": given["points"] != "none"})
    planner, (parameters, remappings) = graph["planner"], graph["simulator"]
    arguments = {name.removeprefix("~/input/"): topic for name, topic in planner.remappings}
    arguments |= {"cameras": ",".join(planner.parameters["cameras"]), "weights": given.get("weights") or "sim"}
    arguments |= {"command": dict(remappings)["~/input/ackermann_cmd"], "command_type": COMMAND_TYPES[0]}
    environment = large_message_environment(HERE.parent / "config/fastdds.xml")
    options = {"parameters": [parameters], "remappings": remappings, "additional_env": environment, **ENDING}
    return Node(package="emplan_ros", executable="simulator", **options), arguments | {"use_sim_time": "true"}


def nodes(context):
    check_arguments(context, generate_launch_description())
    given, simulator, others = context.launch_configurations, is_set(context, "simulator"), []
    if given.get("control") and not is_set(context, "control"):
        raise ValueError("This launch file always drives. To plan only, use planner.launch.py.")
    if simulator:
        node, arguments = simulated(context)
        others.append(node)
        given.update(arguments)
    for name in ("calibration", "speed_limit", "points"):
        if not given[name]:
            raise ValueError(f"Give {name}:=. {ARGUMENTS[name]}")
    given.update(control="true", points="" if given["points"] == "none" else given["points"])

    interface, _, stamped = given["command_type"].partition("_")
    parameters = {
        "calibration": ParameterValue(LaunchConfiguration("calibration"), value_type=str),
        "use_sim_time": is_set(context, "use_sim_time"),
        "interface": interface,
        "stamped": bool(stamped),
        "auto_engage": False,
        "simulator": simulator,
        "wait_for_plan": 5.0 * simulator,
    }
    output = "cmd_vel" if interface == "twist" else "ackermann_cmd"
    remappings = {
        "~/input/plan": "planner/output/plan",
        "~/input/odometry": given.get("odometry") or "/odom",
        f"~/output/{output}": given["command"] or output,
        **{f"~/input/{name}": given[name] for name in ("override", "emergency_stop") if given[name]},
    }
    files = [parameter_file(given["params_file"])] if given.get("params_file") else []
    follower = Node(
        package="emplan_ros",
        executable="follower",
        parameters=[*files, parameters],
        remappings=list(remappings.items()),
        **ENDING,
    )
    # The simulator first: launch leaves running whatever it has started before it meets a bad argument.
    return [*others, IncludeLaunchDescription(PythonLaunchDescriptionSource(str(HERE / "planner.launch.py"))), follower]


def generate_launch_description():
    return LaunchDescription(
        [
            *(DeclareLaunchArgument(name, default_value="", description=text) for name, text in ARGUMENTS.items()),
            DeclareLaunchArgument("command_type", default_value=COMMAND_TYPES[0], choices=COMMAND_TYPES),
            DeclareLaunchArgument(
                "simulator", default_value="false", description="Drive our simulator, with sim.launch.py's arguments."
            ),
            OpaqueFunction(function=nodes),
        ]
    )
