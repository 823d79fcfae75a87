from dataclasses import replace

import numpy as np
import pytest

from emplan_ros.core.errors import InputError
from emplan_ros.core.rig import Rig, standard_rig
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.dataset import write_dataset
from emplan_ros.policy.config import PRESETS
from emplan_ros.training.batches import Passes, Samples, reduce_map
from emplan_ros.training.start import cluster
from test.dataset.samples import manifest, road_sample


def passes(roads, micro_batch=8, processes=1):
    return Passes(Samples([roads], "train"), PRESETS["small"], 0, 8, micro_batch, processes)


def test_each_epoch_sees_each_sample_once_in_a_new_order(roads):
    first, second = np.concatenate([passes(roads).indices(step) for step in range(5)]).reshape(2, 20)
    assert sorted(first) == sorted(second) == list(range(20))
    assert (first != second).any()


@pytest.mark.parametrize(("micro_batch", "processes"), [(3, 1), (8, 3), (2, 2), (1, 3)])
def test_any_division_of_a_step_gives_the_same_batch(roads, micro_batch, processes):
    whole, divided = passes(roads)[2][0], passes(roads, micro_batch, processes)
    parts = []
    for part in range(divided.per_step):
        for divided.rank in range(processes):
            parts.append(divided[2 * divided.per_step + part][0])
    for tensor, pieces in zip(whole, zip(*parts, strict=True), strict=True):
        np.testing.assert_array_equal(tensor, np.concatenate(pieces))


def test_a_pedestrian_survives_the_coarser_map():
    bev = np.ones((128, 256), np.uint8)
    bev[9, 255] = 6
    expected = np.ones((32, 32))
    expected[2, 31] = 6
    np.testing.assert_array_equal(reduce_map(bev, (32, 32)), expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"rig": Rig(standard_rig().panels[::-1], -0.33)}, "camera rig"), ({"vehicle": Vehicle(width=1.5)}, "vehicle")],
)
def test_datasets_that_do_not_belong_together_are_refused(roads, tmp_path, change, message):
    write_dataset(tmp_path, replace(manifest(), **change), {"job": lambda: [road_sample(0)]})
    with pytest.raises(InputError, match=message):
        Samples([roads, tmp_path], "train")


def test_anchors_are_the_centres_of_the_whole_paths_also_across_pi():
    centres = np.zeros((2, 8, 3))
    centres[0, :, 0], centres[1, :, 2] = np.arange(8), np.linspace(0, np.pi - 0.001, 8)
    paths = np.concatenate([centres + 0.05, centres - 0.05, np.full((1, 8, 3), np.nan)])
    paths[..., 2] = np.angle(np.exp(1j * paths[..., 2]))
    anchors = cluster(paths, 2, seed=0)
    np.testing.assert_allclose(anchors[anchors[:, -1, 2].argsort()], centres, atol=1e-5)
    assert cluster(paths, 5, seed=0) is None
