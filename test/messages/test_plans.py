import math
from dataclasses import replace

import numpy as np
import pytest
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from emplan_ros.core.faults import Code, Fault
from emplan_ros.core.geometry import to_world
from emplan_ros.core.observation import Command, EgoState
from emplan_ros.core.plan import Candidates, Plan
from emplan_ros.messages.basic import to_image
from emplan_ros.messages.cdr import markers_cdr, plan_cdr, plan_path_cdr
from emplan_ros.messages.factory import bag_factory, own_definitions, rclpy_message
from emplan_ros.messages.markers import DELETE, plan_shapes, to_markers
from emplan_ros.messages.plans import from_plan, to_plan, to_plan_path

STORE = get_typestore(Stores.ROS2_JAZZY)
for name, text in own_definitions().items():
    STORE.register(get_types_from_msg(text, name))
new = bag_factory(STORE)

random = np.random.default_rng(0)
EGO = EgoState(np.array([664_000.123, 3_999_000.456, 2.5]), np.array([5.0, 0]), np.zeros(2), "odom", 12.0)
CANDIDATES = Candidates(
    random.uniform(-3, 3, (30, 8, 3)).astype(np.float32), random.random((30, 6), np.float32), -np.arange(30.0) / 10
)
POSES = to_world(EGO.pose, np.vstack([np.zeros(3), CANDIDATES.poses[2]]))
PLAN = Plan(1_700_000_000_999_999_999, EGO, Command.RIGHT, POSES, np.arange(9.0), CANDIDATES, 2)
STALE = (Fault(Code.STALE, "camera", "stale"),)
STOP = replace(PLAN, candidates=Candidates(np.empty((0, 8, 3)), np.empty((0, 6)), np.empty(0)), faults=STALE)


def through_the_wire(message):
    return STORE.deserialize_cdr(STORE.serialize_cdr(message, message.__msgtype__), message.__msgtype__)


def test_a_plan_survives_the_wire_with_the_chosen_candidate_first():
    plan = from_plan(through_the_wire(to_plan(new, PLAN)))
    assert (plan.stamp_ns, plan.command, plan.ego.frame_id, plan.stop) == (PLAN.stamp_ns, Command.RIGHT, "odom", "")
    np.testing.assert_allclose(plan.poses, POSES, rtol=0, atol=1e-9)
    np.testing.assert_array_equal(plan.speeds, PLAN.speeds)
    np.testing.assert_allclose(plan.candidates.poses, CANDIDATES.poses[[2, 0, 1, 3]], atol=1e-6)
    np.testing.assert_array_equal(plan.candidates.scores, CANDIDATES.scores[[2, 0, 1, 3]])


def test_a_stop_has_its_cause_and_no_scores():
    message = through_the_wire(to_plan(new, STOP))
    assert from_plan(message).faults == STALE and message.stop == "camera: stale"
    assert math.isnan(message.scores.nc) and not message.candidates


def test_a_plan_whose_command_was_never_set_can_be_read():
    message = to_plan(new, PLAN)
    message.command.value = 255  # the default in msg/Command.msg
    assert from_plan(message).command == Command.UNKNOWN


def test_a_path_has_the_images_stamp_and_timed_poses():
    path = through_the_wire(to_plan_path(new, PLAN))
    stamps = [each.header.stamp.sec * 10**9 + each.header.stamp.nanosec for each in (path, *path.poses)]
    assert stamps == [PLAN.stamp_ns + half_seconds * 500_000_000 for half_seconds in (0, *range(9))]
    assert (path.poses[0].pose.position.x, path.poses[0].pose.position.z) == (664_000.123, 12.0)


def test_markers_keep_points_small_and_a_stop_removes_the_candidates():
    driving, stopping = (through_the_wire(to_markers(new, plan)).markers for plan in (PLAN, STOP))
    assert max(abs(point.x) for marker in driving for point in marker.points) < 4
    reds = {marker.id: marker.color.r for marker in driving if marker.ns == "candidates"}
    assert reds[1] > reds[0] > reds[23]  # the best reward, the chosen third best, the worst shown
    assert {marker.id for marker in stopping if marker.action == DELETE} == reds.keys()
    assert [marker.text for marker in stopping if marker.text] == ["stale: camera"]


@pytest.mark.parametrize(
    "build",
    [
        lambda new: to_plan(new, PLAN),
        lambda new: to_plan(new, STOP),
        lambda new: to_plan_path(new, PLAN),
        lambda new: to_markers(new, PLAN),
        lambda new: to_image(new, 5, "strip", np.arange(60, dtype=np.uint8).reshape(4, 5, 3)[:, ::-1]),
    ],
)
def test_rclpy_and_rosbags_write_the_same_message(build):
    pytest.importorskip("emplan_ros.msg")
    from rclpy.serialization import serialize_message

    expected = through_the_wire(build(new))
    assert repr(STORE.deserialize_cdr(serialize_message(build(rclpy_message)), expected.__msgtype__)) == repr(expected)


@pytest.mark.parametrize("frame", ["", "map", "odom", "côté/odom"])
@pytest.mark.parametrize("plan", [PLAN, STOP, replace(STOP, faults=(*STALE, Fault(Code.BLANK, "/é", "abc")))])
def test_the_nodes_bytes_are_those_of_the_same_messages(plan, frame):
    plan = replace(plan, ego=replace(EGO, frame_id=frame))
    made = plan_cdr(plan), plan_path_cdr(plan), markers_cdr(plan, plan_shapes(plan))
    for cdr, build in zip(made, (to_plan, to_plan_path, to_markers), strict=True):
        message = build(new, plan)
        assert cdr == bytes(STORE.serialize_cdr(message, message.__msgtype__))
