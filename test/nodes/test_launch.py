"""Every launch file, run by ROS's own `ros2 launch` from a `colcon build` in a clean workspace.

Autoware and CARLA are not run: publishers here follow their contracts.
"""

import json
import math
import os
import re
import shutil
import signal
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from ackermann_msgs.msg import AckermannDrive, AckermannDriveStamped
from emplan_ros.msg import Command, Explanation, Plan, Verdict
from nav_msgs.msg import Odometry
from nav_msgs.msg import Path as PathMessage
from sensor_msgs.msg import LaserScan
from std_msgs.msg import Bool, String
from std_srvs.srv import Trigger

from emplan_ros.core.stamps import stamp_ns
from emplan_ros.messages.basic import to_path
from emplan_ros.messages.factory import rclpy_message
from emplan_ros.nodes.subscriptions import LATCHED
from test.nodes.car import EAST, NORTH, Car
from test.sensors.messages import TOPICS, pinhole

pytest.importorskip("launch_ros")
ROOT = Path(__file__).parents[2]
CAMERAS = f"cameras:={','.join(TOPICS)}"
HEADLESS = ["rviz:=false"] * bool(shutil.which("rviz2"))  # where it is missing, launch must go on without it


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workspace")
    unwanted = shutil.ignore_patterns(".*", "build", "install", "log", "out", "__pycache__", "*.egg-info")
    shutil.copytree(ROOT, folder / "src/emplan_ros", symlinks=True, ignore=unwanted)
    subprocess.run(["colcon", "build", "--symlink-install"], cwd=folder, check=True)
    return folder


@pytest.fixture
def launch(graph, workspace):
    """Starts a launch file. After the test it must stop cleanly on Ctrl-C."""
    started = []

    def start(name, *arguments):
        script = '. "$0/install/local_setup.sh" && exec ros2 launch emplan_ros "$@" sigterm_timeout:=100'
        started.append(graph.run("sh", "-c", script, workspace, f"{name}.launch.py", *arguments))
        return started[-1]

    yield start
    for process in started:
        status, log = graph.interrupt(process), process.log.read_text()
        assert status == 0 and "Traceback" not in log, log
        assert log.count("process started") == log.count("finished cleanly") + log.count("exit code 2"), log


def test_planner(launch, graph, untrained_weights):
    process = launch("planner", f"weights:={untrained_weights}", CAMERAS, "use_sim_time:=true", "speed_limit:=5")
    car = Car(graph, odometry="/odom")
    car.calibrate()
    car.start()
    assert {pair.key: pair.value for pair in car.status("").values}["speed_limit_mps"] == "5.0"
    node = process.log.read_text().partition("process started with pid [")[2].partition("]")[0]
    assert b"fastdds.xml" in Path(f"/proc/{node}/environ").read_bytes()


def test_planner_has_no_default_weights(launch):
    process = launch("planner", CAMERAS)
    process.wait()
    assert "`weights` is not set" in process.log.read_text()


@pytest.mark.parametrize("control", [False, True])
def test_autoware(launch, graph, scripted_weights, car_file, control):
    from test.nodes.test_autoware import Trajectory, left_bend

    topics = ["/autoware/output/trajectory", "/planning/scenario_planning/velocity_smoother/trajectory"]
    trajectories = graph.listen(Trajectory, topics[control], 1)
    reference = graph.publisher(Trajectory, "/planning/scenario_planning/lane_driving/trajectory", 1)
    launch(
        "autoware",
        f"weights:={scripted_weights}",
        CAMERAS,
        "use_sim_time:=true",
        *["control:=true", f"calibration:={car_file}"] * control,
    )
    car = Car(graph, odometry="/localization/kinematic_state")
    car.calibrate()
    routes = graph.listen(PathMessage, "/autoware/output/route")
    # Under control there is no first plan without a route.
    graph.wait(lambda: routes, "a route", meanwhile=lambda: (car.tick(), reference.publish(left_bend(car.x))))
    car.start()
    graph.wait(
        lambda: car.drive(1).command.value == Command.LEFT and trajectories,
        meanwhile=lambda: reference.publish(left_bend(car.x)),
    )
    assert not graph.node.count_publishers(topics[not control])


def test_autoware_refuses_control_with_weights_that_never_saw_real_data(launch, untrained_weights):
    process = launch("autoware", f"weights:={untrained_weights}", CAMERAS, "control:=true")
    process.wait()
    assert "must not control a vehicle" in process.log.read_text()


