"""The `planner` node: cameras and odometry in, a path out. config/planner.yaml describes its parameters.

The executor's thread gives each message to the `Pilot`, and watches for faults. Inference has a thread of its own.
So have the debug topics, which must never delay a plan.
"""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
from nav_msgs.msg import Path
from rcl_interfaces.msg import SetParametersResult
from rclpy.duration import Duration
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn
from sensor_msgs.msg import Image, PointCloud2
from std_msgs.msg import Float64
from std_srvs.srv import Trigger
from visualization_msgs.msg import MarkerArray

from emplan_ros import msg
from emplan_ros.core.decision import LANE_WIDTH_M
from emplan_ros.core.errors import InputError
from emplan_ros.core.faults import Code, Fault, internal_fault
from emplan_ros.core.plan import Plan
from emplan_ros.core.stamps import SECOND
from emplan_ros.core.status import ERROR, WARN, Status
from emplan_ros.lidar.returns import LIDAR_TYPES
from emplan_ros.messages.basic import to_image
from emplan_ros.messages.cdr import plan_cdr, plan_path_cdr
from emplan_ros.messages.decisions import to_verdict
from emplan_ros.messages.factory import rclpy_message as new
from emplan_ros.messages.markers import to_markers
from emplan_ros.nodes.latest_worker import LatestWorker
from emplan_ros.nodes.process import declare_settings, is_remapped, run, wall_timer
from emplan_ros.nodes.reporter import Reporter
from emplan_ros.nodes.sensor_topics import SensorTopics, resolve
from emplan_ros.planning.inputs import Handler
from emplan_ros.planning.pilot import Health, Pilot, PlanJob
from emplan_ros.planning.planner import Planner
from emplan_ros.planning.safety.preconditions import require_safeguards
from emplan_ros.planning.status import PilotStatus
from emplan_ros.policy.fitness import require_fit_for_control
from emplan_ros.policy.onnx_policy import load_weights
from emplan_ros.reports.overlay import draw_plan
from emplan_ros.sensors.calibration import Calibration

TICK_PERIOD_S = 0.025  # A camera at 10 Hz is stale after 0.25 s, and the stop is due by 0.3 s.
MAX_DELAY_S = 0.5
NotNegative = Annotated[float, msgspec.Meta(ge=0)]


@dataclass(frozen=True)
class PlannerSettings:
    weights: str = ""
    cameras: tuple[str, ...] = ()
    calibration: str = ""
    device: str = "auto"
    threads: Annotated[int, msgspec.Meta(ge=0)] = 0
    max_rate: NotNegative = 0.0
    speed_limit: NotNegative = math.inf
    cruise_speed: NotNegative = 0.0
    lane_width: Annotated[float, msgspec.Meta(ge=2.5, le=6)] = LANE_WIDTH_M
    control: bool = False
    ignore_traffic_lights: bool = False
    simulator: bool = False
    autostart: bool = True


