import numpy as np
import pytest
from rosbags.highlevel import AnyReader
from transforms3d.euler import euler2mat, mat2euler
from transforms3d.quaternions import quat2mat

from emplan_ros.core.geometry import wrap
from emplan_ros.sensors.calibration import Calibration
from emplan_ros.sensors.observer import Observer
from emplan_ros.sensors.odometry import Odometry
from test.sensors.messages import RIG, SIZE, TOPICS, odometry, transform

RADIUS, CENTRE = 20.0, np.array([5e5, 4e6, 0])


def circling(t, offset=(0, 0, 0), turned=(0, 0, 0), child="base_link"):
    """The odometry of a frame fixed to a car that gains 1 m/s a second on a circle, through heading pi."""
    speed, heading = 5 + t, 3 + (5 * t + t**2 / 2) / RADIUS
    car, mounted, angular = euler2mat(0, 0, heading), euler2mat(*turned), np.array([0, 0, speed / RADIUS])
    position = CENTRE + car @ (np.array([0, -RADIUS, 0]) + offset)
    linear = np.array([speed, 0, 0]) + np.cross(angular, offset)
    return odometry(t, position, linear @ mounted, mat2euler(car @ mounted), angular @ mounted, child)


def assert_on_the_circle(ego, t):
    heading = 3 + (5 * t + t**2 / 2) / RADIUS
    assert np.abs(ego.pose[:2] - CENTRE[:2] - RADIUS * np.array([np.sin(heading), -np.cos(heading)])).max() < 2e-3
    assert abs(wrap(ego.pose[2] - heading)) < 1e-3
    assert np.allclose([*ego.velocity, *ego.acceleration], [5 + t, 0, 1, (5 + t) ** 2 / RADIUS], atol=0.03)


def listen(messages):
    heard = Odometry()
    reasons = [heard.add("/odom", message, 0, np.eye(4)) for message in messages]
    return heard, [reason for reason in reasons if reason]


@pytest.mark.parametrize("t", [0.51, 0.53, 0.55, 1.0, 1.06])
def test_the_state_between_and_shortly_after_samples(t):
    heard, _ = listen(map(circling, np.arange(51) / 50))
    assert_on_the_circle(heard.motion.state(round(t * 1e9)), t)


def test_later_odometry_does_not_change_a_state():
    messages = [odometry(t, (t, 0, 0), (1 + 0.1 * np.sin(40 * t), 0, 0)) for t in np.arange(50) / 50]
    first, second = (listen(messages[:count])[0].motion.state(510_000_000) for count in (27, 50))
    assert np.array_equal(first.acceleration, second.acceleration) and first.acceleration[0] != 0


def test_a_child_frame_elsewhere_on_the_car_by_tf():
    offset, turned = (1.2, -0.4, 0.9), (np.pi, 0, 0.5)
    observer = Observer(RIG, SIZE, TOPICS)
    for t in np.arange(51) / 50:
        observer.add("/odom", circling(t, offset, turned, "imu"), 0)
        if t == 0.2:
            observer.add("/tf_static", transform("base_link", "imu", offset, euler2mat(*turned)), 0)
    assert observer.resets == 1
    assert_on_the_circle(observer.latest[1], 1.0)


def test_a_child_frame_at_the_cars_centre_by_file():
    observer = Observer(RIG, SIZE, TOPICS, Calibration(rear_axle=(-1.4, 0, 0)))
    for t in np.arange(51) / 50:
        observer.add("/odom", circling(t, (1.4, 0, 0), child="ego_vehicle"), 0)
    assert_on_the_circle(observer.latest[1], 1.0)


@pytest.mark.parametrize(
    ("linear", "angular"),
    [((0, 0, 0), 0), ((72, 0, 0), 0), ((-20, 0, 0), 0), ((0, 20, 0), 0), ((20, 0, 0), 2)],
    ids=["unfilled", "km/h", "reversed", "in the world frame", "yaw rate"],
)
def test_a_twist_that_disagrees_is_named_and_is_no_relocalisation(linear, angular):
    times = np.arange(5) / 10
    heard, resets = listen(odometry(t, (0, 20 * t, 0), linear, (0, 0, np.pi / 2), (0, 0, angular)) for t in times)
    assert heard.fault.code == "twist" and not resets and not heard.covers(400_000_000)


@pytest.mark.parametrize(("aside", "ahead", "jumps"), [(0, 0, 0), (1.2, 0, 1), (0, 6, 1)])
def test_stamps_that_jitter_at_speed_are_no_jump_and_hide_none(aside, ahead, jumps):
    heard, reasons = Odometry(), []
    for step in range(30):
        position = (3 * step + ahead * (step > 10), aside * (step > 10), 0)
        message = odometry(step / 10 + 0.04 * (step % 4 == 1), position, (30, 0, 0))
        reasons += filter(None, [heard.add("/odom", message, 0, np.eye(4))])
        assert not heard.fault
    assert reasons == ["the odometry's pose jumped"] * jumps


def test_a_robots_recorded_odometry_raises_no_alarm(shared):
    heard = Odometry()
    with AnyReader([shared("data/other_bags/evo_nav2_turtlebot.mcap")]) as bag:
        for each, arrival, data in bag.messages([each for each in bag.connections if "Odometry" in each.msgtype]):
            reason = heard.add(each.topic, bag.deserialize(data, each.msgtype), arrival, np.eye(4))
            assert not heard.fault and reason != "the odometry's pose jumped"
    assert heard.distance_m > 10


def test_acceleration_against_a_real_imu(shared):
    drive = dict(np.load(shared("data/comma2k19/segment.npz")))
    times, origin = drive["frame_times"], drive["frame_positions"][0]
    flattening = 1 - 1 / 298.257223563
    up = origin / [1, 1, flattening**2]
    east = np.cross([0, 0, 1], up)
    level = np.array([axis / np.linalg.norm(axis) for axis in (east, np.cross(up, east), up)])
    cars = [level @ quat2mat(quaternion) @ np.diag([1, -1, -1]) for quaternion in drive["frame_orientations"]]

    def around(name, t):
        return drive[name][np.abs(drive[f"{name}_t"] - t) < 0.15].mean(0) * [1, -1, -1]

    heard, estimated, felt = Odometry(), [], []
    for t, car, position, velocity in zip(
        times, cars, drive["frame_positions"], drive["frame_velocities"], strict=True
    ):
        message = odometry(t, level @ (position - origin), level @ velocity @ car, mat2euler(car), around("gyro", t))
        assert heard.add("/odom", message, 0, np.eye(4)) is None and heard.fault is None
        estimated.append(heard.motion.state(heard.monitor.stamp_ns).acceleration)
        felt.append(around("accelerometer", t)[:2] - 9.80 * car[2, :2])
    error = np.subtract(estimated, felt)[10:]
    assert (error.std(0) < 0.25).all() and error[:, 0].std() < np.std(felt, 0)[0] / 3  # the IMU has a bias
