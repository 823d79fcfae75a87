"""Each fault, injected over DDS into a planner in another process. Only its network is scripted."""

import array
import math

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from emplan_ros.msg import Command
from nav_msgs.msg import Path
from std_srvs.srv import Trigger

from emplan_ros.core.stamps import stamp_ns
from emplan_ros.messages.plans import from_plan
from emplan_ros.nodes.subscriptions import LATCHED
from test.nodes.car import EAST, NORTH, Car, start_scripted_planner
from test.nodes.graph import Graph
from test.planning.scripted import Script, picture
from test.sensors.messages import CAMERAS

LEFT, ODOMETRY = "/left/image", "/planner/input/odometry"


@pytest.fixture(scope="module")
def planner(tmp_path_factory, scripted_weights):
    with Graph(tmp_path_factory.mktemp("graph")) as graph:
        start_scripted_planner(graph, scripted_weights)
        car = Car(graph)
        car.calibrate()
        car.start()
        yield car


@pytest.fixture
def car(planner):
    assert not planner.drive(12).stop
    planner.plans.clear()
    return planner


def only(name, change):
    return {"spoil": lambda topic, message: change(message) if topic == name else message}


def freeze(image):
    image.data = array.array("B", picture(CAMERAS[0]).tobytes())
    return image


def cover(image):
    image.data = array.array("B", np.random.default_rng().integers(126, 131, len(image.data), np.uint8).tobytes())
    return image


def truncate(image):
    image.data.pop()
    return image


def poison(odometry):
    odometry.twist.twist.linear.x = math.nan
    return odometry


FAULTS = {
    f"{LEFT}: stale": only(LEFT, lambda _: None),
    f"{LEFT}: frozen": only(LEFT, freeze),
    f"{LEFT}: its picture shows nothing": only(LEFT, cover),
    "are no 64x48 rgb8 image": only(LEFT, truncate),
    f"{ODOMETRY}: stale": only(ODOMETRY, lambda _: None),
    "twist is not finite": only(ODOMETRY, poison),
    "output is not finite": {"script": Script.NAN},
    "undrivable": {"script": Script.SIDEWAYS},
    "every candidate is predicted unsafe": {"script": Script.UNSAFE},
    "RuntimeError: CUDA error: the device fell off the bus": {"script": Script.CRASH},
}


def first_stop(car):
    return car.graph.wait(lambda: next((plan for plan in car.plans if plan.stop), None), "a stop")


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_stops_the_car_within_three_tenths_of_a_second_and_a_healthy_second_resumes(car, cause):
    for _ in range(3):  # The clock then stands still.
        car.tick(**FAULTS[cause])
    stop = from_plan(first_stop(car))
    assert cause in stop.stop
    assert car.status(cause).level == DiagnosticStatus.ERROR
    assert stop.speeds[0] > 8 and (np.diff(stop.speeds) <= 0).all() and stop.speeds[-1] == 0
    np.testing.assert_allclose(stop.poses[:, 1:], [[NORTH, 0]] * 9, atol=1e-6)
    assert car.x - 3 <= stop.poses[0, 0] <= car.x and stop.poses[-1, 0] <= car.x + 12.5

    assert cause in car.drive(9).stop
    assert not car.drive(3).stop


def test_a_stop_keeps_to_the_last_good_path_and_is_also_the_path(car):
    paths = car.graph.listen(Path, "/planner/output/path")
    command = car.graph.publisher(Command, "/planner/input/command")
    car.graph.wait(
        lambda: car.drive(1).command.value == Command.LEFT and paths,
        meanwhile=lambda: command.publish(Command(value=Command.LEFT)),
    )
    start = car.x
    message = car.drive(1, script=Script.CRASH)
    stop = from_plan(message)
    np.testing.assert_allclose(stop.poses[:, 1] - NORTH, 0.005 * (stop.poses[:, 0] - start) ** 2, atol=0.04)
    assert stop.poses[-1, 1] - NORTH > 0.5
    car.graph.wait(lambda: stamp_ns(paths[-1]) == car.now_ns)
    assert [each.pose for each in paths[-1].poses] == [each.pose for each in message.waypoints]
    command.publish(Command(value=Command.FOLLOW_ROUTE))


@pytest.mark.parametrize(
    ("seconds", "metres"), [(-30, -300), (3600, 0), (0, 40)], ids=["looping bag", "clock jump", "relocalisation"]
)
def test_a_jump_resets_the_planner(car, seconds, metres):
    car.now_ns, car.x = car.now_ns + seconds * 10**9, car.x + metres
    car.tick()
    plan = car.drive(1)
    assert not plan.stop and plan.waypoints[0].pose.position.x == pytest.approx(car.x, abs=1e-6)
    if seconds <= 0:  # A leap forward looks like silence until the sensors are heard again.
        assert not any(each.stop for each in car.plans)


def test_a_planner_in_control_resumes_only_when_called_and_stops_when_inference_hangs(
    graph, scripted_weights, car_file
):
    process = start_scripted_planner(graph, scripted_weights, control=True, calibration=car_file)
    car = Car(graph)
    car.calibrate()
    graph.wait(lambda: "needs one, or a command" in str(list(car.diagnostics)), meanwhile=car.tick)
    assert not car.plans
    command = graph.publisher(Command, "/planner/input/command", LATCHED)
    command.publish(Command(value=Command.FORWARD))
    car.start()
    assert car.drive(1, script=Script.CRASH).faults[0].code == "internal"
    assert "Traceback" in process.log.read_text()
    assert "not yet healthy" in graph.call(Trigger, "/planner/resume").message
    car.x = EAST - 500  # Not even a reset lets go.
    car.tick()
    assert car.drive(15).stop
    car.status("ready to resume")
    assert graph.call(Trigger, "/planner/resume").success
    assert not car.drive(1).stop

    def delay(_, message):
        message.header.stamp.sec -= 3
        return message

    graph.wait(
        lambda: any(plan.stop and plan.faults[0].code == "late" for plan in car.plans),
        meanwhile=lambda: car.tick(spoil=delay),
    )
    car.tick()
    assert car.drive(15).stop and graph.call(Trigger, "/planner/resume").success and not car.drive(1).stop
    assert car.transition("deactivate") and car.transition("activate") and car.drive(15).stop
    assert graph.call(Trigger, "/planner/resume").success
    assert not car.drive(1).stop

    car.plans.clear()
    graph.wait(lambda: car.plans, "a stop", meanwhile=lambda: car.tick(Script.HANG))
    assert car.plans[0].faults[0].code == "slow"
    assert graph.interrupt(process) == 0
