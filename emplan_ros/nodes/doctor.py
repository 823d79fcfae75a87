"""The ears of `emplan doctor` on a live graph."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import rclpy
from nav_msgs.msg import Path as Route
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.parameter import Parameter
from sensor_msgs.msg import PointCloud2

from emplan_ros.core.errors import InputError
from emplan_ros.lidar.returns import LIDAR_TYPES
from emplan_ros.logs.bags import inputs as found
from emplan_ros.logs.bags.index import Topic
from emplan_ros.logs.bags.reader import Bag
from emplan_ros.nodes.sensor_topics import SensorTopics
from emplan_ros.planning.inputs import Handler
from emplan_ros.runs.doctor import Examination
from emplan_ros.sensors.message_type import CAMERA_TYPES, ODOMETRY_TYPES

DISCOVERY_S, START_UP_S, SETTLING_S = 2.0, 10.0, 0.5
NEEDED = {"camera": CAMERA_TYPES, "nav_msgs/Odometry": (*ODOMETRY_TYPES, "tf2_msgs/msg/TFMessage")}


def examine(
    choices: found.Choices, new_examination: Callable[[found.Inputs], Examination], seconds: float
) -> Examination:
    """Find the inputs, subscribe as the planner would, and listen for `seconds`."""
    context = rclpy.Context()
    context.init(args=[])
    node = Node("emplan_doctor", context=context, start_parameter_services=False)
    executor = SingleThreadedExecutor(context=context)
    executor.add_node(node)

    def spin(duration_s: float, done: Callable[[], object] = bool) -> None:
        end = time.monotonic() + duration_s
        while time.monotonic() < end and not done():
            executor.spin_once(timeout_sec=0.05)

    def receive(handler: Handler[None], topic: str, message: Any) -> None:
        examination.add(topic, message, node.get_clock().now().nanoseconds, handler)

    try:
        spin(DISCOVERY_S)
        spin(START_UP_S / 2, lambda: not _missing(_published(node)))
        topics = _published(node)
        if missing := _missing(topics):
            raise InputError(
                f"Nobody publishes a {missing} topic in ROS domain {context.get_domain_id()}. Start its driver, and "
                "check that ROS_DOMAIN_ID and RMW_IMPLEMENTATION are the same there."
            )
        node.set_parameters([Parameter("use_sim_time", value="/clock" in topics)])
        graph = Bag(Path("the ROS graph"), [])
        graph.topics = topics
        examination = new_examination(found.find_inputs(graph, choices))
        sensors = examination.inputs
        subscribed = SensorTopics(node, examination, receive, sensors.odometry)
        if sensors.route:
            subscribed.add(Route, sensors.route, examination.on_route, depth=1, latched=True)
        if lidar := examination.watch_lidar(graph, choices.lidar):
            subscribed.add(PointCloud2, lidar, examination.on_points, depth=5, other_types=LIDAR_TYPES)
        spin(max(seconds, START_UP_S), lambda: examination.sets)
        if examination.sets:
            spin(SETTLING_S)
            examination.count_from_here()
            spin(seconds)
        examination.qos = {topic: _qos(node, topic) for topic in examination.watched}
        return examination
    finally:
        node.destroy_node()
        context.try_shutdown()


def _published(node: Node) -> dict[str, Topic]:
    offers = {name: node.get_publishers_info_by_topic(name) for name, _ in node.get_topic_names_and_types()}
    return {name: Topic(name, each[0].topic_type, "cdr", 1) for name, each in offers.items() if each}


def _missing(topics: dict[str, Topic]) -> str:
    kinds = {topic.type for name, topic in topics.items() if not name.endswith("tf_static")}
    return " or ".join(name for name, wanted in NEEDED.items() if kinds.isdisjoint(wanted))


def _qos(node: Node, topic: str) -> str:
    def words(policy: Any) -> str:
        return str(policy.name).lower().replace("_", " ")

    offers = [
        f"{words(each.qos_profile.reliability)}, {words(each.qos_profile.durability)}, from {each.node_name}"
        for each in node.get_publishers_info_by_topic(topic)
    ]
    return "; and ".join(offers) or "no publisher"
