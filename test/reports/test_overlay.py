from dataclasses import replace

import av
import cv2
import numpy as np
import pytest

from emplan_ros.core.rig import standard_rig
from emplan_ros.reports.overlay import draw_paths
from emplan_ros.reports.video import video_writer
from emplan_ros.sensors.strip import StripBuilder

BLACK = np.zeros((256, 1024, 3), np.uint8)
RED = (255, 0, 0)


def projected(panel, left, point):
    """Where OpenCV puts a point in the strip, which is a quarter of the panels' size."""
    camera = panel.camera
    optical = (np.array(point) - camera.position) @ camera.ego_from_optical
    pixel = cv2.projectPoints(optical[None], np.zeros(3), np.zeros(3), camera.matrix, np.array(camera.distortion))[0]
    return (pixel.ravel() + [left - panel.left, -panel.top] + 0.5) / 4 - 0.5


@pytest.mark.parametrize(("index", "left", "x", "y"), [(0, 0, 8, 9), (1, 1088, 12, -3), (2, 3008, 7, -8)])
@pytest.mark.parametrize("lift", [0, 0.7])
def test_a_point_is_drawn_where_the_camera_sees_it(index, left, x, y, lift):
    rig = standard_rig()
    cameras = [replace(camera, position=(1.65, 0, 1.49 + lift)) for camera in rig.cameras]
    mounted = StripBuilder(rig, (128, 32), cameras, road_z=-0.33).mounted_rig
    picture = draw_paths(BLACK, mounted, [], [(np.array([[x, y, 0.0]] * 2), RED)])
    expected = projected(replace(rig.panels[index], camera=cameras[index]), left, (x, y, -0.33))
    np.testing.assert_allclose(np.argwhere(picture[..., 0] > 128).mean(0)[::-1], expected, atol=1)


def test_a_ribbon_reaches_the_border_and_nothing_behind_the_car_is_drawn():
    ahead = np.array([[0, 0, 0], [30.0, 0, 0]])
    picture = draw_paths(BLACK, standard_rig(), [(ahead, RED)])
    assert picture[-1, 512, 0] > 0
    assert not picture[:140].any()
    assert not draw_paths(BLACK, standard_rig(), [(-ahead, RED), (ahead * np.nan, RED)]).any()
    assert not BLACK.any()


def test_a_video_keeps_its_times_and_colours(tmp_path):
    with video_writer(tmp_path / "é #1.mp4") as write:
        for seconds in (0, 0.1, 0.1, 2):
            write(np.full((33, 65, 3), (200, 100, 30), np.uint8), seconds)
    with (tmp_path / "é #1.mp4").open("rb") as file, av.open(file) as video:
        frames = list(video.decode())
    assert [frame.time for frame in frames] == [0, 0.1, 0.101, 2]
    np.testing.assert_allclose(frames[-1].to_ndarray(format="rgb24")[8, 8], (200, 100, 30), atol=4)
    with video_writer(tmp_path / "empty.mp4"):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["é #1.mp4"]