def test_carla(launch, graph, untrained_weights):
    cameras = []
    for sensor in json.loads((ROOT / "config/carla_objects.json").read_bytes())["objects"][0]["sensors"][:3]:
        width, height = sensor["image_size_x"] // 10, sensor["image_size_y"] // 10  # the same view, but cheap
        focal = width / 2 / math.tan(math.radians(sensor["fov"] / 2))
        camera = pinhole(f"/carla/ego_vehicle/{sensor['id']}/image", 0, width, height, focal)
        cameras.append(replace(camera, cx=width / 2, cy=height / 2))
    commands = graph.listen(AckermannDrive, "/carla/ego_vehicle/ackermann_cmd")
    route = to_path(rclpy_message, 0, "map", np.array([[EAST + x, NORTH - x, 0] for x in range(500)]))
    graph.publisher(PathMessage, "/carla/ego_vehicle/waypoints", LATCHED).publish(route)
    launch("carla", f"weights:={untrained_weights}")
    car = Car(graph, cameras, odometry="/carla/ego_vehicle/odometry")
    car.frame, car.encoding = "ego_vehicle", "bgra8"
    car.calibrate(mounts=False)
    car.start()
    # A stop begins on the last good path, so only a plan that drives shows where the rear axle is.
    graph.wait(lambda: car.drive(1).command.value == Command.RIGHT and not car.plans[-1].stop and commands)
    assert car.plans[-1].waypoints[0].pose.position.x == pytest.approx(car.x - 1.4, abs=0.1)
    assert "cover 100%" in {pair.key: pair.value for pair in car.status("").values}["coverage"]
    graph.wait(lambda: commands[-1].acceleration <= -4, "braking, with a sign", lambda: car.tick(spoil=lambda *_: None))


@pytest.mark.parametrize("interrupted", [False, True])
def test_sim_ends_with_its_route_or_on_ctrl_c_and_keeps_its_report(launch, graph, tmp_path, interrupted):
    from test.sim.short_drive import write_weights

    plans, weights = graph.listen(Plan, "/planner/output/plan"), write_weights(tmp_path / "w.safetensors", speed=5)
    length = 100 if interrupted else 12
    process = launch("sim", f"weights:={weights}", "split:=val", f"max_length:={length}", "output:=out", "record:=bag")
    graph.wait(lambda: len(plans) > 5 if interrupted else process.poll() == 0)
    graph.interrupt(process)
    ending = json.loads((tmp_path / "out/summary.json").read_text())["routes"][0]["ending"]
    assert ending == (None if interrupted else "arrived")
    assert (tmp_path / "out/route.mp4").exists() and (tmp_path / "bag/metadata.yaml").exists()


def test_a_cart_waits_for_engage_obeys_the_emergency_stop_and_arrives(launch, graph, tmp_path):
    commands = graph.listen(AckermannDriveStamped, "/follower/output/ackermann_cmd")
    odometry, button = graph.listen(Odometry, "/sim/odometry"), graph.publisher(Bool, "/button")
    arguments = f"calibration:={ROOT / 'config/cart.yaml'}", "speed_limit:=3", "emergency_stop:=/button", "output:=out"
    process = launch("vehicle", "simulator:=true", *arguments, "route:=2", "max_length:=12", "real_time_factor:=9")

    def speeds():
        return [each.twist.twist.linear.x for each in odometry]

    def call(name):
        graph.wait(lambda: graph.call(Trigger, f"/follower/{name}").success, name)

    graph.wait(lambda: len(odometry) > 8)
    assert not any(speeds())
    call("engage")
    graph.wait(lambda: speeds()[-1] > 0.5 and button.get_subscription_count())
    button.publish(Bool(data=True))
    graph.wait(lambda: speeds()[-1] == 0 and commands[-1].drive.acceleration == 7)
    button.publish(Bool(data=False))
    call("release_emergency_stop")
    call("engage")
    graph.wait(lambda: process.poll() == 0)
    assert json.loads((tmp_path / "out/summary.json").read_text())["routes"][0]["ending"] == "arrived"
    assert max(speeds()) < 3.3


REAL = CAMERAS, f"calibration:={ROOT / 'config/cart.yaml'}", "speed_limit:=1", "points:=/scan", "command_type:=twist"


def test_a_real_vehicle_gets_no_simulator_weights(launch):
    process = launch("vehicle", "weights:=sim", *REAL)
    process.wait()
    assert "must not control a vehicle" in process.log.read_text()


