"""From a download to a submission, by the commands that a researcher types."""

import csv
import json

import pytest

from test.navsim.download import download_with_images, write_filter

TEAM = ["--team-name=T", "--authors=A", "--email=team@example.org", "--institution=I", "--country=C"]
QUICK = ["batch_size=8", "machine.device=cpu", "machine.workers=0", "validation.every=1000"]
TINY = ["--weights=scratch", "policy.anchors=16", "policy.decoder_layers=1", "policy.bev_size=[2,4]"]


def scores(path, column):
    return {row["token"]: float(row[column]) for row in csv.DictReader(path.read_text().splitlines())}


def test_the_policy_learns_and_its_submission_scores_as_evaluated(emplan, tmp_path, monkeypatch):
    monkeypatch.delenv("NUPLAN_MAPS_ROOT", raising=False)
    monkeypatch.chdir(tmp_path)
    scenes = ["--navsim", download_with_images(), "--split=mini", "--workers=1"]
    scenes += ["--filter", write_filter(tmp_path / "filter.yaml", frame_interval=4)]
    assert emplan("prepare", "navsim", *scenes, "--preset=small", "-o", "data") == 0

    def evaluate(run, *options):
        weights = f"{run}/weights.safetensors"
        assert emplan("evaluate", "data", "--weights", weights, "--device=cpu", "-o", "results", *options) == 0
        return json.loads((tmp_path / "results/summary.json").read_text())

    stages = {
        "stage1": [*TINY, "max_steps=160", "learning_rate=2e-3"],
        "stage2": ["--weights=stage1/weights.safetensors", "max_steps=10"],
    }
    for stage, settings in stages.items():
        assert emplan("train", "data", "--recipe", stage, "-o", stage, *QUICK, *settings) == 0
        # So few scenes can only be learned by heart, which still takes labels, pixels and poses that belong together.
        learned = evaluate(stage, "--split=train")
        blind = learned["drivers"]["constant_velocity"]
        assert learned["ade_m"] < blind["ade_m"]["mean"]
        assert learned["pdms"] > blind["pdms"]["mean"] + 5

    # Scored afresh from the raw logs, the submission gets what evaluation said.
    evaluated = evaluate("stage2", "--submission", *TEAM)
    assert emplan("score", "results/submission.pkl", *scenes, "-o", "again.csv") == 0
    again = {token: 100 * score for token, score in scores(tmp_path / "again.csv", "score").items()}
    assert again.pop("average") == pytest.approx(evaluated["pdms"], abs=0.01)
    assert again == pytest.approx(scores(tmp_path / "results/scenes.csv", "pdms"), abs=0.01)
    assert len(again) == 39

    # The same dataset trains for NAVSIM v2, and gives its score.
    assert (
        emplan(
            "train",
            "data",
            "--recipe=stage1_v2",
            "-o",
            "v2",
            *QUICK,
            "--weights=stage2/weights.safetensors",
            "max_steps=2",
        )
        == 0
    )
    evaluated = evaluate("v2", "--metric=epdms", "--submission", *TEAM)
    assert emplan("score", "results/submission.pkl", *scenes, "--metric=epdms", "-o", "again.csv") == 0
    assert 100 * scores(tmp_path / "again.csv", "score")["average_all_frames"] == pytest.approx(
        evaluated["epdms"], abs=0.01
    )
