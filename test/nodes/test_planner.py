"""The node's wiring, over DDS from another process."""

import math
import re
import signal
import sys
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from diagnostic_msgs.msg import DiagnosticStatus
from emplan_ros.msg import Command, Decision, Verdict
from nav_msgs.msg import Path as PathMessage
from rcl_interfaces.srv import SetParameters
from rclpy.lifecycle import LifecycleNode
from rclpy.parameter import Parameter
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image
from std_msgs.msg import Float64
from tf2_msgs.msg import TFMessage
from transforms3d.euler import euler2mat
from visualization_msgs.msg import MarkerArray

from emplan_ros.core.errors import InputError
from emplan_ros.messages.basic import to_header, to_path
from emplan_ros.messages.factory import rclpy_message
from emplan_ros.nodes.planner import PlannerNode, PlannerSettings
from emplan_ros.nodes.subscriptions import LATCHED
from emplan_ros.policy.checkpoint import Checkpoint
from test.nodes.car import NORTH, Car, start_scripted_planner, typed
from test.nodes.graph import Graph
from test.planning.scripted import FIT, checkpoint
from test.sensors.messages import TOPICS, transform


@pytest.fixture(scope="module")
def car(tmp_path_factory, scripted_weights):
    with Graph(tmp_path_factory.mktemp("graph")) as graph:
        start_scripted_planner(graph, scripted_weights)
        car = Car(graph, image_qos=qos_profile_sensor_data)
        car.calibrate()
        car.start()
        yield car


def drive_until(car, condition):
    car.graph.wait(lambda: condition(car.drive(1)))
    return car.plans[-1]


def test_with_no_route_it_drives_forward_and_says_so_and_draws(car):
    pictures = car.graph.listen(Image, "/planner/debug/image")
    markers = car.graph.listen(MarkerArray, "/planner/debug/markers")
    plan = drive_until(car, lambda _: pictures and markers)
    assert (plan.header.frame_id, plan.command.value, plan.stop) == ("map", Command.FORWARD, "")
    assert [each.pose.position.x - car.x for each in plan.waypoints] == pytest.approx(range(0, 45, 5))
    assert (pictures[0].width, pictures[0].height) == (384, 96)
    assert car.status("no route and no command, so forward").level == DiagnosticStatus.WARN


def test_a_route_in_another_frame_gives_the_command_once_tf_joins_it_and_ends_in_a_stop(car):
    route = car.graph.publisher(PathMessage, "/planner/input/route", LATCHED)
    tf = car.graph.publisher(TFMessage, "/tf")
    # The site's y axis points along the road, so its x axis points to the right.
    route.publish(to_path(rclpy_message, 0, "site", np.array([[0, 0, 0], [500, 500, 0.0]])))
    drive_until(car, lambda plan: "no transform joins them" in plan.stop)
    car.graph.wait(tf.get_subscription_count)
    tf.publish(typed(TFMessage(), transform("map", "site", (car.x + 14, NORTH, 0), euler2mat(0, 0, -math.pi / 2))))
    assert drive_until(car, lambda plan: not plan.stop).command.value == Command.RIGHT

    goal = car.x + 45
    route.publish(to_path(rclpy_message, 0, "map", np.array([[car.x, NORTH, 0], [goal, NORTH, 0]])))
    plan = drive_until(car, lambda plan: plan.command.value == Command.FORWARD and car.x > goal - 14)
    assert plan.waypoints[-1].pose.position.x == pytest.approx(goal, abs=0.5)
    assert car.status("command: route").level == DiagnosticStatus.OK
    route.publish(PathMessage())
    plan = drive_until(car, lambda plan: plan.stop)
    assert (plan.faults[0].code, plan.faults[0].source) == ("no-route", "/planner/input/route")
    status = car.status("holding")
    assert status.level == DiagnosticStatus.WARN and (status.values[0].key, status.values[0].value) == (
        "faults",
        "no-route",
    )
    route.publish(to_path(rclpy_message, 0, "map", np.array([[car.x, NORTH, 0], [car.x + 5000, NORTH, 0]])))
    drive_until(car, lambda plan: plan.waypoints[-1].speed == pytest.approx(10))


