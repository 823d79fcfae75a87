import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from emplan_ros.core.rig import standard_rig
from emplan_ros.training.augment import UNKNOWN_MOTION, Augmenter
from emplan_ros.training.recipe import Augment

RIG, SIZE = standard_rig(), (512, 128)
STATUS = torch.tensor([[0.0, 1, 0, 0, 5, 0.1, 1, 2]])
NOISE = torch.randint(1, 256, (1, 128, 512, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


def augmented(strip, draws, **settings):
    return Augmenter(Augment(**settings), RIG, SIZE)(strip, STATUS, torch.as_tensor(draws).expand(1, 12))


def strip_pixel(panel_index, ray):
    panel = RIG.panels[panel_index]
    edge = sum(other.width for other in RIG.panels[:panel_index])
    return (panel.camera.pixels(ray)[0] + [edge - panel.left, -panel.top] + 0.5) / 8 - 0.5


def test_nothing_changes_by_default_or_at_the_middle_of_each_range():
    strip, status = augmented(NOISE, 0.0)
    assert strip.equal(NOISE) and status.equal(STATUS)
    strip, _ = augmented(NOISE, 0.5, colour=0.3, pitch_degrees=2, height_m=0.2)
    assert (strip - NOISE).abs().max() < 0.05


@pytest.mark.parametrize(("panel", "point"), [(1, (14, 2)), (0, (8, 10)), (2, (7, -9))])
@pytest.mark.parametrize(("pitch", "height"), [(1.5, 0), (0, 0.15)])
def test_a_mark_on_the_road_moves_as_under_a_moved_camera(panel, point, pitch, height):
    ray = np.array([*point, RIG.road_z]) - RIG.cameras[panel].position
    moved = Rotation.from_euler("y", pitch, degrees=True).inv().apply(ray - [0, 0, height])
    grid = np.stack(np.meshgrid(*map(np.arange, SIZE)), -1)
    blob = np.exp(-((grid - strip_pixel(panel, ray)) ** 2).sum(-1) / 8)
    strip = torch.tensor(255 * blob, dtype=torch.float32)[None, ..., None].repeat(1, 1, 1, 3)
    found = augmented(strip, 1.0, pitch_degrees=pitch, height_m=height)[0][0, ..., :1].numpy()
    assert np.hypot(*(strip_pixel(panel, moved) - strip_pixel(panel, ray))) > 2
    np.testing.assert_allclose((found * grid).sum((0, 1)) / found.sum(), strip_pixel(panel, moved), atol=0.4)


def test_colour():
    strip = torch.tensor([200, 100, 0], dtype=torch.uint8).expand(1, 128, 512, 3)
    for draw, expected in [(2, [240, 120, 0]), (3, [214.4, 94.4, 0]), (4, [220, 100, 0]), (5, [210, 100, 0])]:
        draws = torch.full((12,), 0.5).index_fill(0, torch.tensor(draw), 1)
        assert augmented(strip, draws, colour=0.2)[0][0, 0, 0].tolist() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("draw", "columns"), [(0.1, range(136)), (0.6, range(376, 512)), (0.9, [])])
def test_a_dropped_side_camera_is_black(draw, columns):
    strip, _ = augmented(NOISE, draw, drop_side_camera=0.7)
    assert (strip == 0).any(3).any(1)[0].nonzero().flatten().tolist() == list(columns)


def test_dropped_motion_keeps_the_command():
    assert augmented(NOISE, 0.1, drop_motion=0.2)[1][0].tolist() == [0, 1, 0, 0, *UNKNOWN_MOTION]
    assert augmented(NOISE, 0.1, drop_acceleration=0.2)[1][0].tolist() == pytest.approx([0, 1, 0, 0, 5, 0.1, 0, 0])
