import json
from dataclasses import replace

import numpy as np
import pytest

from emplan_ros.dataset import Dataset
from emplan_ros.policy.checkpoint import Checkpoint
from emplan_ros.runs import prepare_sim
from emplan_ros.scenes.bev import Cell
from emplan_ros.scoring import score
from emplan_ros.sim.rig import sim_rig
from emplan_ros.sim.routes import SEEDS, seeded_course


@pytest.fixture(autouse=True)
def short_drives(monkeypatch):
    monkeypatch.setattr(prepare_sim, "seeded_course", lambda *choice: replace(seeded_course(*choice), goal=120))


@pytest.fixture
def prepare(emplan, tmp_path):
    def run(*options):
        assert emplan("prepare", "sim", "-o", tmp_path / "mes données", "--workers", 1, *options) == 0
        return list(Dataset(tmp_path / "mes données"))

    return run


def scores_of(samples, name="expert"):
    return score([sample.scene for sample in samples], np.stack([getattr(sample, name) for sample in samples])[:, None])


def test_training_labels_drive_well_from_varied_states_and_set_the_progress(prepare):
    samples = prepare("--samples", 120)
    scores, status = scores_of(samples), np.stack([sample.status for sample in samples])
    assert len({sample.token for sample in samples}) == 120
    assert {sample.split for sample in samples} == {"train"}
    assert scores.pdms.mean() > 0.9
    assert np.allclose(scores.progress[:, 0], [sample.scene.reference_progress for sample in samples], atol=0.01)
    assert np.mean([sample.bev[8, 128] != Cell.BACKGROUND for sample in samples]) == 1

    first = np.stack([sample.expert[1] for sample in samples])
    assert abs(np.corrcoef(status[:, 6], first[:, 0] - status[:, 4])[0, 1]) < 0.3  # acceleration gives nothing away
    assert ((status[:, 4] == 0) & (first[:, 0] > 0.3)).sum() > 3  # nor does standing still
    assert np.std([sample.strip.mean() for sample in samples]) > 5


def test_held_out_samples_measure_progress_against_pdm_closed_and_resume(prepare, tmp_path):
    samples = prepare("--samples", 12, "--split", "val", "--seed", 1)
    assert all(int(sample.log.rpartition("-")[2]) in SEEDS["val"] for sample in samples)
    made = scores_of(samples, "reference").progress[:, 0].numpy()
    assert np.median(np.abs(made - [sample.scene.reference_progress for sample in samples])) < 0.5
    assert scores_of(samples).pdms.mean() > 0.8
    (shard,) = tmp_path.rglob("*.arrow")
    written = shard.stat().st_mtime_ns
    prepare("--samples", 12, "--split", "val", "--seed", 1)
    assert shard.stat().st_mtime_ns == written


def test_a_policy_that_cannot_drive_is_helped_along_and_labelled(prepare, untrained_weights, tmp_path):
    replace(Checkpoint.load(untrained_weights), rig=sim_rig()).save(tmp_path / "sim.safetensors")
    samples = prepare("--samples", 30, "--weights", tmp_path / "sim.safetensors")
    assert len(samples) == 30
    assert scores_of(samples).pdms.mean() > 0.7
    assert json.loads((tmp_path / "mes données/manifest.json").read_text())["settings"]["weights"]


def test_bad_options_are_refused_before_anything_is_written(emplan, untrained_weights, tmp_path, capsys):
    for options, message in (
        (["--weights", untrained_weights], "simulator's cameras"),
        (["--weights", untrained_weights, "--split", "test"], "expert's own driving"),
        (["--map", tmp_path / "none.xodr"], "none.xodr"),
        (["--seed", 10**6], "seed must be"),
    ):
        assert emplan("prepare", "sim", "-o", tmp_path / "out", *options) == 2
        assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