def test_decisions_are_obeyed_and_answered_and_only_a_stop_outlasts_them(car):
    decisions = car.graph.publisher(Decision, "/planner/input/decision")
    verdicts = car.graph.listen(Verdict, "/planner/output/verdict")
    route = car.graph.publisher(PathMessage, "/planner/input/route", LATCHED)
    route.publish(to_path(rclpy_message, 0, "map", np.array([[car.x, NORTH, 0], [car.x + 5000, NORTH, 0]])))

    def decide(path, speed):
        decisions.publish(Decision(header=to_header(rclpy_message, car.now_ns, ""), path=path, speed=speed))
        car.drive(2)
        return verdicts and verdicts[-1].decision.path == path and verdicts[-1]

    car.graph.wait(lambda: decide(Decision.FOLLOW, Decision.STOP))
    assert verdicts[-1].outcome == Verdict.FOLLOWED and car.plans[-1].waypoints[-1].speed < 1
    # The scripted candidates bend away for good, so none ends in the next lane.
    car.graph.wait(lambda: decide(Decision.LEFT_BORROW, Decision.STOP) and verdicts[-1].outcome == Verdict.VETOED)
    assert "no candidate reaches that lane" in verdicts[-1].reason

    assert drive_until(car, lambda plan: plan.stop).faults[0].code == "told-to-stop"
    car.graph.wait(lambda: decide(Decision.FOLLOW, Decision.ACCELERATE) and not car.plans[-1].stop)
    plan = drive_until(car, lambda _: verdicts[-1].outcome == Verdict.DROPPED and not verdicts[-1].changing_lane)
    assert (plan.stop, plan.command.value, plan.waypoints[-1].speed) == ("", Command.FORWARD, pytest.approx(10))
    status = car.status("the last decision is dropped")
    assert status.level == DiagnosticStatus.WARN
    assert "FOLLOW, ACCELERATE: dropped" in {pair.key: pair.value for pair in status.values}["decision"]


def test_speed_limits_take_effect_while_running(car):
    def set_limit(value):
        parameters = [Parameter("speed_limit", value=value).to_parameter_msg()]
        return car.graph.call(SetParameters, "/planner/set_parameters", parameters=parameters).results[0].successful

    assert not set_limit(-1.0) and not set_limit("slow") and set_limit(7)
    assert car.drive(1).waypoints[-1].speed == pytest.approx(7)
    limit = car.graph.publisher(Float64, "/planner/input/speed_limit", LATCHED)
    limit.publish(Float64(data=6.0))
    drive_until(car, lambda plan: plan.waypoints[-1].speed == pytest.approx(6))
    limit.publish(Float64(data=math.inf))
    assert set_limit(math.inf)
    drive_until(car, lambda plan: plan.waypoints[-1].speed == pytest.approx(10))


def test_under_a_lifecycle_manager_it_says_what_it_waits_for_and_leaves_a_stop_behind(graph, scripted_weights):
    process = start_scripted_planner(graph, scripted_weights, autostart=False)
    car = Car(graph, odometry="/elsewhere")
    assert car.barrier() == "unconfigured"
    assert car.transition("configure") and car.transition("activate")
    car.status("/planner/input/odometry: nobody publishes it")
    car = Car(graph)
    car.status("waiting for its CameraInfo on /left/camera_info")
    car.calibrate()
    car.start()

    limit = graph.publisher(Float64, "/planner/input/speed_limit")
    graph.wait(lambda: car.drive(1).waypoints[-1].speed < 5, meanwhile=lambda: limit.publish(Float64(data=0.0)))
    car.plans.clear()
    assert car.transition("deactivate")
    assert graph.wait(lambda: car.plans)[-1].stop == "the planner was deactivated"
    for transitions in (["activate"], ["deactivate", "cleanup", "configure", "activate"]):
        assert all(map(car.transition, transitions))
        car.start()
        plan = car.drive(1)
        assert not plan.stop and plan.waypoints[-1].speed < 5
    car.plans.clear()
    assert graph.interrupt(process) == 0
    assert graph.wait(lambda: car.plans)[-1].stop == "the planner was shut down"
    assert "Traceback" not in process.log.read_text()


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ({"weights": ""}, "`weights` is not set"),
        ({"weights": "/nowhere.safetensors"}, "no such file"),
        ({"cameras": ["/front camera"]}, "not a topic name"),
        ({"cameras": "/front/image"}, "Expected `array`, got `str` - at `cameras`"),
        ({"speedlimit": 3}, "no 'speedlimit'. Did you mean speed_limit"),
        ({"wheel_base": 2.8, "weights": ""}, "`weights` is not set"),  # one for all nodes passes
        ({"speed_limit": -3}, "speed_limit"),
        ({"calibration": "/nowhere.yaml"}, "nowhere.yaml"),
        ({"control": True}, "must not control a vehicle"),
    ],
)
def test_bad_parameters_are_named(graph, untrained_weights, parameters, words):
    parameters = {"weights": str(untrained_weights), "cameras": TOPICS} | parameters
    overrides = [Parameter(name, value=value) for name, value in parameters.items()]
    with pytest.raises(InputError, match=words):
        # A node whose start fails is never destroyed, and a later test's follower would count its publisher.
        PlannerNode(context=graph.new_context(), parameter_overrides=overrides, namespace="refused")


