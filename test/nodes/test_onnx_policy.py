"""The live node on someone else's ONNX model."""

import msgspec
import numpy as np
import onnx
import pytest

from emplan_ros.core.plan import PLAN_TIMES, WAYPOINT_TIMES
from test.nodes.car import Car
from test.sensors.messages import RIG, TOPICS

# Straight on at the set speed, and a metre to the left for each second once there is an earlier strip.
MODEL = """
<ir_version: 8, opset_import: ["" : 17]>
policy (float[1, 3, 96, 384] strip, float[1, 3, 96, 384] earlier_strip, float[1] set_speed) => (float[1, 8, 3] poses) {
    brightest = ReduceMax <keepdims = 0> (earlier_strip)
    seen = Sign(brightest)
    forward = Mul(ahead, set_speed)
    aside = Mul(left, seen)
    poses = Add(forward, aside)
}"""


def test_it_is_given_the_set_speed_and_an_earlier_strip_and_names_its_provider(graph, tmp_path):
    model = onnx.parser.parse_model(MODEL)
    for name, direction in {"ahead": [1, 0, 0], "left": [0, 1, 0]}.items():
        path = np.outer(WAYPOINT_TIMES, direction)[None].astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(path, name))
    onnx.helper.set_model_props(model, {"rig": msgspec.json.encode(RIG).decode()})
    onnx.save(model, weights := tmp_path / "theirs.onnx")

    graph.start("planner", weights=weights, cameras=TOPICS, use_sim_time=True, device="cpu", cruise_speed=9.0)
    car = Car(graph)
    car.calibrate()
    car.start()
    plan = car.drive(1)
    points = np.array([(each.pose.position.x, each.pose.position.y) for each in plan.waypoints])
    assert plan.stop == ""
    assert points - points[0] == pytest.approx(np.outer(PLAN_TIMES, [9, 1]), abs=1e-3)
    assert "CPUExecutionProvider" in {each.key: each.value for each in car.status("").values}["compiler"]
