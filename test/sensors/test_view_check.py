"""Cameras whose messages are well-formed, and cannot be right."""

from contextlib import suppress
from dataclasses import replace

import cv2
import numpy as np
import pytest
from transforms3d.euler import euler2mat

from emplan_ros.core.observation import Command
from emplan_ros.core.rig import standard_rig
from emplan_ros.logs.bags.inputs import Choices, find_inputs
from emplan_ros.logs.bags.reader import Bag
from emplan_ros.sensors.observer import Observer
from emplan_ros.sensors.strip import FrameError
from emplan_ros.sim.rig import sim_rig
from test.sensors.drive import calibrated
from test.sensors.messages import camera_info, image, mount, odometry, pinhole, tiles, transform

CAMERAS = [
    pinhole(f"/{name}/image", yaw, 256, 192, 260.0) for name, yaw in (("left", 50), ("front", 0), ("right", -50))
]
LEFT, FRONT, RIGHT = (camera.name for camera in CAMERAS)
PANORAMA = np.random.default_rng(0).integers(0, 256, (30, 120, 3), np.uint8)
SHAPE = (192, 256, 3)
RANDOM = np.random.default_rng(1)


def refusals(observer, arrivals):
    for arrival in arrivals:
        with suppress(FrameError):
            if frames := observer.add(*arrival):
                observer.observe(frames, Command.FORWARD)
    return {(row["code"], row["source"]): row["count"] for row in observer.refusals.rows}


def new_observer(cameras=CAMERAS):
    observer = Observer(sim_rig(), (384, 96), [camera.name for camera in cameras])
    for camera in cameras:
        observer.add(camera.name, camera_info(camera), 0)
        observer.add("/tf_static", mount(camera), 0)
    return observer


def drive(picture, speed=0.0, yaw_rate=0.0, count=20):
    """`picture(camera, seconds)`, ten times a second."""
    for t in np.arange(count) / 10:
        place = speed * t * np.sinc(yaw_rate * t / 2 / np.pi) * np.exp(0.5j * yaw_rate * t)
        state = odometry(t, (place.real, place.imag, 0), (speed, 0, 0), (0, 0, yaw_rate * t), (0, 0, yaw_rate))
        yield "/odom", state, round(t * 1e9)
        for camera in CAMERAS:
            yield camera.name, image(np.clip(picture(camera, t), 0, 255).astype(np.uint8), seconds=t), round(t * 1e9)


