import itertools
import time
from functools import partial

import numpy as np
import pytest
from ackermann_msgs.msg import AckermannDrive
from nav_msgs.msg import Odometry

from emplan_ros import msg
from emplan_ros.core.observation import Command, EgoState
from emplan_ros.core.plan import NO_CANDIDATES, PLAN_TIMES, Plan
from emplan_ros.messages.car import CarMessages
from emplan_ros.messages.factory import rclpy_message as new
from emplan_ros.messages.plans import to_plan

SPEED = 5.0


def test_it_follows_and_brakes_for_a_stale_plan_a_plan_in_another_frame_and_silent_or_stuck_odometry(graph, tmp_path):
    """As it is set up for CARLA. The simulator's tests have it stamped and unsigned."""
    (tmp_path / "car.yaml").write_text("rear_axle: [-1.5, 0, 0]")
    follower = graph.start("follower", stamped=False, signed_acceleration=True, calibration=tmp_path / "car.yaml")
    commands = graph.listen(AckermannDrive, "/follower/output/ackermann_cmd")
    odometry, plans = (
        graph.publisher(Odometry, "/follower/input/odometry"),
        graph.publisher(msg.Plan, "/follower/input/plan"),
    )
    start, steps = time.time_ns(), itertools.count()

    def send(plan_frame, step=None):
        step = step or next(steps)
        stamp_ns, centre = start + step * 50_000_000, np.array([SPEED * step / 20, 0, 0])
        if plan_frame:
            poses = centre - [1.5, 0, 0] + np.outer(SPEED * PLAN_TIMES, [1, 0, 0])
            ego = EgoState(poses[0], np.array([SPEED, 0]), np.zeros(2), plan_frame)
            plans.publish(
                to_plan(new, Plan(stamp_ns, ego, Command.FORWARD, poses, np.full(9, SPEED), NO_CANDIDATES, 0))
            )
        odometry.publish(CarMessages(new, ()).readings(stamp_ns, centre, SPEED, 0, ())[0][1])

    def following():
        return commands and commands[-1].speed == pytest.approx(SPEED, abs=0.01)

    for fault, words in (
        (lambda: send(""), "no recent plan"),
        (lambda: send("odom"), "is in odom"),
        (None, "odometry"),
    ):
        graph.wait(following, "cruising", lambda: send("map"))
        logged = len(follower.log.read_text())
        graph.wait(lambda: commands[-1].acceleration <= -4 and commands[-1].speed < SPEED, "braking", fault)
        graph.wait(lambda words=words, logged=logged: words in follower.log.read_text()[logged:], words, fault)

    stuck = partial(send, "map", next(steps))
    graph.wait(following, "cruising", stuck)
    graph.wait(lambda: all(each.acceleration <= -4 for each in commands[-10:]), "nothing but braking", stuck)
    assert graph.interrupt(follower) == 0
