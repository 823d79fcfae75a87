import json
import sys
import time

from nav_msgs.msg import Odometry
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image

from test.nodes.car import Car, typed
from test.planning.scripted import picture
from test.sensors import messages


def test_it_finds_a_live_graphs_inputs_and_reports_their_qos(graph, tmp_path):
    car = Car(graph, odometry="/odom", image_qos=qos_profile_sensor_data)
    graph.node.destroy_publisher(car.clock)
    car.calibrate()

    def publish():
        now = time.time()
        car.odometry.publish(typed(Odometry(), messages.odometry(now, (0, 0, 0), (0, 0, 0))))
        for camera, publisher in zip(car.cameras, car.images, strict=True):
            publisher.publish(typed(Image(), messages.image(picture(camera), seconds=now)))

    process = graph.run(sys.executable, "-m", "emplan_ros", "doctor", "--seconds", 1, "-o", tmp_path)
    graph.wait(lambda: process.poll() is not None, "the doctor", meanwhile=publish)
    summary = json.loads((tmp_path / "summary.json").read_bytes())
    assert (tmp_path / "strip.png").exists()
    assert {name: each["qos"].split(",")[0] for name, each in summary["topics"].items()} == {
        **dict.fromkeys(messages.TOPICS, "best effort"),
        "/odom": "reliable",
    }
