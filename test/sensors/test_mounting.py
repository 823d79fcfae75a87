import re
from dataclasses import replace
from itertools import permutations
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from transforms3d.euler import euler2mat

from emplan_ros.core.errors import InputError
from emplan_ros.core.observation import Command
from emplan_ros.sensors.calibration import Calibration, CameraSettings
from emplan_ros.sensors.observer import Observer
from emplan_ros.sensors.strip import StripBuilder
from test.sensors.messages import (
    RIG,
    SIZE,
    CameraInfo,
    camera_info,
    image,
    mount,
    odometry,
    photograph,
    pinhole,
    transform,
)

CAMERA = pinhole("/camera/image_raw", 5, 240, 160, 100.0, distortion=(-0.1, 0.01, 0.0, 0.0, 0.0))
PICTURE = photograph(CAMERA)
STRIP = StripBuilder(RIG, SIZE, [CAMERA])([PICTURE]).astype(int)
STANDING = odometry(1, (0, 0, 0), (0, 0, 0))


def observe(messages, picture=PICTURE, topic=CAMERA.name, calibration=None):
    """The strip, or else the first fault."""
    observer = Observer(RIG, SIZE, [topic], calibration)
    for message in [*messages, STANDING]:
        observer.add("/camera/camera_info", message, 0)
    frames = observer.add(topic, image(picture, seconds=1), 0)
    return observer.observe(frames, Command.FORWARD).strip if frames else observer.faults(0)[0]


def assert_shows_the_world(strip):
    both = strip.any(-1) & STRIP.any(-1)
    assert both.mean() > 0.4 and np.abs(strip - STRIP)[both].mean() < 0.5


def test_calibration_may_come_in_any_order_even_after_the_image():
    kit = euler2mat(0.1, 0.2, 0.3)
    chain = [
        transform("/base_link", "kit", (1, 0, 1), kit),
        transform("kit", f"{CAMERA.name}/optical", kit.T @ [0.5, 0, 0.6], kit.T @ CAMERA.ego_from_optical),
    ]
    for order in permutations([*chain, camera_info(CAMERA), image(PICTURE, seconds=1), STANDING]):
        observer = Observer(RIG, SIZE, [CAMERA.name])
        *early, frames = [observer.add("/odom" if each is STANDING else CAMERA.name, each, 0) for each in order]
        assert not any(early) and np.allclose(frames.front.camera.position, CAMERA.position)
    assert_shows_the_world(observer.observe(frames, Command.FORWARD).strip)


def test_a_changed_calibration_replaces_the_old_one():
    old = pinhole(CAMERA.name, 20, 240, 160, 150.0)
    assert_shows_the_world(observe([camera_info(old), mount(old), camera_info(CAMERA), mount(CAMERA)]))


def test_a_self_calibrating_camera_keeps_its_table():
    observer = Observer(RIG, SIZE, [CAMERA.name])
    for message in (mount(CAMERA), camera_info(CAMERA)):
        observer.add(CAMERA.name, message, 0)
    before = observer.coverage
    observer.add(CAMERA.name, camera_info(replace(CAMERA, fx=100.02)), 0)
    assert observer.coverage is before is not None


def test_ros_1_field_names():
    info = {name.upper() if len(name) == 1 else name: value for name, value in vars(camera_info(CAMERA)).items()}
    assert_shows_the_world(observe([CameraInfo(**info), mount(CAMERA)]))


def test_binning_and_region_of_interest():
    roi = SimpleNamespace(x_offset=30, y_offset=10, width=200, height=140)
    picture = cv2.resize(PICTURE[10:150, 30:230], (50, 70), interpolation=cv2.INTER_AREA)
    assert_shows_the_world(observe([camera_info(CAMERA, roi=roi, binning_x=4, binning_y=2), mount(CAMERA)], picture))


def test_a_fisheye_from_its_camera_info():
    fisheye = replace(CAMERA, model="fisheye", distortion=(0.0, 0.0, 0.0, 0.0))
    assert_shows_the_world(observe([camera_info(fisheye), mount(CAMERA)], photograph(fisheye)))


def test_a_rectified_stream_uses_the_projection_and_rectification():
    turn, projection = euler2mat(0.02, 0.05, -0.03), np.array([[120.0, 0, 110, 0], [0, 120, 85, 0], [0, 0, 1, 0]])
    maps = cv2.initUndistortRectifyMap(
        CAMERA.matrix, np.array(CAMERA.distortion), turn, projection[:, :3], (240, 160), cv2.CV_32FC1
    )
    picture = cv2.remap(PICTURE, *maps, cv2.INTER_LINEAR)
    messages = [camera_info(CAMERA, r=turn.ravel(), p=projection.ravel()), mount(CAMERA)]
    assert_shows_the_world(observe(messages, picture, "/camera/image_rect_color"))
    calibration = Calibration({CAMERA.name: CameraSettings(rectified=True)})
    assert_shows_the_world(observe(messages, picture, calibration=calibration))