def test_a_real_vehicle_is_wired_and_waits_for_its_scanner(launch, graph, scripted_weights):
    process = launch("vehicle", f"weights:={scripted_weights}", *REAL, "use_sim_time:=true")
    graph.publisher(LaserScan, "/scan")
    car = Car(graph, odometry="/odom")
    car.calibrate()
    graph.wait(lambda: "/scan: waiting for its first message" in process.log.read_text(), meanwhile=car.tick)
    graph.wait(lambda: graph.node.get_publishers_info_by_topic("/cmd_vel"))
    assert graph.node.get_publishers_info_by_topic("/cmd_vel")[0].topic_type == "geometry_msgs/msg/Twist"
    assert graph.node.get_subscriptions_info_by_topic("/scan")[0].topic_type == "sensor_msgs/msg/LaserScan"
    assert not car.plans and not graph.call(Trigger, "/follower/engage").success


def end_behavior(graph, process):
    os.kill(int(re.search(r"behavior-\d.*started with pid \[(\d+)", process.log.read_text())[1]), signal.SIGTERM)
    graph.wait(lambda: "finished cleanly" in process.log.read_text(), "the behavior node to end")


def test_sim_with_a_behaviour_layer_drives_on_without_it(launch, graph, tiny_behavior, tmp_path):
    from test.sim.short_drive import write_weights

    weights, words = write_weights(tmp_path / "w.safetensors", speed=2), "yes: go, s'il te plaît"
    captions, verdicts = (
        graph.listen(String, "/behavior/debug/caption"),
        graph.listen(Verdict, "/planner/output/verdict"),
    )
    explanations = graph.listen(Explanation, "/behavior/output/explanation")
    arguments = f"weights:={weights}", f"behavior:={tiny_behavior}", f"say:={words}", "scenarios:=all", "lidar:=true"
    process = launch("sim", *arguments, "split:=val")
    graph.wait(lambda: explanations and captions and verdicts, "a decision, a verdict and an explanation")
    assert captions[-1].data.startswith('''told: "yes: go, s'il te plait"''')
    end_behavior(graph, process)
    graph.wait(
        lambda: "s old" in verdicts[-1].reason and stamp_ns(verdicts[-1]) - stamp_ns(verdicts[-1].decision) > 3e9
    )


def test_the_planner_outlives_the_behavior_node(launch, graph, untrained_weights, tiny_behavior):
    arguments = f"weights:={untrained_weights}", f"behavior:={tiny_behavior}", CAMERAS, "use_sim_time:=true", "say:=42"
    process = launch("planner", *arguments)
    car = Car(graph, odometry="/odom")
    car.calibrate()
    car.start()
    graph.wait(lambda: "of the model's rear view" in process.log.read_text(), "its complaint", meanwhile=car.tick)
    assert graph.node.count_subscribers("/behavior/output/decision") == 1
    end_behavior(graph, process)
    car.drive(5)


def test_control_in_the_planners_section_holds_for_the_behavior_node(
    launch, graph, scripted_weights, tiny_behavior, tmp_path, car_file
):
    text = (ROOT / "config/planner.yaml").read_text().replace("control: false", "control: true", 1)
    (tmp_path / "car.yaml").write_text(text)
    arguments = f"weights:={scripted_weights}", f"behavior:={tiny_behavior}", CAMERAS, "params_file:=car.yaml"
    process = launch("planner", *arguments, f"calibration:={car_file}")
    words = f"{tiny_behavior} were never trained on real data", "exit code 2", "not planning yet"
    graph.wait(lambda: all(each in process.log.read_text() for each in words), "a refusal that the planner outlives")


def test_replay_finds_the_topics_and_plays_once_the_planner_listens(launch, graph, untrained_weights, tmp_path):
    from tf2_msgs.msg import TFMessage

    from test.logs.bags.drives import ORIGIN, START_NS, drive, write_bag

    plans, frames = graph.listen(Plan, "/planner/output/plan"), graph.listen(TFMessage, "/tf")
    bag = write_bag(tmp_path / "é bag", drive(4))
    launch("replay", f"bag:={bag}", f"weights:={untrained_weights}", "loop:=true", *HEADLESS)
    graph.wait(lambda: frames and sum(bool(plan.candidates) for plan in plans) > 3, "plans")
    assert 0 <= plans[-1].header.stamp.sec - START_NS // 10**9 <= 4
    assert frames[0].transforms[0].transform.translation.x == pytest.approx(ORIGIN[0], abs=20)
