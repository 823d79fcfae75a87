from unittest.mock import Mock

import pytest
from rclpy.qos import QoSProfile, ReliabilityPolicy
from std_msgs.msg import Int32, String

from emplan_ros.nodes.sensor_topics import SensorTopics
from emplan_ros.nodes.subscriptions import LATCHED, Subscriptions

BEST_EFFORT = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)


@pytest.mark.parametrize("qos", [BEST_EFFORT, QoSProfile(depth=1), LATCHED])
def test_a_stream_takes_its_publishers_reliability(graph, qos):
    heard = []
    Subscriptions(graph.node).add(String, "/stream", heard.append)
    publisher = graph.publisher(String, "/stream", qos)
    graph.wait(lambda: heard, meanwhile=lambda: publisher.publish(String()))
    assert [each.qos_profile.reliability for each in graph.node.subscriptions] == [qos.reliability]


def test_a_latched_topic_hears_old_messages_and_every_kind_of_publisher(graph):
    heard = set()
    graph.publisher(String, "/state", LATCHED).publish(String(data="early"))
    lossy = graph.publisher(String, "/state", BEST_EFFORT)
    Subscriptions(graph.node).add(String, "/state", lambda message: heard.add(message.data), latched=True)
    graph.wait(lambda: heard == {"early", "late"}, meanwhile=lambda: lossy.publish(String(data="late")))


def test_silence_is_explained(graph):
    import rclpy

    subscriptions = Subscriptions(graph.node)
    subscriptions.add(String, "words", print)
    assert subscriptions.silence("/words") == "nobody publishes it"
    other = rclpy.create_node("other", context=graph.new_context())
    other.create_publisher(Int32, "words", 1)
    graph.wait(lambda: str(subscriptions.silence("/words")).endswith("Int32, and must be a std_msgs/msg/String"))
    other.destroy_node()


def test_a_backlog_is_delivered_in_order_before_the_next_topics_turn(graph):
    heard, subscriptions = [], Subscriptions(graph.node)
    subscriptions.add(Int32, "/fast", lambda message: heard.append(message.data), depth=100)
    subscriptions.add(Int32, "/slow", lambda message: heard.append(message.data), depth=2)
    fast, slow = graph.publisher(Int32, "/fast"), graph.publisher(Int32, "/slow")
    graph.wait(lambda: fast.get_subscription_count() and slow.get_subscription_count())
    for number in range(51):
        (fast if number < 50 else slow).publish(Int32(data=number))
    graph.wait(lambda: len(heard) == 51)
    assert heard == list(range(51))


def test_a_cameras_name_gives_its_type(graph):
    kinds = {"/a/image/compressed": "CompressedImage", "/b/image_compressed": "CompressedImage", "/c/image": "Image"}
    SensorTopics(graph.node, Mock(**{"observer.feeds": kinds}), print)
    assert {each.topic_name: each.msg_type.__name__ for each in graph.node.subscriptions}.items() >= kinds.items()
