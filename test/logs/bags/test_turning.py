import numpy as np
import pytest

from emplan_ros.core.geometry import to_world
from emplan_ros.core.observation import Command
from emplan_ros.core.plan import PLAN_TIMES
from emplan_ros.logs.bags.turning import turned, way_back
from emplan_ros.sensors.observer import Observer
from emplan_ros.sim.rig import sim_rig
from test.logs.bags.drives import circle, drive


def test_a_turned_strip_shows_the_same_post_from_the_turned_pose():
    rig, topics = sim_rig(), [f"/{name}/image" for name in ("left", "front", "right")]
    observer = Observer(rig, (384, 96), topics)
    for topic, arrival_ns, message in drive(1, size=(256, 160)):
        if topic in topics:
            picture = message.data.reshape(160, 256, 3)
            picture[:100], picture[:100, 127:130] = 50, 250 if "front" in topic else 50
        if frames := observer.add(topic, message, arrival_ns):
            break
    seen = observer.observe(frames, Command.FORWARD)
    other = turned(seen, frames, rig, 0.12)
    columns = [np.average(np.arange(384), weights=each.strip[36, :, 0].clip(50) - 50) for each in (seen, other)]
    assert columns[0] == pytest.approx(191.5, abs=0.2)
    assert columns[1] - columns[0] == pytest.approx(rig.cameras[1].fx * np.tan(0.12), abs=0.2)
    camera = np.array([1.6, 0, 0])
    np.testing.assert_allclose(
        to_world(other.ego.pose, camera) - to_world(seen.ego.pose, camera), [0, 0, 0.12], atol=1e-6
    )
    np.testing.assert_array_equal(other.strip == 0, seen.strip == 0)


def test_the_way_back_leaves_straight_ahead_and_ends_on_the_driven_path():
    driven, pose = np.array([circle(5, 300)(time)[:3] for time in PLAN_TIMES]), np.array([0.0, -0.2, 0.12])
    label = way_back(driven, pose, 5.0)
    np.testing.assert_allclose(to_world(pose, label[-2:]), driven[-2:], atol=1e-9)
    assert abs(label[0, 1]) < 0.08 and label[0, 0] == pytest.approx(2.5, abs=0.05)
    courses = np.arctan2(*np.diff(label[:, :2], axis=0).T[::-1])
    np.testing.assert_allclose(courses, (label[1:, 2] + label[:-1, 2]) / 2, atol=0.01)
    np.testing.assert_allclose(way_back(np.zeros((9, 3)), pose, 0.0), 0, atol=1e-9)
