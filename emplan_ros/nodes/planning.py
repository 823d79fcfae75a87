"""An active planner node's wiring: subscriptions to the pilot, and the pilot to publishers."""

import threading
import time
from typing import Any

from nav_msgs.msg import Path
from rclpy.node import Node
from sensor_msgs.msg import Image
from std_msgs.msg import Float64
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import MarkerArray

from emplan_ros import msg
from emplan_ros.core.plan import Plan
from emplan_ros.messages.basic import to_image
from emplan_ros.messages.decisions import to_verdict
from emplan_ros.messages.factory import rclpy_message as new
from emplan_ros.messages.markers import to_markers
from emplan_ros.messages.plans import to_plan, to_plan_path
from emplan_ros.nodes.inputs import Inputs
from emplan_ros.nodes.latest_worker import LatestWorker
from emplan_ros.nodes.process import wall_timer
from emplan_ros.planning.pilot import Job, Pilot
from emplan_ros.planning.status import Monitor
from emplan_ros.reports.overlay import draw_plan

WATCH_PERIOD_S = 0.025  # A camera at 10 Hz is stale after 0.25 s, and the stop is due by 0.3 s.


class Outputs:
    def __init__(self, node: Node) -> None:
        self.plan = node.create_publisher(msg.Plan, "~/output/plan", 1)
        self.path = node.create_publisher(Path, "~/output/path", 1)
        self.verdict = node.create_publisher(msg.Verdict, "~/output/verdict", 1)
        self.markers = node.create_publisher(MarkerArray, "~/debug/markers", 1)
        self.image = node.create_publisher(Image, "~/debug/image", 1)


class Planning:
    """Inference has a thread, and so have the pictures, which must never delay a plan."""

    def __init__(self, node: Node, pilot: Pilot, outputs: Outputs) -> None:
        self.pilot, self._node, self._outputs = pilot, node, outputs
        self._monitor = Monitor(pilot)
        self._lock = threading.Lock()  # around the pilot and publishing, so that no plan can overtake a stop
        self._closed = False
        self._faults: tuple[str, ...] = ()
        self._inference: LatestWorker[tuple[Job, float]] = LatestWorker(self._infer)
        self._pictures: LatestWorker[tuple[Plan, Job | None]] = LatestWorker(self._draw)
        self._inputs = Inputs(node, list(pilot.observer.feeds), "~/input/odometry", self._receive)
        self._inputs.add(TFMessage, "/tf", depth=100)
        for kind, name in ((Path, "route"), (msg.Command, "command"), (Float64, "speed_limit")):
            self._inputs.add(kind, f"~/input/{name}", depth=1, latched=True)
        self._inputs.add(msg.Decision, "~/input/decision", depth=10)
        pilot.observer.odometry.monitor.topic = self._inputs.odometry
        self._timer = wall_timer(node, WATCH_PERIOD_S, self._watch)

    def summary(self) -> tuple[int, str]:
        silences = [] if self.pilot.guard.started else self._inputs.silences()
        with self._lock:
            return self._monitor.summary(silences or self._faults)

    def values(self) -> dict[str, str]:
        with self._lock:
            return self._monitor.values()

    def resume(self) -> str:
        with self._lock:
            return self.pilot.guard.resume()

    def close(self, cause: str) -> None:
        """The last plan is a stop, so that nobody drives on along the one before."""
        with self._lock:
            self._closed = True
            self._publish(self.pilot.watch(self.pilot.health(self._inputs.now_ns(), also=cause)))
        self._node.destroy_timer(self._timer)
        self._inputs.subscriptions.close()
        self._inference.close()
        self._pictures.close()

    def _receive(self, topic: str, message: Any) -> None:
        arrived = time.perf_counter()
        with self._lock:
            job = self.pilot.add(topic, message, self._inputs.now_ns())
        if job:
            self._monitor.sets += 1
            self._inference.offer((job, arrived))

    def _watch(self) -> None:
        with self._lock:
            running = self._inference.running
            health = self.pilot.health(self._inputs.now_ns(), running[0] if running else None)
            stop, self._faults = self.pilot.watch(health), health.faults
            self._publish(stop)
        self._show(stop, None)

    def _infer(self, item: tuple[Job, float]) -> None:
        job, arrived = item
        self.pilot.run(job)
        with self._lock:
            if self._closed:
                return
            plan = self.pilot.finish(job, self.pilot.health(self._inputs.now_ns(), job))
            self._publish(plan)
            self._monitor.finished(job, time.perf_counter() - arrived)
        self._show(plan, job)

    def _publish(self, plan: Plan | None) -> None:
        if plan:
            self._outputs.plan.publish(to_plan(new, plan))
            self._outputs.path.publish(to_plan_path(new, plan))
            if plan.verdict:
                self._outputs.verdict.publish(to_verdict(new, plan.stamp_ns, plan.verdict))

    def _show(self, plan: Plan | None, job: Job | None) -> None:
        if plan and (self._outputs.markers.get_subscription_count() or self._outputs.image.get_subscription_count()):
            self._pictures.offer((plan, job))

    def _draw(self, item: tuple[Plan, Job | None]) -> None:
        plan, job = item
        if self._outputs.markers.get_subscription_count():
            self._outputs.markers.publish(to_markers(new, plan))
        if job and job.observation and self._outputs.image.get_subscription_count():
            picture = draw_plan(job.observation.pixels, job.frames.builder.mounted_rig, plan)
            self._outputs.image.publish(to_image(new, plan.stamp_ns, "", picture))