def scenery(camera, heading):
    """Of distant things."""
    x, y, z = np.moveaxis(camera.rays(np.stack(np.meshgrid(np.arange(256.0), np.arange(192.0)), -1)), -1, 0)
    return PANORAMA[(15 - 20 * z).astype(int), (np.degrees(np.arctan2(y, x) + heading) // 3).astype(int) % 120]


def with_clock(picture):
    return cv2.putText(picture.copy(), f"{RANDOM.integers(99)}", (100, 30), 0, 0.3, (255, 255, 255))


NOTHING = {
    "grey": lambda: RANDOM.integers(126, 131, SHAPE),
    "black": lambda: RANDOM.normal(4, 8, SHAPE),
    "white": lambda: 255 - RANDOM.integers(0, 2, SHAPE),
    "static": lambda: RANDOM.integers(0, 256, SHAPE),
    "covered": lambda: 90 + 60 * np.cos(np.linspace(-1, 1, 256))[:, None] + RANDOM.normal(0, 2, SHAPE),
    "no signal": lambda: with_clock(np.full(SHAPE, (0, 0, 200), np.uint8)),
}


@pytest.mark.parametrize("kind", NOTHING)
@pytest.mark.parametrize("topic", [FRONT, RIGHT])
def test_a_camera_that_shows_nothing_is_named_at_once_even_at_rest(kind, topic):
    def picture(camera, t):
        return NOTHING[kind]() if camera.name == topic and 0.2 <= t < 0.5 else tiles(192, 256, 0)

    assert refusals(new_observer(), drive(picture, count=8)) == {("blank", topic): 3}


def test_a_dark_and_noisy_picture_is_a_picture():
    def picture(camera, t):
        return tiles(192, 256, round(10 * t)) / 12 + RANDOM.normal(0, 3, SHAPE)

    assert not refusals(new_observer(), drive(picture, speed=10))


@pytest.mark.parametrize("speed", [0, 10])
def test_a_frozen_picture_under_noise_and_a_clock_is_frozen_once_the_car_has_moved(speed):
    def picture(camera, t):
        return with_clock(tiles(192, 256, 0)) + RANDOM.normal(0, 2, SHAPE)

    assert refusals(new_observer(), drive(picture, speed)) == ({("frozen", FRONT): 9} if speed else {})


@pytest.mark.parametrize("sign", [1, -1])
def test_a_world_whose_yaw_counts_clockwise_is_named_and_stays_so_on_the_straight(sign):
    observer = new_observer()
    found = refusals(observer, drive(lambda camera, t: scenery(camera, 0.6 * t), 3, 0.6 * sign, count=6))
    assert found == ({} if sign == 1 else {("mirrored", "/odom"): 3})
    straight = drive(lambda camera, t: tiles(192, 256, round(10 * t)), 3, count=3)
    assert sum(refusals(observer, straight).values()) == (0 if sign == 1 else 6)


def codes(observer):
    return [(fault.code, fault.source) for fault in observer.faults(0) if fault.code != "waiting"]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"fx": 1.0, "fy": 1.0}, "no lens has fx = 1 "),
        ({"fx": 26000.0, "fy": 26000.0}, "no lens"),
        ({"fy": 26.0}, "no lens"),
        ({"cx": 0.0, "cy": 0.0}, "another size"),
        ({"cx": 960.0, "cy": 540.0}, "another size"),
        ({"position": (1500, 0, 1600)}, "in metres"),
        ({"position": (1.5, 0, -1.6), "rotation": euler2mat(np.pi, 0, 0) @ CAMERAS[1].ego_from_optical}, "points down"),
    ],
)
def test_a_calibration_that_no_camera_has(changes, words):
    observer = new_observer([CAMERAS[0], replace(CAMERAS[1], **changes), CAMERAS[2]])
    assert codes(observer) == [("calibration", FRONT)] and words in observer.faults(0)[0].text


@pytest.mark.parametrize(("frame", "crossed"), [(f"{RIGHT}/optical", True), ("body", False), ("usb_cam", False)])
def test_images_of_another_cameras_frame(frame, crossed):
    observer = new_observer()
    observer.add("/tf_static", transform("base_link", "body", (1.5, 0, 1.6), euler2mat(0, 0, 0.9)), 0)
    observer.add(LEFT, image(tiles(192, 256, 0), frame=frame), 0)
    assert codes(observer) == [("calibration", LEFT)] * crossed


@pytest.mark.parametrize(
    ("yaws", "aside_m", "swapped"), [((-50, 50), 0, True), ((-50, 50), 0.8, False), ((-50, -50), 0, False)]
)
def test_left_and_right_mounts_that_are_swapped(yaws, aside_m, swapped):
    sides = [
        pinhole(name, yaw, position=(1.5, side * aside_m, 1.6))
        for name, yaw, side in zip(("/camLeft/image", "/CAM_FRONT_RIGHT/image"), yaws, (1, -1), strict=True)
    ]
    expected = [("calibration", "/camLeft/image, /CAM_FRONT_RIGHT/image")] * swapped
    assert codes(calibrated([pinhole(FRONT), *sides])) == expected


@pytest.mark.parametrize("folder", ["bags", "drives"])
def test_no_real_drive_raises_an_alarm(shared, folder):
    for path in filter(lambda each: each.is_dir(), shared(f"data/{folder}").iterdir()):
        bag = Bag.open(path)
        inputs = find_inputs(bag, Choices())
        observer = Observer(standard_rig(), (384, 96), inputs.cameras)
        assert not refusals(observer, ((topic, message, at) for topic, at, message in bag.messages(inputs.sensors)))
        assert observer.coverage and not observer.resets
