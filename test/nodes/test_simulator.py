import json
import sys

import pytest
from nav_msgs.msg import Odometry
from sensor_msgs.msg import Image
from visualization_msgs.msg import MarkerArray

from emplan_ros.control.follower import Control
from emplan_ros.core.stamps import stamp_ns
from emplan_ros.logs.bags.reader import Bag
from emplan_ros.messages.ackermann import to_ackermann
from emplan_ros.messages.factory import rclpy_message as new
from test.sim.short_drive import write_map, write_weights


@pytest.fixture(scope="module")
def short_route(tmp_path_factory):
    town, routes = write_map(tmp_path_factory.mktemp("map"), [15])
    return {"map": town, "route_file": routes}


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return write_weights(tmp_path_factory.mktemp("weights") / "w.safetensors", speed=5)


def route_in(folder):
    return json.loads((folder / "summary.json").read_text())["routes"][0]


def test_the_demo_drives_as_emplan_drive_does_and_records_a_bag(graph, emplan, short_route, weights, tmp_path):
    settings = short_route | {"weights": weights, "output": tmp_path / "é nodes", "record": tmp_path / "bag"}
    settings["lidar"] = "true"
    traffic, pictures = graph.listen(MarkerArray, "/sim/traffic"), graph.listen(Image, "/sim/picture")
    arguments = [f"{name}:={value}" for name, value in settings.items()]
    demo = graph.run(
        sys.executable,
        "-m",
        "emplan_ros.nodes.demo",
        *arguments,
        "--domain",
        graph.domain,
        DISPLAY="",
        WAYLAND_DISPLAY="",
    )
    graph.wait(lambda: demo.poll() == 0, "the end of the route")
    assert all(words in demo.log.read_text() for words in ("Driving score 100.0", "é nodes/route.mp4"))
    assert "Traceback" not in demo.log.read_text()
    assert traffic and pictures and (tmp_path / "é nodes/route.mp4").exists()

    options = "--map", short_route["map"], "--route-file", short_route["route_file"], "--videos", 0, "--lidar"
    assert emplan("drive", "--weights", weights, *options, "-o", tmp_path / "direct") == 0
    over_ros, direct = route_in(tmp_path / "é nodes"), route_in(tmp_path / "direct")
    assert over_ros["time_s"] == direct["time_s"]
    assert over_ros["driven_m"] == pytest.approx(direct["driven_m"], abs=1e-4)  # commands travel as float32
    topics = Bag.open(tmp_path / "bag").topics
    assert topics["/sim/front/image"].count == topics["/sim/odometry"].count == round(10 * direct["time_s"])
    assert {"/tf_static", "/sim/route", "/sim/left/camera_info", "/planner/output/plan"} <= topics.keys()
    assert topics["/sim/lidar/points"].count == (topics["/sim/odometry"].count + 1) // 2


def test_a_follower_that_falls_silent_does_not_hang_it(graph, short_route, tmp_path):
    cruise = to_ackermann(new, 0, Control(0, 5, 2.5))
    commands, odometry = graph.publisher(type(cruise), "/simulator/input/ackermann_cmd"), []

    def answer(message):
        odometry.append(message)
        if len(odometry) <= 10:
            commands.publish(to_ackermann(new, stamp_ns(message), Control(0, 5, 2.5)))

    graph.node.create_subscription(Odometry, "/sim/odometry", answer, 100)
    timing = {"start_timeout": 1.5, "command_timeout": 2, "blocked_after": 1, "real_time_factor": 100}
    simulator = graph.start("simulator", **short_route, **timing)
    graph.wait(lambda: simulator.poll() == 0, "the end of the route")
    speeds = [message.twist.twist.linear.x for message in odometry]
    assert max(speeds) > 1.5 and speeds[-1] == 0
    assert all(words in simulator.log.read_text() for words in ("no command on", "(blocked)"))


def test_the_demo_ends_every_node_when_one_fails(graph):
    script = "from emplan_ros.nodes.demo import *; sys.exit(supervise({'a': ['sleep', '999'], 'b': ['false']}, [], 0))"
    assert graph.run(sys.executable, "-c", script).wait(120) == 1
