"""Subscriptions whose QoS follows their publishers'.

No fixed QoS works: a reliable subscriber hears nothing from a best-effort publisher, and a best-effort one loses
most large images.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from emplan_ros.messages.factory import rclpy_message
from emplan_ros.nodes.process import wall_timer

try:
    from rclpy.event_handler import SubscriptionEventCallbacks
except ImportError:  # Humble
    from rclpy.qos_event import SubscriptionEventCallbacks

DEEP = 10
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


@dataclass
class _Topic:
    kind: Any
    callback: Callable[[Any], None]
    depth: int
    latched: bool
    other_types: Sequence[str]
    skippable: Callable[[Any], bool] | None
    subscriptions: dict[tuple[bool, bool], Any] = field(default_factory=dict)  # by (reliable, transient-local)


def _deliver(topic: _Topic, key: tuple[bool, bool], message: Any) -> None:
    """Empty a deep queue. The executor takes one message of each topic in turn, so on a busy machine fast odometry
    would fall ever further behind the images.
    """
    messages, subscription = [message], topic.subscriptions[key]
    for _ in range(topic.depth if topic.depth >= DEEP else 0):
        with subscription.handle:
            taken = subscription.handle.take_message(topic.kind, False)
        if taken is None:
            break
        messages.append(taken[0])
    for each in messages[-2:] if topic.skippable and topic.skippable(message) else messages:
        topic.callback(each)


def _type_name(kind: Any) -> str:
    return f"{kind.__module__.split('.')[0]}/msg/{kind.__name__}"


class Subscriptions:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._topics: dict[str, _Topic] = {}
        self._timer = wall_timer(node, 0.25, self._match)

    def add(
        self,
        kind: Any,
        topic: str,
        callback: Callable[[Any], None],
        depth: int = 10,
        latched: bool = False,
        other_types: Sequence[str] = (),
        skippable: Callable[[Any], bool] | None = None,
    ) -> str:
        """Subscribe, and return the topic's full name, after remapping.

        A `latched` topic also delivers what was published earlier, where its publisher kept that. It may deliver a
        message twice. Where the publisher has one of `other_types`, that takes the place of `kind`. Of a backlog of
        `skippable` messages, only the newest two are delivered.
        """
        name: str = self._node.resolve_topic_name(topic)
        self._topics[name] = _Topic(kind, callback, depth, latched, other_types, skippable)
        self._follow_type(name)
        self._subscribe(name, self._wanted(name) or {(True, False), (True, latched)})
        return name

    def silence(self, name: str) -> str | None:
        """What the graph says about why a topic is silent, or nothing."""
        expected, offered = _type_name(self._topics[name].kind), self._offered_types(name)
        if not offered:
            return "nobody publishes it"
        if expected in offered:
            return None
        if min(offered) in self._topics[name].other_types:
            return f"it is a {min(offered)}; install that package, and source its workspace"
        return f"it is a {min(offered)}, and must be a {expected}"

    def close(self) -> None:
        self._node.destroy_timer(self._timer)
        for name in self._topics:
            self._subscribe(name, set())

    def _match(self) -> None:
        for name in self._topics:
            self._follow_type(name)
            if wanted := self._wanted(name):
                self._subscribe(name, wanted)

    def _offered_types(self, name: str) -> set[str]:
        return {publisher.topic_type for publisher in self._node.get_publishers_info_by_topic(name)}

    def _follow_type(self, name: str) -> None:
        topic = self._topics[name]
        offered = self._offered_types(name).intersection(topic.other_types) if topic.other_types else ()
        if offered and _type_name(topic.kind) not in offered:
            with suppress(ModuleNotFoundError):
                kind = type(rclpy_message(min(offered).replace("/msg/", "/")))
                self._subscribe(name, set())
                topic.kind = kind

    def _wanted(self, name: str) -> set[tuple[bool, bool]]:
        offered = {
            (qos.reliability == ReliabilityPolicy.RELIABLE, qos.durability == DurabilityPolicy.TRANSIENT_LOCAL)
            for qos in (publisher.qos_profile for publisher in self._node.get_publishers_info_by_topic(name))
        }
        if self._topics[name].latched or not offered:
            return offered
        return {(all(reliable for reliable, _ in offered), False)}

    def _subscribe(self, name: str, wanted: set[tuple[bool, bool]]) -> None:
        topic = self._topics[name]
        for reliable, transient in wanted - topic.subscriptions.keys():
            qos = QoSProfile(
                depth=2 if topic.skippable and topic.kind.__name__ == "Image" else topic.depth,  # raw ones are huge
                reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
                durability=DurabilityPolicy.TRANSIENT_LOCAL if transient else DurabilityPolicy.VOLATILE,
            )
            quiet = SubscriptionEventCallbacks(use_default_callbacks=False)  # No warning of a mismatch that we cure.
            topic.subscriptions[reliable, transient] = self._node.create_subscription(
                topic.kind, name, partial(_deliver, topic, (reliable, transient)), qos, event_callbacks=quiet
            )
        for key in topic.subscriptions.keys() - wanted:
            self._node.destroy_subscription(topic.subscriptions.pop(key))