@pytest.mark.parametrize(
    ("weights", "parameters", "remapped", "words"),
    [
        ("imitating", {}, [], "cannot tell an unsafe plan"),
        ("imitating", {}, ["~/input/points:=/scan"], "needs the vehicle's size"),
        ("road", {}, ["~/input/points:=/scan"], "would drive through a red light"),
        ("road", {"ignore_traffic_lights": True}, [], "needs the vehicle's size"),
    ],
)
def test_control_needs_what_stops_the_car(graph, tmp_path, weights, parameters, remapped, words):
    """The vehicle's size is asked for last."""
    given = Checkpoint.load("road") if weights == "road" else replace(checkpoint(), unsafe_threshold=None)
    replace(given, fitness=FIT).save(tmp_path / "weights")
    parameters = {"weights": str(tmp_path / "weights"), "cameras": TOPICS, "control": True} | parameters
    with pytest.raises(InputError, match=words):
        PlannerNode(
            context=graph.new_context(),
            parameter_overrides=[Parameter(name, value=value) for name, value in parameters.items()],
            cli_args=["--ros-args", *(word for each in remapped for word in ("-r", each))],
            namespace="refused",
        )


def test_a_parameter_file_that_ros_cannot_parse_is_named_without_a_traceback(graph, tmp_path):
    (tmp_path / "mine.yaml").write_text("/**:\n\tros__parameters: {}")
    program = "from emplan_ros.nodes.process import run; run(None)"
    process = graph.run(sys.executable, "-c", program, "--ros-args", "--params-file", tmp_path / "mine.yaml")
    assert process.wait() == 2
    assert re.search(r"emplan: .*mine\.yaml.* line \d", process.log.read_text())


def test_bad_input_ends_the_process_with_one_line(graph):
    process = graph.start("planner", weights="missing.safetensors", cameras=TOPICS)
    assert process.wait() == 2
    assert process.log.read_text().startswith("emplan: missing.safetensors: no such file.")
    assert len(process.log.read_text().splitlines()) == 1


def test_no_method_hides_one_that_rclpy_calls():
    humbles = {"_set_parameters"}  # gone from later releases
    assert not {name for name in vars(PlannerNode) if re.match("_[a-z]", name)} & {*dir(LifecycleNode), *humbles}


def test_ctrl_c_during_the_imports_ends_the_process_quietly(graph):
    process = graph.run(sys.executable, "-X", "importtime", "-m", "emplan_ros.nodes.planner")
    graph.wait(lambda: "msgspec" in process.log.read_text())
    assert graph.interrupt(process) == -signal.SIGINT
    assert "Traceback" not in process.log.read_text()


def test_the_parameter_file_holds_every_default():
    file = yaml.safe_load((Path(__file__).parents[2] / "config/planner.yaml").read_bytes())
    assert file["/**/planner"]["ros__parameters"] | {"cameras": ()} == asdict(PlannerSettings())
