"""The behavior node over DDS, with a script for a model. test_launch.py starts it with a real one."""

import sys
from dataclasses import asdict
from pathlib import Path

import pytest
import yaml
from diagnostic_msgs.msg import DiagnosticArray
from emplan_ros.msg import Decision, Explanation, Plan, Verdict
from nav_msgs.msg import Odometry
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from rosgraph_msgs.msg import Clock
from std_msgs.msg import String
from std_srvs.srv import Trigger
from visualization_msgs.msg import MarkerArray

from emplan_ros.core.stamps import stamp_ns
from emplan_ros.logs.bags.reader import Bag
from emplan_ros.nodes.behavior import BehaviorSettings
from emplan_ros.nodes.environment import large_message_environment
from emplan_ros.nodes.sim_graph import sim_graph
from test.sim.short_drive import write_map, write_weights

TOO_LONG = "please " * 100


def test_it_is_told_and_asked_and_the_car_drives_on_when_it_is_killed(graph, tmp_path):
    # As the launch files do. With Fast DDS's defaults, a reader that is killed fills the publisher's shared memory.
    graph.environment |= large_message_environment(Path(__file__).parents[2] / "config/fastdds.xml")
    town, routes = write_map(tmp_path, [55])
    world = {"map": town, "route_file": routes, "record": "bag", "decision_timeout": 5}
    wiring = sim_graph(world | {"real_time_factor": 3}, write_weights(tmp_path / "w.safetensors", speed=2), "script")
    decisions = graph.listen(Decision, "/behavior/output/decision")
    explanations = graph.listen(Explanation, "/behavior/output/explanation")
    verdicts, odometry = graph.listen(Verdict, "/planner/output/verdict"), graph.listen(Odometry, "/sim/odometry")
    markers, statuses = (
        graph.listen(MarkerArray, "/behavior/debug/markers"),
        graph.listen(DiagnosticArray, "/diagnostics"),
    )
    plans = graph.listen(Plan, "/planner/output/plan")
    instructions = graph.publisher(String, "/behavior/input/instruction")
    modules = {name: name for name in wiring} | {"behavior": "test.behavior.scripted"}
    late = wiring.pop("planner")  # as on a busy machine, where it takes longest to load
    nodes = {name: graph.start(modules[name], remap, **parameters) for name, (parameters, remap) in wiring.items()}
    clocks, commands = graph.listen(Clock, "/clock"), "/follower/output/ackermann_cmd"
    graph.wait(
        lambda: clocks and graph.node.count_subscribers("/sim/rear/image") and graph.node.count_publishers(commands)
    )
    clocks.clear()
    graph.wait(lambda: len(clocks) > 45, "longer than the simulator lets the graph settle")
    assert not odometry
    nodes["planner"] = graph.start("planner", late.remappings, **late.parameters)

    graph.wait(lambda: explanations and instructions.get_subscription_count(), "a first explanation")
    assert explanations[0].text == "I was told FOLLOW ACCELERATE"
    instructions.publish(String(data="FOLLOW KEEP"))
    graph.wait(lambda: verdicts and verdicts[-1].decision.speed == Decision.KEEP, "the planner to hear of it")
    instructions.publish(String(data=TOO_LONG))
    parameter = Parameter("instruction", value=TOO_LONG).to_parameter_msg()
    assert "Shorten" in graph.call(SetParameters, "/behavior/set_parameters", parameters=[parameter]).results[0].reason
    answer = graph.call(Trigger, "/behavior/why")
    assert (answer.success, answer.message) == (True, "I was told FOLLOW KEEP")
    shown = 'told: "FOLLOW KEEP"\ndecision: FOLLOW, KEEP\nwhy: I was told FOLLOW KEEP'
    graph.wait(lambda: any(each.markers[0].text.startswith(shown) for each in markers), "the caption")
    graph.wait(lambda: any("was refused" in each.status[0].message for each in statuses), "the refusal")
    assert {stamp_ns(each) % 500_000_000 for each in decisions} == {0}
    assert Verdict.DROPPED not in {each.outcome for each in verdicts}

    killed = nodes["behavior"]
    graph.processes.remove(killed)
    killed.kill()
    graph.wait(lambda: stamp_ns(plans[-1]) - stamp_ns(decisions[-1]) > 3e9, "three more seconds of driving")
    assert not any(plan.stop for plan in plans) and odometry[-1].twist.twist.linear.x > 1.5
    assert verdicts[-1].outcome == Verdict.DROPPED
    assert graph.interrupt(nodes["simulator"]) == 0
    assert {"/sim/rear/image", "/behavior/output/decision"} <= Bag.open(tmp_path / "bag").topics.keys()
    assert "Traceback" not in "".join(node.log.read_text() for node in nodes.values())


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ({"weights": ""}, "`weights` is not set"),
        ({"instruction": TOO_LONG}, "has 700 characters"),
        ({"control": True}, "must not control a vehicle"),
    ],
)
def test_bad_parameters_end_it(graph, parameters, words):
    process = graph.start("test.behavior.scripted", **{"weights": "script", "cameras": ["/front"]} | parameters)
    assert process.wait(120) == 2 and words in process.log.read_text()


def test_a_missing_extra_names_the_command_that_installs_it(graph, tmp_path):
    (tmp_path / "transformers.py").write_text("raise ModuleNotFoundError(name='transformers')")  # in its working folder
    process = graph.start("behavior", weights="sim", cameras=["/front"])
    assert process.wait(120) == 2
    assert all(words in process.log.read_text() for words in ("`behavior` extra", "pip install", sys.executable))


def test_the_parameter_file_holds_every_default():
    file = yaml.safe_load((Path(__file__).parents[2] / "config/planner.yaml").read_bytes())
    assert file["/**/behavior"]["ros__parameters"] | {"cameras": ()} == asdict(BehaviorSettings())
