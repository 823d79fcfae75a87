import json

import numpy as np
import pytest
from transforms3d.euler import euler2mat

from emplan_ros.core.geometry import to_local
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.lidar.body import SelfFilter
from emplan_ros.lidar.tracker import ObstacleTracker
from emplan_ros.scenes.hindsight import read_sweep
from test.scenes.hindsight.street import KERB_Y, ORIGIN, scan

AHEAD, LEFT, RIGHT = 180, 270, 90
PROFILES = {
    "level": lambda x, y: 0 * x,
    "pitched and rolled by 3 degrees": lambda x, y: 0.052 * (x - y),
    "a dip": lambda x, y: x * x / 1000,
    "a crest with a crown": lambda x, y: -x * x / 1000 - 0.02 * np.minimum(abs(y), KERB_Y),
}


def read(points, origin=ORIGIN):
    return read_sweep(points.T, origin[:2], np.zeros(3), SelfFilter(Vehicle()), ObstacleTracker(), 0)


@pytest.mark.parametrize("profile", PROFILES)
def test_a_car_and_the_kerbs_are_found_on_any_road(profile):
    own_roof = np.array([[2.5, 0.3, 1.4], [-0.5, 0, 1.5]])
    bridge = np.array([[x, y, 4.0] for x in np.arange(10, 14, 0.4) for y in np.linspace(-4, 4, 100)])
    sweep = read(np.vstack([scan([(20, 24, -1, 1, 1.5)], PROFILES[profile]), own_roof, bridge]))
    assert len(sweep.points) > 5 and (abs(sweep.points - [22, 0]) < [2.2, 1.1]).all()
    assert sweep.clear_m[AHEAD] == pytest.approx(19, abs=0.3) and sweep.clear_m[0] > 25
    np.testing.assert_allclose(sweep.kerb_m[[LEFT, RIGHT]], KERB_Y, atol=0.4)
    assert sweep.road_m[AHEAD] > 12 and np.isinf(sweep.kerb_m[[0, AHEAD]]).all()


def test_where_nothing_returns_nothing_is_known():
    points = scan()
    for sweep in (read(points[points[:, 0] > 2]), read(points[:0])):
        assert not sweep.clear_m[:80].any() and not sweep.road_m[:80].any()


@pytest.mark.parametrize("pitch_degrees", [0, -3, 3])
def test_a_real_sweep_against_its_boxes(shared, pitch_degrees):
    info = json.loads(shared("data/nuscenes_keyframe/info.json").read_bytes())
    mount, pitch = np.array(info["lidar_points"]["lidar2ego"]), euler2mat(0, np.radians(pitch_degrees), 0)
    points = np.fromfile(shared("data/nuscenes_keyframe/LIDAR_TOP.bin"), np.float32).reshape(-1, 5)[:, :3]

    def to_ego(local):
        return (local @ mount[:3, :3].T + mount[:3, 3]) @ pitch.T

    sweep, found, boxed = read(to_ego(points), to_ego(np.zeros(3))), [], False
    for instance in info["instances"]:
        *centre, length, width, _, yaw = instance["bbox_3d"]
        x, y, _ = to_ego(np.array(centre))
        inside = (
            abs(to_local(np.array([x, y, yaw - np.pi / 2]), sweep.points)) < np.add([length, width], 0.6) / 2
        ).all(1)
        boxed = boxed | inside
        if instance["num_lidar_pts"] >= 5 and np.hypot(x, y) < 45:
            found.append(inside.any())
    print(f"{sum(found)} of {len(found)} boxes")
    assert len(found) > 20 and np.mean(found) > 0.9
    x, y = sweep.points.T
    on_the_road = (x > -15) & (x < 45) & (y > -5) & (y < 3.5)
    assert on_the_road.sum() > 50 and boxed[on_the_road].all()  # so neither the car's own roof nor the road
    assert (
        4 < np.median(sweep.kerb_m[LEFT - 20 : LEFT + 5]) < 5.6
        and 6 < np.median(sweep.kerb_m[RIGHT - 20 : RIGHT + 20]) < 7.3
    )
