"""The planner node's threads. It runs in this process, where they can be held up or broken."""

import threading

import pytest
from rclpy.parameter import Parameter
from sensor_msgs.msg import Image

from emplan_ros.inference import cpu
from emplan_ros.nodes import planner
from emplan_ros.nodes.latest_worker import LatestWorker
from test.nodes.car import Car
from test.planning.scripted import ScriptedInference
from test.sensors.messages import TOPICS


@pytest.fixture
def node(graph, scripted_weights, monkeypatch):
    monkeypatch.setattr(cpu, "CpuInference", ScriptedInference)
    settings = {"weights": str(scripted_weights), "cameras": TOPICS, "use_sim_time": True, "device": "cpu"}
    overrides = [Parameter(name, value=value) for name, value in settings.items()]
    node = planner.PlannerNode(context=graph.node.context, parameter_overrides=overrides)
    graph.callback(node.destroy_node)
    graph.executor.add_node(node)
    return node


@pytest.fixture
def car(graph, node):
    car = Car(graph)
    car.calibrate()
    car.start()
    return car


def test_a_plan_that_is_under_way_is_not_published_after_the_final_stop(graph, node, car, monkeypatch):
    begun, go_on, infer, published = threading.Event(), threading.Event(), ScriptedInference.__call__, []
    monkeypatch.setattr(ScriptedInference, "__call__", lambda *given: (begun.set(), go_on.wait(), infer(*given))[2])
    monkeypatch.setattr(node, "_publish", lambda plan: plan and published.append(plan))
    car.tick()
    graph.wait(begun.is_set)
    assert car.transition("deactivate")
    go_on.set()
    graph.wait(lambda: node._inference.running is None)
    assert [plan.faults[0].code for plan in published] == ["inactive"]


def test_an_error_in_drawing_is_logged_once_and_the_car_drives_on(graph, car, monkeypatch, caplog):
    drawn = []
    monkeypatch.setattr(planner, "draw_plan", lambda *_: (drawn.append(1), [][0]))
    graph.listen(Image, "/planner/debug/image")
    graph.wait(lambda: len(drawn) > 3, meanwhile=lambda: car.drive(1))
    assert not any(plan.stop for plan in car.plans) and caplog.text.count("Traceback") == 1
    values = {pair.key: pair.value for pair in car.status("planning").values}
    assert values["device"].startswith("cpu") and values["decoder"] == "none, for raw images" and values["compiler"]


def test_a_workers_error_is_raised_by_the_next_offer():
    worker = LatestWorker(lambda _: [][0])
    with pytest.raises(IndexError):
        for _ in range(100_000):
            worker.offer(1)
    worker.close()
