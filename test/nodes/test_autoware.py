"""Against publishers that follow Autoware's contracts; Autoware itself is not run."""

import numpy as np
import pytest
from emplan_ros.msg import Command

from emplan_ros.core.stamps import stamp_ns
from emplan_ros.messages.basic import to_header, to_pose
from emplan_ros.messages.factory import rclpy_message as new
from emplan_ros.nodes.subscriptions import LATCHED
from test.control.test_trajectory import assert_valid
from test.nodes.car import NORTH, Car, start_scripted_planner
from test.planning.scripted import Script
from test.planning.test_guard import on_circle

Trajectory = pytest.importorskip("autoware_planning_msgs.msg").Trajectory
VelocityLimit = pytest.importorskip("autoware_internal_planning_msgs.msg").VelocityLimit


def left_bend(x, allowed=20.0):
    """Up a slope of one in ten."""
    speed = {"longitudinal_velocity_mps": allowed}
    poses = on_circle(np.arange(-5, 90, 0.5), 60) + np.array([x, NORTH, 0])
    points = [
        new("autoware_planning_msgs/TrajectoryPoint", pose=to_pose(new, pose, 7 + pose[0] / 10 - x / 10), **speed)
        for pose in poses
    ]
    return Trajectory(header=to_header(new, 0, "map"), points=points)


def test_autowares_path_is_the_route_and_plans_and_stops_come_back_as_valid_trajectories(graph, scripted_weights):
    start_scripted_planner(graph, scripted_weights)
    wiring = {"~/input/plan": "/planner/output/plan", "~/output/route": "/planner/input/route"}
    graph.start("autoware", wiring, use_sim_time=True)
    trajectories = graph.listen(Trajectory, "/autoware/output/trajectory", 1)
    reference = graph.publisher(Trajectory, "/autoware/input/trajectory", 1)
    car = Car(graph)
    car.calibrate()
    car.start()
    graph.wait(reference.get_subscription_count)
    graph.wait(
        lambda: car.drive(1).command.value == Command.LEFT and trajectories,
        meanwhile=lambda: reference.publish(left_bend(car.x)),
    )

    reference.publish(Trajectory())  # which must not cancel the route, as the wheel angles below show
    for script, speed_after_three_seconds in ((Script.CRUISE, 10), (Script.CRASH, 0)):
        car.drive(1, script=script)
        graph.wait(lambda: stamp_ns(trajectories[-1]) == car.now_ns)
        points = trajectories[-1].points
        turns = [2 * np.arctan2(each.pose.orientation.z, each.pose.orientation.w) for each in points]
        poses = np.column_stack([[(each.pose.position.x, each.pose.position.y) for each in points], turns])
        speeds = np.array([each.longitudinal_velocity_mps for each in points])
        assert_valid(poses, speeds, 10)
        assert trajectories[-1].header.frame_id == "map"
        assert (points[12].time_from_start.sec, points[12].time_from_start.nanosec) == (1, 10**8)
        assert poses[1] == pytest.approx([car.x, NORTH, 0], abs=0.05)
        heights = [each.pose.position.z for each in points[1:12]]
        assert heights == pytest.approx((poses[1:12, 0] - car.x) / 10, abs=0.05)
        assert speeds[30] == pytest.approx(speed_after_three_seconds, abs=0.5)
        assert points[5].front_wheel_angle_rad == pytest.approx(0.031, rel=0.15)

    def speeds_become(wanted, allowed=20.0):
        def step():
            reference.publish(left_bend(car.x, allowed) if allowed else Trajectory())
            car.drive(1)

        graph.wait(lambda: wanted([each.longitudinal_velocity_mps for each in trajectories[-1].points]), meanwhile=step)

    speeds_become(lambda speeds: max(speeds) == 6, allowed=6.0)
    speeds_become(lambda speeds: max(speeds) > 9)
    graph.publisher(VelocityLimit, "/autoware/input/velocity_limit", LATCHED).publish(VelocityLimit(max_velocity=8.0))
    speeds_become(lambda speeds: max(speeds) == 8)
    speeds_become(lambda speeds: speeds[10] < speeds[1] - 1 < 6, allowed=None)  # only empty references come
    graph.wait(lambda: any("stops are not known" in each.status[0].message for each in car.diagnostics))

    graph.publisher(Trajectory, "/autoware/output/trajectory", 1)
    graph.wait(lambda: any("ours is withheld" in each.status[0].message for each in car.diagnostics))
