from dataclasses import replace

import cv2
import numpy as np
import pytest

from emplan_ros.core.camera import Camera, level_rotation
from emplan_ros.sensors.strip import StripBuilder
from emplan_ros.sim.rig import road_rig


@pytest.mark.parametrize("road_z", [0.0, -0.33])
@pytest.mark.parametrize("height_m", [1.2, 1.7, 2.5])
def test_a_spot_on_the_road_lands_on_one_pixel_from_any_height(height_m, road_z):
    rig, spot = road_rig(), np.array([13.0, 1.0, road_z])
    camera = Camera("front", 640, 480, 400.0, 400.0, 320.0, 240.0, level_rotation(0), (1.65, 0, road_z + height_m))
    image = np.zeros((480, 640, 3), np.uint8)
    cv2.circle(image, camera.pixels(spot - camera.position)[0].round().astype(int), 4, (255, 255, 255), -1)
    builder = StripBuilder(rig, (756, 168), [camera], road_z=road_z)
    found = np.argwhere(builder([image])[..., 0] > 128).mean(0)[::-1]
    front = rig.cameras[1]
    expected = np.array([252 + front.cx - front.fx * 1.0 / 11.35, front.cy + front.fy * 1.7 / 11.35])
    assert found == pytest.approx(expected, abs=0.8)
    drawn = builder.mounted_rig.cameras[1]
    assert drawn.pixels(spot - drawn.position)[0] + [252, 0] == pytest.approx(expected, abs=0.01)
    unmatched = StripBuilder(replace(rig, match_height=False), (756, 168), [camera], road_z=road_z)([image])
    assert np.argwhere(unmatched[..., 0] > 128).mean(0)[0] == pytest.approx(
        front.cy + front.fy * height_m / 11.35, abs=0.8
    )
