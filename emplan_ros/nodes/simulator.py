"""The `simulator` node: sensors, route and clock out, Ackermann commands in. docs/driving.md describes it."""

import math
import sys
import time
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import cv2
import msgspec
from ackermann_msgs.msg import AckermannDriveStamped
from rclpy.node import Node
from rclpy.serialization import serialize_message

from emplan_ros import msg
from emplan_ros.control.follower import Control
from emplan_ros.core.errors import InputError
from emplan_ros.core.pace import HARD_BRAKING
from emplan_ros.core.plan import Plan
from emplan_ros.core.stamps import stamp_ns
from emplan_ros.dataset.sample import Split
from emplan_ros.logs.bags.writer import BagWriter
from emplan_ros.messages.ackermann import from_ackermann
from emplan_ros.messages.basic import to_image, to_time
from emplan_ros.messages.car import BASE, ODOMETRY, CarMessages
from emplan_ros.messages.factory import rclpy_message as new
from emplan_ros.messages.plans import from_plan
from emplan_ros.nodes.process import declare_settings, run, wall_timer
from emplan_ros.nodes.sim_behavior import BehaviorWatch
from emplan_ros.nodes.subscriptions import LATCHED, Subscriptions
from emplan_ros.runs.drive.episode import Episode
from emplan_ros.runs.drive.markers import street_markers, traffic_markers
from emplan_ros.runs.drive.report import closing_words, write_report
from emplan_ros.scoring.scene import DT
from emplan_ros.sensors.calibration import Calibration
from emplan_ros.sim.lidar import mount_on
from emplan_ros.sim.rig import rear_camera, sim_rig
from emplan_ros.sim.routes import courses
from emplan_ros.sim.score import BLOCKED_S

SETTLE_S = 1.0  # between the others' subscribing and the first frame, for the latched topics to reach them
Positive = Annotated[float, msgspec.Meta(gt=0)]


@dataclass(frozen=True)
class SimulatorSettings:
    split: Split = "test"
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0
    route: Annotated[int, msgspec.Meta(ge=1)] = 1
    max_length: Annotated[float, msgspec.Meta(ge=10)] = math.inf
    map: str = ""
    route_file: str = ""
    scenarios: Literal["standard", "all"] = "standard"
    behavior: bool = False
    output: str = ""
    record: str = ""
    lidar: bool = False
    calibration: str = ""
    blocked_after: Positive = BLOCKED_S
    real_time_factor: Positive = 1.0
    command_timeout: Positive = 10.0
    decision_timeout: Positive = 3.0
    start_timeout: Positive = 120.0