class PlannerNode(LifecycleNode):  # type: ignore[misc]
    """Configuring loads the model and subscribes. Plans are made only while the node is active."""

    def __init__(self, **options: Any) -> None:
        super().__init__("planner", **options)
        self._settings = declare_settings(self, PlannerSettings, writable=["speed_limit"])
        self._speed_limit = self._settings.speed_limit
        self._pilot: Pilot | None = None
        self._topics: SensorTopics | None = None
        self._idle: Status | None = Status(WARN, "not configured")  # None while active
        self._failure: Exception | None = None  # of the last transition
        self._drawing_fault: Fault | None = None
        self._state_lock = threading.Lock()  # around the pilot and publishing, so that no plan can overtake a stop
        self._inference: LatestWorker[tuple[PlanJob, float]] = LatestWorker(self._infer)
        self._drawing: LatestWorker[tuple[Plan, PlanJob | None]] = LatestWorker(self._draw)
        self._plans = self.create_publisher(msg.Plan, "~/output/plan", 1)
        self._paths = self.create_publisher(Path, "~/output/path", 1)
        self._verdicts = self.create_publisher(msg.Verdict, "~/output/verdict", 1)
        self._markers = self.create_publisher(MarkerArray, "~/debug/markers", 1)
        self._images = self.create_publisher(Image, "~/debug/image", 1)
        self._reporter = Reporter(self, self._summary, self._values)
        self.create_service(Trigger, "~/resume", self._resume)
        self.add_on_set_parameters_callback(self._on_parameters)
        wall_timer(self, TICK_PERIOD_S, self._tick)
        for transition in (self.trigger_configure, self.trigger_activate) if self._settings.autostart else ():
            transition()
            if self._failure:
                raise self._failure

    def on_configure(self, _: Any) -> Any:
        return self._transition(self._configure, "configured, and waiting to be activated")

    def on_activate(self, _: Any) -> Any:
        self._idle = None
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, _: Any) -> Any:
        return self._transition(lambda: self._final_stop("deactivated"), "deactivated")

    def on_cleanup(self, _: Any) -> Any:
        return self._transition(self._unsubscribe, "not configured")

    def on_shutdown(self, _: Any) -> Any:
        return self._transition(lambda: self._final_stop("shut down"), "shut down")

    def destroy_node(self) -> None:
        self._final_stop("shut down")
        self._inference.close()
        self._drawing.close()
        self._plans.wait_for_all_acked(Duration(seconds=1))
        super().destroy_node()

    def _transition(self, action: Callable[[], None], state: str) -> Any:
        """rclpy would swallow an exception without a word."""
        try:
            action()
        except Exception as error:
            self._failure, self._idle = error, Status(ERROR, str(error))
            return TransitionCallbackReturn.FAILURE
        self._failure, self._idle = None, Status(WARN, state)
        return TransitionCallbackReturn.SUCCESS

    def _configure(self) -> None:
        settings = self._settings
        if not settings.weights:
            raise InputError("The parameter `weights` is not set. Give the weights.safetensors of `emplan train`.")
        if not settings.cameras:
            raise InputError("The parameter `cameras` is not set. List image topics; `emplan doctor` finds them.")
        cameras = [resolve(self, topic) for topic in settings.cameras]
        checkpoint = load_weights(settings.weights)
        if settings.control and not settings.simulator:
            require_fit_for_control(settings.weights, checkpoint.fitness)
            require_safeguards(
                settings.weights,
                judges_safety=checkpoint.unsafe_threshold is not None,
                lidar=is_remapped(self, "~/input/points"),
                runs_red_lights=not (checkpoint.sees_lights or settings.ignore_traffic_lights),
            )
        calibration = Calibration.load(settings.calibration, to_drive=settings.control)
        if settings.simulator:
            if not (self.get_clock().ros_time_is_active and all(topic.startswith("/sim/") for topic in cameras)):
                raise InputError("`simulator` is for our simulator's clock and cameras alone. Leave it out.")
            calibration = Calibration(vehicle=calibration.vehicle)
        with self._reporter.busy(f"loading {settings.weights}"):
            planner = Planner(checkpoint, settings.device, settings.threads or None, settings.cruise_speed or None)
        if checkpoint.caveat:
            self.get_logger().warning(checkpoint.caveat)
        pilot = Pilot(planner, cameras, calibration, settings.max_rate or None, settings.control, settings.lane_width)
        with self._state_lock:
            if self._pilot:
                pilot.take_over(self._pilot)
            pilot.navigator.speed_limit = self._speed_limit
            self._pilot, self._status = pilot, PilotStatus(pilot)
        self._topics = topics = SensorTopics(self, pilot, self._receive)
        topics.add(Path, "~/input/route", pilot.on_route, depth=1, latched=True)
        topics.add(msg.Command, "~/input/command", pilot.on_command, depth=1, latched=True)
        topics.add(Float64, "~/input/speed_limit", pilot.on_speed_limit, depth=1, latched=True)
        topics.add(msg.Decision, "~/input/decision", pilot.on_decision, depth=10)
        points = topics.add(PointCloud2, "~/input/points", pilot.on_points, depth=1, other_types=LIDAR_TYPES)
        if is_remapped(self, "~/input/points"):
            pilot.require_lidar(points)

    def _unsubscribe(self) -> None:
        if self._topics:
            self._topics.subscriptions.close()
        self._topics = None

    def _final_stop(self, cause: str) -> None:
        """The last plan is a stop, so that nobody drives on along the one before."""
        with self._state_lock:
            if self._pilot and self._topics and not self._idle:
                self._idle = Status(WARN, cause)
                fault = Fault(Code.INACTIVE, "", f"the planner was {cause}")
                self._publish(self._pilot.tick(self._pilot.health(self._topics.now_ns(), also=fault), at_once=True))

    def _receive(self, handler: Handler[PlanJob], topic: str, message: Any) -> None:
        assert self._pilot and self._topics
        if self._idle and handler == self._pilot.on_image:
            return  # An inactive node decodes nothing, but must not miss a route or a limit.
        arrived = time.perf_counter()
        with self._state_lock:
            job = self._pilot.add(topic, message, self._topics.now_ns(), handler)
        if job and not self._idle:
            self._status.sets += 1
            self._inference.offer((job, arrived))

    def _tick(self) -> None:
        with self._state_lock:
            if self._idle or not (self._pilot and self._topics):
                return
            running = self._inference.running
            self._status.health = self._health(running[0] if running else None)
            stop = self._pilot.tick(self._status.health)
            self._publish(stop)
        self._show(stop, None)

    def _infer(self, item: tuple[PlanJob, float]) -> None:
        (job, arrived), pilot = item, self._pilot
        assert pilot
        pilot.infer(job)
        with self._state_lock:
            if self._idle or pilot is not self._pilot or not self._topics:
                return
            plan = pilot.commit(job, self._health(job))
            self._publish(plan)
            self._status.finished(job, time.perf_counter() - arrived)
        self._show(plan, job)

    def _health(self, running: PlanJob | None) -> Health:
        """Under `control` the stamps are also held against the node's clock, which shows a delay common to all."""
        assert self._pilot and self._topics
        monitor, delay = self._pilot.observer.odometry.monitor, None
        if self._settings.control and monitor.stamp_ns is not None and monitor.received_ns is not None:
            since_ns = self._topics.now_ns() - monitor.received_ns
            delay_s = (self.get_clock().now().nanoseconds - since_ns - monitor.stamp_ns) / SECOND
            if abs(delay_s) > MAX_DELAY_S:
                text = f"it arrives {delay_s:+.2f} s after its stamp; synchronise the clocks, or set use_sim_time"
                delay = Fault(Code.LATE, monitor.topic, text)
        return self._pilot.health(self._topics.now_ns(), running, also=delay)

    def _publish(self, plan: Plan | None) -> None:
        if plan:
            self._plans.publish(plan_cdr(plan))
            self._paths.publish(plan_path_cdr(plan))
            if plan.verdict:
                self._verdicts.publish(to_verdict(new, plan.stamp_ns, plan.verdict))

    def _show(self, plan: Plan | None, job: PlanJob | None) -> None:
        if plan and (self._markers.get_subscription_count() or self._images.get_subscription_count()):
            self._drawing.offer((plan, job))

    def _draw(self, item: tuple[Plan, PlanJob | None]) -> None:
        plan, job = item
        try:
            if self._markers.get_subscription_count():
                self._markers.publish(to_markers(new, plan))
            if job and job.observation and self._images.get_subscription_count():
                picture = draw_plan(job.observation.pixels, job.frames.builder.mounted_rig, plan)
                self._images.publish(to_image(new, plan.stamp_ns, "", picture))
        except Exception as error:  # a picture is no reason to stop the car
            self._drawing_fault = internal_fault("debug topics", error, self._drawing_fault)

    def _resume(self, _: Any, response: Any) -> Any:
        with self._state_lock:
            refusal = self._pilot.guard.resume() if self._pilot and not self._idle else "the planner is not active"
        response.success, response.message = not refusal, refusal or ""
        return response

    def _on_parameters(self, parameters: list[Any]) -> Any:
        for limit in (each.value for each in parameters if each.name == "speed_limit"):
            if type(limit) not in (int, float) or not limit >= 0:
                return SetParametersResult(successful=False, reason="speed_limit is in m/s, from 0 to .inf")
            self._speed_limit = float(limit)
            if self._pilot:
                self._pilot.navigator.speed_limit = self._speed_limit
        return SetParametersResult(successful=True)

    def _summary(self) -> Status:
        if self._idle:
            return self._idle
        assert self._pilot and self._topics
        silences = [] if self._pilot.guard.started else self._topics.silences()
        with self._state_lock:
            return self._status.summary(silences)

    def _values(self) -> dict[str, str]:
        with self._state_lock:
            return {} if self._idle else self._status.values()


if __name__ == "__main__":
    run(PlannerNode)
