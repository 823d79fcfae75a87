from dataclasses import replace

import cv2
import numpy as np
import pytest

from emplan_ros.core.rig import standard_rig

LEFT, FRONT, _ = standard_rig().cameras
LENSES = {
    "ideal": replace(LEFT, distortion=()),
    "plumb_bob": replace(LEFT, distortion=(-0.35, 0.17, -0.002, 0.0005, -0.05)),
    "rational": replace(LEFT, distortion=(0.4, -0.05, 0.001, -0.002, 0.001, 0.7, 0.02, -0.004)),
    "fisheye": replace(LEFT, model="fisheye", fx=700.0, fy=705.0, distortion=(0.03, -0.01, 0.002, -0.0003)),
}


@pytest.mark.parametrize("camera", LENSES.values(), ids=LENSES)
def test_projection_equals_opencv_and_rays_invert_it(camera):
    optical = np.c_[np.random.default_rng(0).uniform([-0.6, -0.3], [0.6, 0.3], (500, 2)), np.ones(500)]
    project = cv2.fisheye.projectPoints if camera.model == "fisheye" else cv2.projectPoints
    distortion = np.array(camera.distortion or [0.0] * 4)
    expected = project(optical[None], np.zeros(3), np.zeros(3), camera.matrix, distortion)[0].reshape(-1, 2)
    rays = optical @ camera.ego_from_optical.T

    pixels, seen = camera.pixels(rays)

    assert seen.all()
    np.testing.assert_allclose(pixels, expected, atol=1e-6)
    np.testing.assert_allclose(camera.rays(pixels), rays / np.linalg.norm(rays, axis=1, keepdims=True), atol=1e-6)


def test_a_ray_that_the_lens_model_folds_into_the_image_is_not_seen():
    angle = np.radians(60)
    optical = np.array([[np.tan(angle), 0, 1.0]])
    folded = cv2.projectPoints(optical, np.zeros(3), np.zeros(3), FRONT.matrix, np.array(FRONT.distortion))[0]
    assert 0 < folded[0, 0, 0] < FRONT.width

    assert not FRONT.pixels(np.array([[np.cos(angle), -np.sin(angle), 0], [-1, 0, 0]]))[1].any()