class SimulatorNode(Node):  # type: ignore[misc]
    """Time moves on only when a command answers the last odometry, or when none is coming."""

    def __init__(self, **options: Any) -> None:
        super().__init__("simulator", **options)
        cv2.setNumThreads(1)
        self._settings = settings = declare_settings(self, SimulatorSettings)
        output, record, town, routes = (
            Path(text).expanduser() if text else None
            for text in (settings.output, settings.record, settings.map, settings.route_file)
        )
        if output and output.exists() and any(output.iterdir()):
            raise InputError(f"{output}: is not empty, and nothing is overwritten. Name a new folder as `output`.")
        found = courses(settings.split, settings.seed, settings.route, town, routes)
        cameras = sim_rig().cameras
        if settings.behavior:
            cameras += (rear_camera(),)
        if len(found) < settings.route:
            raise InputError(f"{routes}: has only {len(found)} routes. Give a smaller `route`.")
        course = replace(found[-1], goal=min(found[-1].goal, settings.max_length))
        extra, vehicle = settings.scenarios == "all", Calibration.load(settings.calibration).vehicle
        self._output, self._open = output, ExitStack()
        self._bag = self._open.enter_context(BagWriter(record)) if record else None
        video = output / "route.mp4" if output else None
        episode = Episode(course, cameras, video, settings.blocked_after, extra_scenarios=extra, vehicle=vehicle)
        self._episode = self._open.enter_context(episode)
        self._messages = CarMessages(new, cameras, mount_on(vehicle) if settings.lidar or settings.behavior else None)
        self._topics = dict[str, Any]()
        self._plan: Plan | None = None
        self._held: Control | None = None  # the command for this moment, while a decision is awaited
        self._started, self._answered = False, True
        self._since = math.inf  # the wall time of the last frame, or before the first, of when all others had come
        self._start_by = time.monotonic() + settings.start_timeout

        for topic, message in self._messages.constants(self._episode.stamp_ns, course.line):
            self._send(topic, message, latched=True)
        self._publisher("/sim/streets", streets := street_markers(new, course.town), LATCHED).publish(streets)
        for topic, message in self._episode.readings(self._messages):
            self._publisher(topic, message)
        self._publisher("/sim/traffic", streets)  # These two are drawn only for a subscriber, who must find them first.
        self._publisher("/sim/picture", new("sensor_msgs/Image"))
        subscriptions = Subscriptions(self)
        self._plan_topic = subscriptions.add(msg.Plan, "~/input/plan", self._on_plan, depth=1)
        self._command_topic = subscriptions.add(
            AckermannDriveStamped, "~/input/ackermann_cmd", self._on_command, depth=1
        )
        self._behavior = BehaviorWatch(self, episode, self._record) if settings.behavior else None
        wall_timer(self, min(DT / settings.real_time_factor, DT), self._watch)
        others = "a planner, a follower and a behaviour layer" if settings.behavior else "a planner and a follower"
        self.get_logger().info(f"{course.name}, {course.length:.0f} m: waiting for {others}")

    def destroy_node(self) -> None:
        """An interrupted drive keeps its bag, video and report."""
        self._open.close()
        if self._started:
            names = ("split", "seed", "route", "map", "route_file", "scenarios", "behavior", "lidar", "calibration")
            settings = {name: asdict(self._settings)[name] for name in names}
            outcome = self._episode.outcome()
            if self._output:
                print(closing_words(self._output, write_report(self._output, settings, [outcome])), flush=True)
            else:
                print(f"Driving score {outcome.score.driving_score:.1f} ({outcome.score.ending or 'interrupted'}).")
        super().destroy_node()

    def _watch(self) -> None:
        now = time.monotonic()
        if not self._started:
            self._tick()
            self._since = min(self._since, now) if self._all_have_come() else math.inf
            if now > min(self._since + SETTLE_S, self._start_by):
                self._started = True
                self._sense()
        elif self._held:
            self._step_unless_held(self._held)
        elif not self._answered or now - self._since > self._settings.command_timeout:
            if self._answered:
                self.get_logger().warning(f"no command on {self._command_topic}: braking, and going on without")
            self._answered = False
            self._step(Control(self._episode.world.state.ego.steering, 0.0, -HARD_BRAKING))

    def _all_have_come(self) -> bool:
        """A behaviour layer also takes the images. Time must not run away from a planner that is still loading."""

        def nodes(endpoints: list[Any]) -> set[tuple[str, str]]:
            return {(each.node_namespace, each.node_name) for each in endpoints}

        images = self._messages.image_topics
        deciders = nodes(self.get_publishers_info_by_topic(self._behavior.topic)) if self._behavior else set()
        planners = nodes(self.get_subscriptions_info_by_topic(images[0])) - deciders
        matched = all(
            self._topics[topic].get_subscription_count() >= max(self.count_subscribers(topic), topic != "/clock")
            for topic in ("/clock", ODOMETRY, *images)
        )
        return bool(planners and matched and self.count_publishers(self._command_topic))

    def _on_plan(self, message: Any) -> None:
        self._plan = from_plan(message) if message.waypoints else None
        self._record(self._plan_topic, message)

    def _on_command(self, message: Any) -> None:
        control = from_ackermann(message, self._episode.world.odometry.speed)
        if self._started and all(map(math.isfinite, control)):
            self._answered = True
            if stamp_ns(message) >= self._episode.stamp_ns:
                self._step_unless_held(control)

    def _step_unless_held(self, control: Control) -> None:
        self._held = None
        if self._behavior and self._behavior.overdue:
            if time.monotonic() - self._since < self._settings.decision_timeout:
                self._held = control
                return
            self._behavior.give_up()
        self._step(control)

    def _step(self, control: Control) -> None:
        episode, plan = self._episode, self._plan
        episode.step(control, replace(plan, verdict=self._behavior.verdict) if plan and self._behavior else plan)
        if episode.referee.ending:
            sys.exit()
        episode.images()  # before the pause, not after it
        time.sleep(max(self._since + DT / self._settings.real_time_factor - time.monotonic(), 0))
        self._sense()

    def _sense(self) -> None:
        episode, self._since = self._episode, time.monotonic()
        self._tick()
        self._send("/tf", self._messages.tf(episode.stamp_ns, episode.world.odometry.pose))
        for topic, message in episode.readings(self._messages):
            self._send(topic, message)
        if self.count_subscribers("/sim/traffic"):
            traffic = traffic_markers(new, episode.course.town, episode.world.state, episode.vehicle)
            self._publisher("/sim/traffic", traffic).publish(traffic)
        if self.count_subscribers("/sim/picture"):
            picture = to_image(new, episode.stamp_ns, BASE, episode.picture(self._plan))
            self._publisher("/sim/picture", picture).publish(picture)

    def _tick(self) -> None:
        clock = new("rosgraph_msgs/Clock", clock=to_time(new, self._episode.stamp_ns))
        self._publisher("/clock", clock).publish(clock)

    def _send(self, topic: str, message: Any, latched: bool = False) -> None:
        self._publisher(topic, message, LATCHED if latched else 10).publish(message)
        self._record(topic, message, latched)

    def _record(self, topic: str, message: Any, latched: bool = False) -> None:
        if self._bag:
            kind = f"{type(message).__module__.partition('.')[0]}/msg/{type(message).__name__}"
            self._bag.write_cdr(topic, kind, self._episode.stamp_ns, serialize_message(message), latched)

    def _publisher(self, topic: str, example: Any, qos: Any = 10) -> Any:
        if topic not in self._topics:
            self._topics[topic] = self.create_publisher(type(example), topic, qos)
        return self._topics[topic]


if __name__ == "__main__":
    run(SimulatorNode)
