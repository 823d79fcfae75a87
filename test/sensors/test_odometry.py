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


@pytest.mark.parametrize("upside_down", [False, True])
def test_a_child_frame_elsewhere_on_the_car_by_tf(upside_down):
    offset, turned = (1.2, -0.4, 0.9), (np.pi * upside_down, 0, 0.5)
    observer = Observer(RIG, SIZE, TOPICS)
    for t in np.arange(51) / 50:
        observer.add("/odom", circling(t, offset, turned, "imu"), 0)
        if t == 0.2:
            observer.add("/tf_static", transform("base_link", "imu", offset, euler2mat(*turned)), 0)
    assert observer.resets == (not upside_down)  # which was refused until its transform came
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


def driving(spoil, speed=8.6, seconds=4, rate_hz=50):
    """Straight on, with each message spoilt from the second second on. Yields the time and what has been heard."""
    heard = Odometry()
    for t in np.arange(seconds * rate_hz) / rate_hz:
        message = odometry(t, (speed * t, 0, 0), (speed, 0, 0))
        message.twist.covariance[0] = 0.01
        heard.add("/odom", (spoil(message, t) or message) if t >= 1 else message, 0, np.eye(4))
        yield t, heard


@pytest.mark.parametrize(("speed", "rate_hz"), [(8.6, 10), (8.6, 100), (3, 20)])
def test_a_localisation_that_freezes_is_a_fault_until_it_is_seen_to_move(speed, rate_hz):
    def freeze(_, t):
        return odometry(t, (speed + max(t - 6, 0), 0, 0), (float(t > 6), 0, 0))

    for t, heard in driving(freeze, speed, 8, rate_hz):
        if 1 <= t <= 6:
            assert heard.fault.code == "implausible" and heard.motion.samples[-1].velocity == speed
    assert not heard.fault and heard.motion.samples[-1].velocity == 1


@pytest.mark.parametrize("factor", [lambda t: 3.6, lambda t: min(t, 3.6)], ids=["at once", "creeping"])
def test_a_twist_that_is_too_high_never_makes_a_stop_faster_than_the_car(factor):
    def inflate(message, t):
        message.twist.twist.linear.x *= factor(t)

    for t, heard in driving(inflate, 6.4):
        assert heard.fault or t < 2
        if heard.fault:
            assert heard.motion.state(heard.motion.samples[-1].stamp_ns).velocity[0] <= 6.4 + 1e-6


@pytest.mark.parametrize(
    ("part", "field", "value"),
    [
        (lambda message: message.twist.twist.linear, "x", 3e38),
        (lambda message: message.twist.twist.linear, "x", 1.7e308),
        (lambda message: message.twist.twist.linear, "x", 30),
        (lambda message: message.twist.twist.angular, "z", 90),
        (lambda message: message.pose.pose.position, "y", 1e30),
        (lambda message: message.twist, "covariance", np.full(36, 100.0)),
        (lambda message: message.header, "frame_id", "base_link"),
    ],
)
def test_one_absurd_message_is_a_fault_and_leaves_no_trace(part, field, value):
    for t, heard in driving(lambda message, t: setattr(part(message), field, value) if t == 2 else None):
        assert bool(heard.fault) == (t == 2)
    assert heard.motion.samples[0].stamp_ns == 0


@pytest.mark.parametrize(
    ("frame", "angles", "linear", "words"),
    [
        ("map", (np.pi, 0, 0), (5, 0, 0), "north-east-down"),
        ("odom_ned", (0, 0, 0), (5, 0, 0), "north-east-down"),
        ("earth", (0, -0.9, 0), (5, 0, 0), "earth-centred"),
        ("map", (0, 0, np.pi / 2), (0, -5, 0), "sideways"),
    ],
)
def test_other_conventions_are_named(frame, angles, linear, words):
    message = odometry(0, (0, 0, 0), linear, angles)
    message.header.frame_id = frame
    assert words in listen([message])[0].fault.text


def test_an_emergency_stop_on_a_steep_hill_with_a_constant_covariance_is_no_fault():
    heard, noise = Odometry(), np.random.default_rng(0).normal(0, 0.15, 300)
    for t, error in zip(np.arange(300) / 100, noise, strict=True):
        braked = min(t, 2)
        message = odometry(t, (20 * braked - 5 * braked**2, 0, 0), (20 - 10 * braked + error, 0, 0), (0, -0.3, 0))
        message.twist.covariance[0] = 1e6
        assert not heard.add("/odom", message, 0, np.eye(4)) and not heard.fault
