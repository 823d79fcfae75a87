import json
import pickle
from dataclasses import replace

import cv2
import numpy as np
import pytest
from rosbags.highlevel import AnyReader

from emplan_ros.core.camera import Camera
from emplan_ros.core.errors import InputError
from emplan_ros.core.rig import standard_rig, transfuser_rig
from emplan_ros.sensors.strip import FrameError, StripBuilder
from emplan_ros.sensors.table import strip_rays
from test.sensors.messages import CAMERAS, RIG, SIZE, colour_of, compressed, photograph, pinhole

PAPER, SMALL = (1024, 256), (384, 96)


def stitch(left, front, right):
    return np.hstack([left[28:-28, 416:-416], front[28:-28], right[28:-28, 416:-416]])


def camera_from(name, size, matrix, rotation, position, distortion=()):
    (fx, _, cx), (_, fy, cy), _ = matrix
    return Camera(name, *size, fx, fy, cx, cy, tuple(np.ravel(rotation)), tuple(position), tuple(distortion))


@pytest.fixture(scope="module")
def nuplan(shared):
    numbers = json.loads(shared("data/nuplan_rig.json").read_text())
    keys = ("intrinsics", "sensor2lidar_rotation", "sensor2lidar_translation", "distortion")
    cameras = [camera_from(f"CAM_{side}0", (1920, 1080), *map(numbers[f"CAM_{side}0"].get, keys)) for side in "LFR"]
    return {size: StripBuilder(transfuser_rig(*cameras), size, cameras) for size in (PAPER, SMALL)}


@pytest.fixture(scope="module")
def real_frames(shared):
    with AnyReader([shared("data/bags/nuplan_left_turn")]) as bag:
        images = bag.messages([each for each in bag.connections if each.topic.endswith("compressed")])
        files = [bag.deserialize(data, each.msgtype).data.tobytes() for each, _, data in images][:3]
    return files, [cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_COLOR)[..., ::-1] for file in files]


def test_equals_transfusers_stitch_on_noise():
    rig = standard_rig()
    images = list(np.random.default_rng(0).integers(0, 256, (3, 1080, 1920, 3), np.uint8))
    strip = StripBuilder(rig, PAPER, rig.cameras)(images)
    assert np.abs(strip.astype(int) - cv2.resize(stitch(*images), PAPER)).max() <= 1


def test_equals_transfusers_stitch_on_real_frames(nuplan, real_frames):
    expected = cv2.resize(stitch(*real_frames[1]), PAPER).astype(int)
    for images in real_frames:
        assert np.abs(nuplan[PAPER](images) - expected).max() <= 1


def test_equals_the_devkits_camera_feature(nuplan, shared):
    golden = np.load(shared("navsim/golden/acb46ca2115c2c7a.npz"))
    folder = shared(f"navsim/dataset/sensor_blobs/mini/{golden['log_name']}")
    files = [next((folder / f"CAM_{side}0").iterdir()).read_bytes() for side in "LFR"]
    assert np.abs(nuplan[PAPER](files).astype(int) - golden["camera_feature"].transpose(1, 2, 0)).max() <= 1


def test_a_small_strip_is_filtered_and_the_same_from_raw_and_jpeg(nuplan, real_frames):
    from_jpeg, from_raw = (nuplan[SMALL](images).astype(int) for images in real_frames)
    assert np.abs(from_jpeg - from_raw).mean() < 0.6 and np.abs(from_jpeg - from_raw).max() <= 6
    filtered = cv2.resize(stitch(*real_frames[1]), SMALL, interpolation=cv2.INTER_AREA).astype(int)
    aliased = cv2.resize(stitch(*real_frames[1]), SMALL)
    assert np.abs(from_raw - filtered).mean() < np.abs(aliased - filtered).mean() / 2