def test_a_file_overrides_a_wrong_focal_length_and_rotation():
    settings = CameraSettings(fx=100, fy=100, roll_pitch_yaw_degrees=(0, 0, 5))
    wrong = replace(CAMERA, fx=7.0, fy=7.0, rotation=tuple(np.eye(3).flat))
    calibration = Calibration({"camera/image_raw/compressed": settings})
    assert_shows_the_world(observe([camera_info(wrong), mount(wrong)], calibration=calibration))


def test_a_file_replaces_camera_info_and_tf(tmp_path):
    path = tmp_path / "mon véhicule.yaml"
    path.write_text(f"""
        cameras:
          {CAMERA.name}:
            {{width: 240, height: 160, fx: 100, fy: 100, cx: 119.5, cy: 79.5, distortion: [-0.1, 1e-2, 0, 0],
             position: [1.5, 0, 1.6], roll_pitch_yaw_degrees: [0, 0, 5]}}
    """)
    assert_shows_the_world(observe([], calibration=Calibration.load(path)))


def test_the_manuals_example_loads(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/sensors.md").read_text()
    (tmp_path / "car.yaml").write_text(re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1])
    calibration = Calibration.load(tmp_path / "car.yaml")
    assert calibration.vehicle.wheelbase == 2.8 and len(calibration.cameras) == 2


@pytest.mark.parametrize(
    ("messages", "kind", "cause"),
    [
        ([mount(CAMERA)], "waiting", "CameraInfo on /camera/camera_info"),
        ([camera_info(CAMERA), mount(CAMERA, "elsewhere")], "waiting", "transform between base_link and"),
        ([camera_info(CAMERA, k=np.zeros(9)), mount(CAMERA)], "calibration", "zero or not finite"),
        ([camera_info(CAMERA, d=[np.nan] * 5), mount(CAMERA)], "calibration", "zero or not finite"),
        ([camera_info(CAMERA, width=300), mount(CAMERA)], "calibration", "240x160 but its calibration is for 300x160"),
        ([camera_info(CAMERA, distortion_model="omni"), mount(CAMERA)], "calibration", "'omni' lens"),
        ([camera_info(CAMERA), mount(replace(CAMERA, rotation=tuple(np.eye(3).flat)))], "calibration", "optical"),
        ([camera_info(CAMERA), mount(pinhole(CAMERA.name, 180))], "calibration", "0% of the road ahead"),
    ],
)
def test_wrong_calibration_is_named(messages, kind, cause):
    fault = observe(messages)
    assert fault.code == kind and CAMERA.name in str(fault) and cause in str(fault)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("rear_axel: [0, 0, 0]", "rear_axel.*Did you mean rear_axle"),
        ("camera: {/front/image: {width: 1}}", "Did you mean cameras"),
        ("cameras: {/a.b: {FX: 1}}", "Did you mean cameras./a.b.fx"),
        ("wheelbase: 2.8", "Did you mean vehicle.wheelbase"),
        ("road_z: -0,3", "-0,3 without a comma"),
        ("cameras: {/a: {distortion: [-0,35, 0,17, 0, 0]}}", "whole numbers"),
        ("cameras: {/a: {position: [1500, 0, 1600]}}", "<= 30.*position"),
        ("cameras: {/a: {rectified: no}}", "true or false"),
        ("vehicle: {width: 185}", "metres"),
        ("vehicle:\n\twidth: 2", "line 2.*tabs"),
        ("image_width: 640\ncamera_matrix: {rows: 3}", "CameraInfo"),
        ("", "empty"),
        ("road_z: .nan", "road_z"),
        ("vehicle: {width: -1}", "positive"),
        ("vehicle: {width: 2, front: 4, rear: 1, wheel_base: 3}", "wheel_base"),
        ("cameras: {/a: {width: 640, height: 480}}", "whole lens"),
        ("cameras: {/a: {fx: 1}, /a: {fy: 1}}", "/a"),
        ("cameras: [", "line 1"),
    ],
)
def test_a_bad_file_gives_one_line(tmp_path, text, cause):
    (tmp_path / "car.yaml").write_text(text)
    with pytest.raises(InputError, match=rf"^.*car\.yaml: .*{cause}.*$"):
        Calibration.load(tmp_path / "car.yaml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_with_numbers_in_quotes(tmp_path, monkeypatch, encoding):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "la voiture é.yaml").write_bytes("# é\r\nroad_z: '-0.3'\r\nrear_axle: [1e-1, 0, 0]".encode(encoding))
    assert Calibration.load("~/la voiture é.yaml") == Calibration(rear_axle=(0.1, 0, 0), road_z=-0.3)


def test_a_misspelt_camera_is_not_ignored():
    with pytest.raises(InputError, match="/camrea/image_raw, which is none of the cameras"):
        Observer(RIG, SIZE, [CAMERA.name], Calibration({"/camrea/image_raw": CameraSettings(fx=1)}))
