"""A car on a straight road, played into a graph in simulated time."""

import array
import time

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from emplan_ros.msg import Plan
from lifecycle_msgs.srv import ChangeState, GetState
from nav_msgs.msg import Odometry
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image
from tf2_msgs.msg import TFMessage

from emplan_ros.core.stamps import stamp_ns
from emplan_ros.messages.basic import to_time
from emplan_ros.messages.factory import rclpy_message
from emplan_ros.nodes.subscriptions import LATCHED
from emplan_ros.sensors.lens import camera_info_topic
from test.planning.scripted import SPEED, Script, picture
from test.sensors import messages

EAST, NORTH = 664_000.0, 3_999_000.0
TICK_NS = 10**8


def typed(message, plain):
    """Fill an rclpy message from one of the sensor tests' plain objects."""
    for name, value in vars(plain).items():
        present = getattr(message, name)
        if hasattr(present, "get_fields_and_field_types"):
            typed(present, value)
        elif name == "transforms":
            message.transforms = [typed(rclpy_message("geometry_msgs/TransformStamped"), each) for each in value]
        elif isinstance(present, array.array):
            setattr(message, name, array.array(present.typecode, value))
        else:
            setattr(message, name, value if isinstance(present, np.ndarray) else type(present)(value))
    return message


class Car:
    """Its clock moves only when the planner has taken every message, so a slow machine changes nothing."""

    def __init__(self, graph, cameras=messages.CAMERAS, odometry="/planner/input/odometry", image_qos=10):
        self.graph, self.cameras = graph, cameras
        self.now_ns, self.x, self.frame, self.encoding = 1000 * 10**9, EAST, "base_link", "rgb8"
        self.plans = graph.listen(Plan, "/planner/output/plan")
        self.diagnostics = graph.listen(DiagnosticArray, "/diagnostics")
        self.clock = graph.publisher(Clock, "/clock")
        self.odometry = graph.publisher(Odometry, odometry)
        self.images = [graph.publisher(Image, camera.name, image_qos) for camera in cameras]
        self.infos = [graph.publisher(CameraInfo, camera_info_topic(camera.name), LATCHED) for camera in cameras]
        self.mounts = graph.publisher(TFMessage, "/tf_static", LATCHED)
        self._state = graph.node.create_client(GetState, "/planner/get_state")

    def calibrate(self, mounts=True):
        """Once, and latched."""
        for camera, publisher in zip(self.cameras, self.infos, strict=True):
            publisher.publish(typed(CameraInfo(), messages.camera_info(camera)))
        if mounts:
            transforms = [messages.mount(camera).transforms[0] for camera in self.cameras]
            self.mounts.publish(typed(TFMessage(), messages.Message(transforms=transforms)))

    def start(self):
        """Drive until plans come, and forget those."""
        publishers = [self.clock, self.odometry, *self.images]
        self.graph.wait(lambda: all(each.get_subscription_count() for each in publishers), "the planner to subscribe")
        self.plans.clear()
        self.graph.wait(lambda: self.plans, "a first plan", meanwhile=self.tick)
        self.drive(12)  # more than the second that a stop during start-up would hold for
        self.plans.clear()

    def barrier(self):
        """The executor serves subscriptions before services, so an answer means that what was sent has been taken."""
        self.graph.wait(self._state.service_is_ready, "the planner")
        asked = []

        def ask():  # DDS may lose a request or its answer while the two sides are still matching.
            if not asked or time.monotonic() > asked[-1][0] + 2:
                asked.append((time.monotonic(), self._state.call_async(GetState.Request())))

        answer = self.graph.wait(
            lambda: next((each.result() for _, each in asked if each.done()), None), "a state", ask
        )
        return answer.current_state.label

    def tick(self, script=Script.CRUISE, spoil=lambda topic, message: message):
        """The next 0.1 s. `spoil` may change a message, or return None to lose it."""
        self.now_ns, self.x = self.now_ns + TICK_NS, self.x + SPEED / 10
        self.clock.publish(Clock(clock=to_time(rclpy_message, self.now_ns)))
        self.barrier()
        seconds = self.now_ns / 1e9
        state = messages.odometry(seconds, (self.x, NORTH, 0), (SPEED, 0, 0), child=self.frame)
        sent = [(self.odometry, typed(Odometry(), state))]
        for camera, publisher in zip(self.cameras, self.images, strict=True):
            pixels = picture(camera, script, self.now_ns // TICK_NS)[..., [0, 1, 2, 2][: len(self.encoding) - 1]]
            frame = messages.image(pixels, self.encoding, seconds)
            sent.append((publisher, typed(Image(), frame)))
        for publisher, message in sent:
            if message := spoil(publisher.topic_name, message):
                publisher.publish(message)
        self.barrier()

    def drive(self, ticks, **options):
        """Tick, waiting for each set's plan. Returns the last."""
        for _ in range(ticks):
            self.tick(**options)
            self.graph.wait(lambda: self.plans and stamp_ns(self.plans[-1]) == self.now_ns, "a plan")
        return self.plans[-1]

    def status(self, words):
        """The planner's next status whose message has these words."""

        def found():
            statuses = (each.status[0] for each in self.diagnostics)
            return next((each for each in statuses if each.name == "/planner" and words in each.message), None)

        self.diagnostics.clear()
        return self.graph.wait(found, f"diagnostics that say {words!r}")

    def transition(self, label):
        request = rclpy_message("lifecycle_msgs/Transition", label=label)
        return self.graph.call(ChangeState, "/planner/change_state", transition=request).success


def start_scripted_planner(graph, weights, **parameters):
    parameters = {"weights": weights, "cameras": messages.TOPICS, "use_sim_time": True, "device": "cpu"} | parameters
    return graph.start("test.planning.scripted", **parameters)