def test_nuscenes_lidar_points_land_on_their_own_pixels(shared):
    """nuScenes' own LiDAR-to-image matrices say what colour each point has; OpenCV says where the rig sees it."""
    folder, rig = shared("data/nuscenes_keyframe"), standard_rig()
    info = json.loads((folder / "info.json").read_text())
    points = np.fromfile(folder / "LIDAR_TOP.bin", np.float32).reshape(-1, 5)[:, :4].astype(float)
    points[:, 3] = 1
    cameras, images = [], []
    for name, each in info["images"].items():
        pose = np.array(each["cam2ego"])
        cameras.append(camera_from(name, (1600, 900), each["cam2img"], pose[:3, :3], pose[:3, 3]))
        images.append((folder / f"{name}.jpg").read_bytes())
    builder = StripBuilder(rig, PAPER, cameras)
    strip = builder(images)
    assert 0.98 < builder.coverage.view <= 1 and builder.coverage.height_m == pytest.approx(1.51, abs=0.01)
    for panel, first, name in zip(rig.panels, (0, 1088, 3008), ("_LEFT", "", "_RIGHT"), strict=True):
        each = info["images"][f"CAM_FRONT{name}"]
        local = (points @ np.transpose(each["lidar2cam"]))[:, :3]
        local = local[(local[:, 2] > 3) & (np.abs(local[:, :2] / local[:, 2:]) < [0.3, 0.25]).all(1)]
        u, v, _ = (local / local[:, 2:] @ np.transpose(each["cam2img"])).round().astype(int).T
        colours = cv2.imread(str(folder / f"CAM_FRONT{name}.jpg"))[v, u, ::-1].astype(int)
        seen = local @ np.array(each["cam2ego"])[:3, :3].T @ panel.camera.ego_from_optical
        lens = panel.camera.matrix, np.array(panel.camera.distortion)
        pixels = cv2.projectPoints(seen, np.zeros(3), np.zeros(3), *lens)[0][:, 0]
        column, row = ((pixels + 0.5 - [panel.left - first, panel.top]) // 4).astype(int).T
        shifts = [(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)]
        errors = [np.abs(strip[row + down, column + right] - colours).mean() for down, right in shifts]
        assert len(row) > 500 and np.argmin(errors) == 0 and errors[0] < 5


@pytest.mark.parametrize(
    "cameras",
    [
        [pinhole("fisheye", 0, 300, 200, 80.0, model="fisheye", distortion=(0.05, -0.01, 0.002, 0.0))],
        [pinhole(str(yaw), yaw, 120, 160, 130.0) for yaw in range(20, 380, 45)],
        [pinhole(str(yaw), yaw, 200, 150, 90.0, distortion=(0.4, 0.02, 0.001, 0, 0, 0.7, 0.1, 0)) for yaw in (45, -45)],
        [pinhole(str(yaw), yaw, size, size, 0.6 * size) for yaw, size in ((-60, 100), (0, 801), (60, 333))],
    ],
    ids=["one fisheye", "eight", "rational", "three sizes"],
)
def test_any_rig_shows_the_same_world(cameras):
    builder = StripBuilder(RIG, SIZE, cameras)
    strip = builder([photograph(camera) for camera in cameras])
    assert builder.coverage.view == 1
    rays = strip_rays(RIG, SIZE)[0]
    error, at_an_edge = np.abs(strip - colour_of(rays)).max(-1), np.zeros(strip.shape[:2], bool)
    for index, warp in builder.warps.items():  # the outer half of a border pixel has no neighbour to blend with
        pixels, seen = cameras[index].pixels(rays)
        margin = np.minimum(pixels + 0.5, [cameras[index].width, cameras[index].height] - pixels - 0.5).min(-1)
        at_an_edge |= seen & (margin < warp.reduction / 2)
    assert error[~at_an_edge].max() < 3 and error.max() < 8


def test_what_no_camera_sees_is_black_and_reported():
    camera = replace(standard_rig().cameras[1], position=(1.0, 0.0, 2.0))  # its lens folds at about 53 degrees
    builder = StripBuilder(RIG, SIZE, [camera, pinhole("rear", 180)], road_z=-0.1)
    lit = builder([np.full((1080, 1920, 3), 255, np.uint8), None]).any(-1)
    rays = strip_rays(RIG, SIZE)[0]
    assert not lit[np.abs(np.arctan2(rays[..., 1], rays[..., 0])) > np.radians(37)].any()
    assert builder.coverage.view == lit.mean() > 0.3
    assert "2.10 m above the road (+0.50 m from the training rig); rear adds nothing" in str(builder.coverage)


def test_a_rig_that_misses_the_road_ahead_is_refused():
    with pytest.raises(InputError, match=r"/left/image, /right/image: only 0% of the road ahead"):
        StripBuilder(RIG, SIZE, [pinhole("/left/image", 55), pinhole("/right/image", -55)])


def test_a_bad_frame_names_its_camera_also_across_processes():
    builder, images = StripBuilder(RIG, SIZE, CAMERAS), [photograph(camera) for camera in CAMERAS]
    for bad, cause in [(images[0][:40], "is 64x40 but"), (compressed(images[0]).data[:-99], "cannot be decoded")]:
        with pytest.raises(FrameError, match=f"/left/image: the image {cause}") as raised:
            builder([bad, *images[1:]])
        assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)
