import numpy as np
import pytest

from emplan_ros.core.vehicle import Vehicle
from test.lidar.scenes import CHILD, EAST, ROOF, Thing, among, cloud, laser_scan, listen, returns

CART, LOW = Vehicle(0.7, 1.0, 0.2, 0.8, height=1.2), (0.9, 0.0, 0.3)


def test_what_moves_gets_its_velocity_and_the_rest_stands():
    traffic = [Thing(18, velocity=(6, 0)), Thing(25, 3.5, velocity=(-9, 0)), Thing(10, -4, CHILD, (0, 1.4))]
    street = [Thing(10, 8, (60, 1, 3)), *(Thing(x, -7, (0.2, 0.2, 1)) for x in range(-10, 40, 2))]
    lidar, fault, _ = listen(among(traffic + street), speed=8)
    found = lidar.obstacles
    assert not fault and (abs(found.standing.imag) > 6.5).all() and len(found.standing) > 100
    owners = abs(found.centres[:, None] - EAST - [complex(*each[:2]) for each in traffic]).argmin(1)
    assert set(owners) == {0, 1, 2}
    assert abs(found.velocities - np.array([complex(*each.velocity) for each in traffic])[owners]).max() < 0.7


def test_an_aerial_is_learnt_but_never_a_wall_or_someone_who_keeps_ahead():
    aerial, walker = Thing(0, 1.7, (0.2, 0.2, 1.5), (3, 0)), Thing(4.7, 0, (0.3, 0.5, 1.8), (3, 0))
    lidar, _, _ = listen(among([aerial, walker, Thing(0, -1.9, (90, 0.2, 2))]), speed=3, count=12)
    np.testing.assert_allclose(lidar.body.fittings(), [[0, 1.7]], atol=0.2)
    x, y = (lidar.sweep.points - [EAST, 0]).T
    assert (y < 1).all() and (abs(y) < 0.3).any() and ((abs(x) < 1) & (y < -1.7)).any()


def test_a_vehicle_passes_under_what_is_higher_than_itself():
    def bar(x, time):
        return cloud(np.vstack([returns([], x, time), np.linspace([8, -2, -0.1], [8, 2, -0.1], 80)]), time)

    assert [len(listen(bar, vehicle=each)[0].obstacles.standing) > 0 for each in (Vehicle(), CART)] == [True, False]


@pytest.mark.parametrize("as_cloud", [False, True])
def test_a_scanner_of_one_plane_serves_too(as_cloud):
    def sweep(x, time):
        scan = laser_scan([Thing(4, 0, CHILD), Thing(8, 2, CHILD, (-1.2, 0))], x, time, LOW)
        angles = scan.angle_min + scan.angle_increment * np.arange(len(scan.ranges))
        seen = np.isfinite(scan.ranges)
        points = scan.ranges[seen, None] * np.c_[np.cos(angles), np.sin(angles), 0 * angles][seen]
        return cloud(points, time) if as_cloud else scan

    lidar, fault, _ = listen(sweep, speed=1, mount=LOW, vehicle=CART)
    assert not fault and len(lidar.obstacles.standing) and abs(lidar.obstacles.standing - EAST - 3.85).max() < 0.3
    assert as_cloud or lidar.obstacles.velocities == pytest.approx([-1.2], abs=0.4)


def test_a_low_box_right_before_a_low_lidar_is_not_taken_for_the_road():
    def sweep(x, time):
        points = returns([Thing(2.5, 0, (2, 8, 0.55))], x, time, (0.9, 0, 0.7))
        return cloud(points[points[:, 0] > 0], time)

    assert (listen(sweep, mount=(0.9, 0, 0.7), vehicle=CART)[0].obstacles.standing.real - EAST).min() < 2.5


GROUND = returns([])
BROKEN = {
    "emptied": ("blank", lambda x, time: cloud(GROUND[:0], time)),
    "all NaN": ("blank", lambda x, time: cloud(GROUND * np.nan, time)),
    "covered": ("blank", lambda x, time: cloud(GROUND / 200, time)),
    "blind ahead": ("blank", lambda x, time: cloud((seen := returns([], x, time))[seen[:, 0] < 0], time)),
    "a scan with no return": ("blank", lambda x, time: laser_scan([], x, time, ROOF)),
    "a scanner under a leaf": (
        "blank",
        lambda x, time: laser_scan([Thing(x + 1.4, 0, (0.02, 0.1, 3)), Thing(0, 9, (50, 1, 3))], x, time, ROOF),
    ),
    "one sweep with new stamps": ("frozen", lambda x, time: cloud(GROUND, time)),
    "one stamp": ("stale", lambda x, time: cloud(GROUND, -1.0)),
    "on another clock": ("clock", lambda x, time: cloud(GROUND, time + 37)),
    "mounted lower than TF says": ("calibration", lambda x, time: cloud(returns([], x, time) - [0, 0, 1.5], time)),
}


@pytest.mark.parametrize("case", BROKEN)
def test_a_lidar_that_cannot_be_trusted_is_a_fault(case):
    code, sweep = BROKEN[case]
    fault = listen(sweep, speed=5)[1]
    assert (fault.code, fault.source) == (code, "/points")
