"""What the simulator node hears of a behaviour layer: its caption for the picture, and whether it keeps up."""

from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.node import Node
from std_msgs.msg import String

from emplan_ros import msg
from emplan_ros.core.stamps import SECOND, stamp_ns
from emplan_ros.core.verdict import Verdict
from emplan_ros.messages.decisions import from_verdict
from emplan_ros.nodes.subscriptions import Subscriptions
from emplan_ros.runs.drive.episode import Episode

DECISION_DUE_NS = SECOND  # after the last, as msg/Decision.msg asks
FIRST_DUE_NS = 2 * SECOND  # a model first collects a few frames


class BehaviorWatch:
    """Time that ran ahead of a behaviour layer would make its decisions stale, so the simulator waits for them."""

    def __init__(self, node: Node, episode: Episode, heard: Callable[[str, Any], None]) -> None:
        """`heard` is given each decision, verdict and explanation, with its topic."""
        self._node, self._episode, self._heard = node, episode, heard
        self._due_ns: int | None = episode.stamp_ns + FIRST_DUE_NS
        self.verdict: Verdict | None = None  # the newest
        subscriptions = Subscriptions(node)
        self.topic = subscriptions.add(msg.Decision, "~/input/decision", self._on_decision)
        self._verdicts = subscriptions.add(msg.Verdict, "~/input/verdict", self._on_verdict)
        explanations = node.resolve_topic_name("~/input/explanation")
        subscriptions.add(msg.Explanation, "~/input/explanation", partial(heard, explanations))
        subscriptions.add(String, "~/input/caption", self._on_caption, depth=1)

    @property
    def overdue(self) -> bool:
        return self._due_ns is not None and self._episode.stamp_ns >= self._due_ns

    def give_up(self) -> None:
        """Until the next decision."""
        self._node.get_logger().warning(f"no decision on {self.topic}: going on without")
        self._due_ns, self._episode.caption = None, ["decision: none"]

    def _on_decision(self, message: Any) -> None:
        self._due_ns = stamp_ns(message) + DECISION_DUE_NS
        self._heard(self.topic, message)

    def _on_verdict(self, message: Any) -> None:
        self.verdict = from_verdict(message)
        self._heard(self._verdicts, message)

    def _on_caption(self, message: Any) -> None:
        self._episode.caption = message.data.splitlines()
