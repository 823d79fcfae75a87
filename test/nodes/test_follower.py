import itertools
import sys
from functools import partial

import numpy as np
import pytest
from ackermann_msgs.msg import AckermannDrive
from geometry_msgs.msg import Twist
from nav_msgs.msg import Odometry
from rosgraph_msgs.msg import Clock
from std_msgs.msg import Bool
from std_srvs.srv import Trigger

from emplan_ros import msg
from emplan_ros.core.observation import Command, EgoState
from emplan_ros.core.plan import NO_CANDIDATES, PLAN_TIMES, Plan
from emplan_ros.messages.basic import to_time
from emplan_ros.messages.car import CarMessages
from emplan_ros.messages.factory import rclpy_message as new
from emplan_ros.messages.plans import to_plan
from emplan_ros.nodes.subscriptions import LATCHED
from test.planning.scripted import CAR

SPEED = 5.0


class Sender:
    """Odometry and plans of a car whose origin is 1.5 m ahead of its rear axle, and the clock."""

    def __init__(self, graph, speed=SPEED):
        self.speed, self.steps = speed, itertools.count(1)
        self.clock = graph.publisher(Clock, "/clock")
        self.odometry = graph.publisher(Odometry, "/follower/input/odometry")
        self.plans = graph.publisher(msg.Plan, "/follower/input/plan")

    def __call__(self, plan_frame="map", step=None, late_s=0):
        now = next(self.steps)
        self.stamp_ns, x = 10**10 + (step or now) * 50_000_000, self.speed * (step or now) / 20
        self.clock.publish(Clock(clock=to_time(new, (10 + late_s) * 10**9 + now * 50_000_000)))
        if plan_frame:
            poses = np.outer(x - 1.5 + SPEED * PLAN_TIMES, [1, 0, 0])
            ego = EgoState(poses[0], np.array([SPEED, 0]), np.zeros(2), plan_frame)
            plan = Plan(self.stamp_ns, ego, Command.FORWARD, poses, np.full(9, SPEED), NO_CANDIDATES, 0)
            self.plans.publish(to_plan(new, plan))
        self.odometry.publish(
            CarMessages(new, ()).readings(self.stamp_ns, np.array([x, 0, 0]), self.speed, 0, ())[0][1]
        )


def start(graph, folder, **parameters):
    (folder / "car.yaml").write_text(f"rear_axle: [-1.5, 0, 0]\n{CAR}")
    return graph.start("follower", use_sim_time=True, calibration=folder / "car.yaml", **parameters)


def test_a_wait_for_the_other_nodes_is_logged_as_an_error_only_once_they_are_overdue(graph, tmp_path):
    follower = start(graph, tmp_path, auto_engage=True)
    graph.wait(lambda: "[ERROR]" in follower.log.read_text(), "an error")
    waits = [line for line in follower.log.read_text().splitlines() if "waiting for its first message" in line]
    assert ["[INFO]" in waits[0], "[ERROR]" in waits[-1]] == [True, True]


def test_it_follows_and_brakes_for_input_that_is_stale_old_stuck_or_contested(graph, tmp_path):
    """As it is set up for CARLA. The simulator's tests have it stamped and unsigned."""
    follower = start(graph, tmp_path, stamped=False, signed_acceleration=True, auto_engage=True)
    commands, send = graph.listen(AckermannDrive, "/follower/output/ackermann_cmd"), Sender(graph)

    def following():
        return commands and commands[-1].speed == pytest.approx(SPEED, abs=0.01)

    def brakes(fault, words):
        graph.wait(following, "cruising", send)
        logged = len(follower.log.read_text())
        graph.wait(lambda: commands[-1].acceleration <= -4 and commands[-1].speed == 0, "braking", fault)
        graph.wait(lambda: words in follower.log.read_text()[logged:], words, fault)

    brakes(partial(send, ""), "no recent plan")
    brakes(partial(send, "odom"), "is in odom")
    brakes(partial(send, late_s=3), "s old")
    graph.wait(following, "cruising", send)
    stuck = partial(send, step=next(send.steps))
    graph.wait(lambda: all(each.acceleration <= -4 for each in commands[-10:]), "nothing but braking", stuck)
    graph.wait(following, "cruising", send)
    graph.publisher(msg.Plan, "/follower/input/plan")
    graph.wait(lambda: "2 nodes publish" in follower.log.read_text() and commands[-1].acceleration <= -4, "it", send)
    assert graph.interrupt(follower) == 0


def test_it_is_silent_until_engaged_and_obeys_override_and_emergency_stop_with_no_further_input(graph, tmp_path):
    follower = start(graph, tmp_path, interface="twist", stamped=False)
    commands, send = graph.listen(Twist, "/follower/output/cmd_vel"), Sender(graph, speed=0.0)
    engaged = graph.listen(Bool, "/follower/output/engaged", LATCHED)
    override, button = (graph.publisher(Bool, f"/follower/input/{name}") for name in ("override", "emergency_stop"))

    def call(name):
        return graph.call(Trigger, f"/follower/{name}")

    def drives():
        while not call("engage").success:
            send()
        graph.wait(lambda: commands and commands[-1].linear.x > 0 and engaged[-1].data, "a start", send)

    assert "waiting" in call("engage").message
    graph.wait(lambda: send.odometry.get_subscription_count() and send.plans.get_subscription_count())
    graph.wait(lambda: next(send.steps) > 20, meanwhile=send)
    assert not commands and not engaged[-1].data
    drives()
    override.publish(Bool(data=True))
    graph.wait(lambda: commands[-1] == Twist() and not engaged[-1].data, "a stop, while time stands still")
    count, until = len(commands), next(send.steps) + 20
    graph.wait(lambda: next(send.steps) > until, meanwhile=send)
    assert len(commands) == count and "override" in call("engage").message

    override.publish(Bool(data=False))
    drives()
    button.publish(Bool(data=True))
    graph.wait(lambda: commands[-1] == Twist(), "a stop, while time stands still")
    count = len(commands)
    button.publish(Bool(data=False))
    graph.wait(lambda: len(commands) > count + 5, "more stops", send)
    assert all(each == Twist() for each in commands[count:]) and "latched" in call("engage").message
    graph.wait(lambda: call("release_emergency_stop").success, meanwhile=send)
    drives()
    assert graph.interrupt(follower) == 0
    graph.wait(lambda: commands[-1] == Twist(), "a last stop")


def test_an_emergency_stop_that_was_named_must_have_a_publisher(graph, car_file):
    arguments = ["-p", f"calibration:={car_file}", "-p", "use_sim_time:=true", "-r", "~/input/emergency_stop:=/red"]
    follower = graph.run(sys.executable, "-m", "emplan_ros.nodes.follower", "--ros-args", *arguments)
    assert "/red: nobody publishes it" in graph.call(Trigger, "/follower/engage").message
    button, send = graph.publisher(Bool, "/red"), Sender(graph)
    graph.wait(lambda: graph.call(Trigger, "/follower/engage").success, "engaging", send)
    graph.node.destroy_publisher(button)
    graph.wait(lambda: "stopping (/red: nobody" in follower.log.read_text(), "a stop", send)
