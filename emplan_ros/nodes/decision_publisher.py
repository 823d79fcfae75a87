"""The behavior node's wiring: subscriptions to the pipeline, and the pipeline to publishers."""

import threading
import time
from collections import deque
from typing import Any

import numpy as np
from nav_msgs.msg import Path
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import String
from visualization_msgs.msg import MarkerArray

from emplan_ros import msg
from emplan_ros.behavior.pipeline import BehaviorPipeline, DecisionJob
from emplan_ros.core.decision import Decision
from emplan_ros.core.errors import InputError
from emplan_ros.core.explanation import Explanation
from emplan_ros.core.faults import Fault, join_faults
from emplan_ros.core.stamps import stamp_ns
from emplan_ros.core.status import ERROR, OK, WARN, Status
from emplan_ros.core.verdict import Verdict
from emplan_ros.messages.decisions import from_verdict, to_decision
from emplan_ros.messages.factory import rclpy_message as new
from emplan_ros.messages.markers import to_caption_markers
from emplan_ros.nodes.decode_scheduler import DecodeScheduler, Listener
from emplan_ros.nodes.process import wall_timer
from emplan_ros.nodes.sensor_topics import SensorTopics
from emplan_ros.planning.inputs import Handler
from emplan_ros.reports.caption import caption

SHOW_PERIOD_S = 0.1


class DecisionPublisher:
    def __init__(self, node: Node, pipeline: BehaviorPipeline, explain_changes: bool) -> None:
        self._node, self._pipeline, self._explain_changes = node, pipeline, explain_changes
        self._lock = threading.Lock()  # around the pipeline's inputs and `finish`
        self._decision: Decision | None = None
        self._explanation: Explanation | None = None
        self._explained: tuple[int, int, str] | None = None  # the states and the instruction, when last asked unbidden
        self._verdict: Verdict | None = None
        self._refusal: str | None = None  # of the last instruction
        self._count = 0
        self._times = deque[tuple[float, float]](maxlen=20)  # when each decision was published, and what it took
        self._decisions = node.create_publisher(msg.Decision, "~/output/decision", 1)
        self._explanations = node.create_publisher(msg.Explanation, "~/output/explanation", 10)
        self._captions = node.create_publisher(String, "~/debug/caption", 1)
        self._markers = node.create_publisher(MarkerArray, "~/debug/markers", 1)
        self._scheduler = DecodeScheduler(pipeline, self._decided)
        self._inputs = inputs = SensorTopics(node, pipeline, self._receive)
        inputs.add(Path, "~/input/route", pipeline.on_route, depth=1, latched=True)
        inputs.add(msg.Command, "~/input/command", pipeline.on_command, depth=1, latched=True)
        if pipeline.scanner:
            pipeline.scanner.topic = inputs.add(PointCloud2, "~/input/points", pipeline.on_points, depth=1)
        inputs.subscriptions.add(String, "~/input/instruction", self._on_instruction, depth=1, latched=True)
        inputs.subscriptions.add(msg.Verdict, "~/input/verdict", self._on_verdict, depth=1)
        wall_timer(node, SHOW_PERIOD_S, self._show)

    def instruct(self, text: str) -> str | None:
        """Returns why the instruction is refused, if it is."""
        try:
            self._pipeline.instruct(text)
        except InputError as error:
            return str(error)
        self._refusal = None
        self._node.get_logger().info(f"instruction: {self._pipeline.instruction!r}")
        return None

    def ask(self, listener: Listener) -> None:
        if faults := self._faults():
            listener(f"not deciding: {join_faults(faults)}")
            return

        def tell(answer: Explanation | str) -> None:
            self._tell(answer)
            listener(answer)

        self._scheduler.ask(tell)

    def summary(self) -> Status:
        faults, refused = self._faults(), f"; {self._refusal}" if self._refusal else ""
        if not self._count:
            return Status(WARN, f"not deciding yet{refused}", tuple(self._inputs.silences() or faults))
        if faults:
            return Status(ERROR, "not deciding, so the planner drives by itself", tuple(faults))
        return Status(WARN if refused else OK, f"deciding{refused}")

    def values(self) -> dict[str, str]:
        pipeline = self._pipeline
        values: dict[str, object] = {"device": pipeline.advisor.device, "instruction": pipeline.instruction}
        with self._lock:
            values |= {"decisions": self._count, "coverage": pipeline.observer.coverage or "unknown"}
            if len(self._times) > 1:
                published, seconds = np.transpose(self._times)
                values["rate_hz"] = f"{(len(published) - 1) / np.ptp(published):.2f}"
                values["decision_median_ms"] = f"{1e3 * np.median(seconds):.0f}"
        return {name: str(value) for name, value in values.items()}

    def close(self) -> None:
        self._scheduler.close()

    def _faults(self) -> list[Fault]:
        with self._lock:
            return self._pipeline.faults(self._inputs.now_ns(), self._scheduler.running)

    def _receive(self, handler: Handler[DecisionJob], topic: str, message: Any) -> None:
        with self._lock:
            job = self._pipeline.add(topic, message, self._inputs.now_ns(), handler)
        if job:
            self._scheduler.offer(job)

    def _on_instruction(self, message: Any) -> None:
        if refusal := self.instruct(message.data):
            self._refusal = f"an instruction was refused, and the one before it holds: {refusal}"
            self._node.get_logger().error(self._refusal)

    def _on_verdict(self, message: Any) -> None:
        self._verdict = from_verdict(message)
        self._pipeline.on_verdict(stamp_ns(message), self._verdict)

    def _decided(self, job: DecisionJob) -> None:
        with self._lock:
            if not (decision := self._pipeline.finish(job, self._inputs.now_ns())):
                return
            self._decisions.publish(to_decision(new, decision))
            self._decision, self._count = decision, self._count + 1
            self._times.append((time.monotonic(), job.seconds))
        subject = decision.path, decision.speed, job.instruction
        if self._explain_changes and subject != self._explained and not self._scheduler.explaining:
            self._explained = subject
            self._scheduler.ask(self._tell)

    def _tell(self, answer: Explanation | str) -> None:
        if isinstance(answer, str):
            self._node.get_logger().warning(f"no explanation: {answer}")
            return
        self._explanation = answer
        self._explanations.publish(msg.Explanation(decision=to_decision(new, answer.decision), text=answer.text))

    def _show(self) -> None:
        if not (self._captions.get_subscription_count() or self._markers.get_subscription_count()):
            return
        decision = None if self._faults() else self._decision
        text = "\n".join(caption(self._pipeline.instruction, decision, self._verdict, self._explanation))
        self._captions.publish(String(data=text))
        self._markers.publish(to_caption_markers(new, self._pipeline.observer.mounting.base_frame, text))
