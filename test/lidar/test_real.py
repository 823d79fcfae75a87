"""KITTI's sweeps, which hold aerials, ghost echoes, hedges and rows of posts."""

import json
from dataclasses import replace

import numpy as np
import pytest

from emplan_ros.dataset import Dataset
from emplan_ros.scoring import known_scores, score
from test.lidar.real import PASSAT, Recorded


@pytest.mark.parametrize(("name", "sweeps"), [("kitti_cyclist", (20, 23)), ("kitti_town", (5, 17, 23))])
def test_the_driver_is_not_vetoed_and_a_child_is_stopped_for(shared, name, sweeps):
    drive = Recorded(shared(f"data/drives/{name}"))
    assert not drive.vetoed(PASSAT).any()
    assert max(drive.child_vetoed_at(first, PASSAT) for first in sweeps) < 0.01


def test_a_child_that_a_cyclist_hides_for_three_sweeps_is_stopped_for_in_time(shared):
    assert Recorded(shared("data/drives/kitti_cyclist")).child_vetoed_at(44, PASSAT) < 5


def test_hindsight_invents_little_traffic_and_no_label_condemns_the_driver(shared, emplan, tmp_path):
    (tmp_path / "car.yaml").write_text(json.dumps({"vehicle": vars(PASSAT)}))
    options = "--calibration", tmp_path / "car.yaml", "--rate", 1, "-o", tmp_path / "set"
    assert emplan("prepare", "bag", shared("data/drives/kitti_cyclist"), *options) == 0
    samples = [sample for sample in Dataset(tmp_path / "set") if np.isfinite(sample.expert).all()]
    scenes = [sample.scene for sample in samples]
    assert len(scenes) > 10 and all(scenes)
    for scene in scenes:
        moving = scene.objects.sizes[scene.objects.sizes[:, 1] > 0]
        assert 3 <= len(moving) <= 20 and moving.max() < 6
    scores = score(scenes, np.array([[sample.expert] for sample in samples]), PASSAT)
    assert scores.nc.all() and scores.dac.all() and scores.ttc[known_scores(scenes, scores).ttc].all()
    unforgiving = [replace(scene, sight=replace(scene.sight, disputed=None)) for scene in scenes]
    assert score(unforgiving, np.array([[sample.expert] for sample in samples]), PASSAT).pdms.mean() > 0.85
