"""The live node on H.264 and on a pose without a velocity, whose types only the graph tells."""

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import CameraInfo, CompressedImage
from tf2_msgs.msg import TFMessage

from emplan_ros.core.stamps import stamp_ns
from emplan_ros.messages.basic import to_tf
from emplan_ros.messages.factory import rclpy_message as new
from emplan_ros.nodes.subscriptions import LATCHED
from test.nodes.car import Car
from test.planning.scripted import SPEED, Script, picture
from test.sensors.encoding import encode
from test.sensors.messages import CAMERAS, TOPICS


@pytest.mark.parametrize("form", ["tf", "pose"])
def test_it_plans_and_stops_for_a_lost_packet_until_the_next_key_frame(graph, scripted_weights, form):
    source = {"tf": "/tf", "pose": "/current_pose"}[form]
    parameters = {"weights": scripted_weights, "cameras": TOPICS, "use_sim_time": True, "device": "cpu"}
    graph.start("test.planning.scripted", {"/planner/input/odometry": source}, **parameters)
    car = Car(graph, cameras=())
    car.barrier()  # the planner has subscribed by its guesses, before any publisher could tell it the types
    car.cameras = CAMERAS
    car.infos = [graph.publisher(CameraInfo, each.replace("image", "camera_info"), LATCHED) for each in TOPICS]
    car.calibrate()
    car.cameras = ()
    poses = graph.publisher(TFMessage if form == "tf" else PoseStamped, source)
    videos = [graph.publisher(CompressedImage, topic) for topic in TOPICS]
    graph.wait(lambda: all(each.get_subscription_count() for each in [car.clock, poses, *videos]), "subscriptions")
    pictures = np.array([[picture(camera, Script.CRUISE, tick) for tick in range(50)] for camera in CAMERAS])
    streams = list(map(encode, pictures))

    def drive(ticks, lost=None):
        for tick in ticks:

            def send(_, odometry, tick=tick):
                header, pose = odometry.header, odometry.pose.pose
                moved = to_tf(new, stamp_ns(odometry), "map", "base_link", pose)
                poses.publish(moved if form == "tf" else PoseStamped(header=header, pose=pose))
                header = new("std_msgs/Header", stamp=header.stamp)
                for publisher, packets in zip(videos, streams, strict=True):
                    data = np.frombuffer(packets[tick][1], np.uint8)
                    if (publisher.topic_name, tick) != lost:
                        publisher.publish(new("sensor_msgs/CompressedImage", header=header, format="h264", data=data))

            car.tick(spoil=send)
            if tick > 10 and not lost:
                graph.wait(lambda: car.plans and stamp_ns(car.plans[-1]) == car.now_ns, "a plan")
        return car.plans[-1]

    plan = drive(range(24))
    assert (plan.stop, plan.waypoints[0].speed) == ("", pytest.approx(SPEED))
    drive(range(24, 30), lost=(TOPICS[1], 24))
    graph.wait(lambda: any("lost or damaged" in each.stop for each in car.plans), "a stop")
    assert drive(range(30, 50)).stop == ""
