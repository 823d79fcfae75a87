"""NAVSIM v2's splits, by the commands that a researcher types, against the devkit's own CSVs."""

import csv
import json
import pickle
import shutil

import numpy as np
import pytest

from emplan_ros.dataset import Dataset
from emplan_ros.logs.navsim.follow_ups import read_follow_up
from emplan_ros.logs.navsim.pickles import load_plain
from emplan_ros.logs.navsim.submission import read_submission
from emplan_ros.runs import doctor_navsim
from test.navsim import devkit
from test.navsim.download import download, logs, two_stage_download, write_filter
from test.navsim.test_pipeline import TEAM

NAVHARD = ("--split", "navhard_two_stage", "--workers", 1)
LISTS = "devkit/navsim/planning/script/config/common/train_test_split"


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return two_stage_download(tmp_path / "root", monkeypatch)


def read(path):
    """The heading, and each token's numbers."""
    heading, *rows = csv.reader(path.read_text().splitlines())
    return heading, {row[1]: [float(cell or "nan") for cell in row[3:]] for row in rows}


def assert_same_csv(ours, theirs):
    (heading, rows), (official_heading, official) = read(ours), read(theirs)
    assert (heading, rows.keys()) == (official_heading, official.keys())
    np.testing.assert_allclose([rows[token] for token in official], list(official.values()), atol=1e-3)


def test_a_submission_gets_the_devkits_csv(emplan, root, tmp_path, capsys):
    splits = download() / "v2/splits"
    assert emplan("score", splits / "submission_pushy.pkl", *NAVHARD, "-o", "ours.csv") == 0
    assert_same_csv(tmp_path / "ours.csv", splits / "results/two_stage_pushy.csv")

    assert emplan("score", "pdm-closed", *NAVHARD, "-o", "reference.csv") == 0
    capsys.readouterr()
    assert emplan("compare", "ours.csv", "reference.csv") == 0
    [line] = [line for line in capsys.readouterr().out.splitlines() if line.startswith("Combined EPDMS")]
    combined = [
        100 * read(tmp_path / name)[1]["extended_pdm_score_combined"][-1] for name in ("ours.csv", "reference.csv")
    ]
    assert [float(word) for word in line.split()[2:4]] == pytest.approx(combined, abs=0.01)


@pytest.mark.parametrize("driver", ["human", "constant-velocity"])
def test_one_stage_gets_the_devkits_rows(emplan, root, tmp_path, driver):
    heading, official = read(download() / f"v2/splits/results/one_stage_{driver.replace('-', '_')}.csv")
    tokens = [frame["token"] for log in logs(root) for frame in load_plain(log) if frame["token"] in official]
    scenes = ("--split", "mini", "--filter", write_filter(tmp_path / "filter.yaml", tokens=tokens), "--workers", 1)
    assert emplan("score", driver, *scenes, "--metric", "epdms", "-o", "ours.csv") == 0
    expected = np.array([official[token] for token in tokens])
    assert read(tmp_path / "ours.csv")[0] == heading and len(tokens) == 18
    np.testing.assert_allclose(
        list(read(tmp_path / "ours.csv")[1].values()), [*expected, np.nanmean(expected, 0)], atol=1e-3
    )


@pytest.mark.parametrize(
    "name",
    [
        "two_stage_good",
        "two_stage_pushy",
        "two_stage_constant_velocity",
        "one_stage_human",
        "one_stage_constant_velocity",
    ],
)
def test_all_five_of_the_devkits_csvs(emplan, shared, tmp_path, monkeypatch, name):
    splits, driver = shared("navsim/v2/splits"), name.split("_", 2)[2]
    two_stage_download(tmp_path, monkeypatch, shared("navsim/dataset"), splits)
    source = splits / f"submission_{driver}.pkl" if driver in ("good", "pushy") else driver.replace("_", "-")
    one_stage = ("--split=mini", "--metric=epdms", "--filter", splits / "train_test_split/scene_filter/one_stage.yaml")
    scenes = NAVHARD if name.startswith("two") else (*one_stage, "--workers=1")
    assert emplan("score", source, *scenes, "-o", tmp_path / "ours.csv") == 0
    assert_same_csv(tmp_path / "ours.csv", splits / f"results/{name}.csv")


def test_a_policy_is_evaluated_as_its_submission_scores(emplan, root, tmp_path, untrained_weights, monkeypatch):
    scenes = (*NAVHARD, "--filter", write_filter(tmp_path / "filter.yaml", max_scenes=4))
    assert emplan("prepare", "navsim", *scenes, "--preset=small", "-o", "data") == 0
    assert emplan("evaluate", "data", "--weights", untrained_weights, "--submission", *TEAM, "-o", "results") == 0
    assert emplan("score", "results/submission.pkl", *scenes, "-o", "again.csv") == 0
    again, summary = read(tmp_path / "again.csv")[1], json.loads((tmp_path / "results/summary.json").read_text())
    for key, row in (("epdms", "combined"), ("epdms_stage_one", "stage_one"), ("epdms_stage_two", "stage_two")):
        assert summary[key] == pytest.approx(100 * again.pop(f"extended_pdm_score_{row}")[-1], abs=0.01)
    evaluated = csv.DictReader((tmp_path / "results/scenes.csv").read_text().splitlines())
    assert {row["token"]: float(row["epdms"]) / 100 for row in evaluated} == pytest.approx(
        {token: row[-1] for token, row in again.items()}, abs=1e-4
    )
    assert emplan("score", "pdm-closed", *scenes, "-o", "reference.csv") == 0
    reference = read(tmp_path / "reference.csv")[1]["extended_pdm_score_combined"][-1]
    assert summary["drivers"]["reference"]["epdms"]["mean"] == pytest.approx(100 * reference, abs=0.01) and reference

    devkit.install(monkeypatch)
    submission = pickle.loads((tmp_path / "results/submission.pkl").read_bytes())
    [first], [second] = submission["first_stage_predictions"], submission["second_stage_predictions"]
    assert ([len(token) for token in first], [len(token) for token in second]) == ([16] * 4, [17] * 16)


def test_the_private_split_gives_a_submission(emplan, root, tmp_path, untrained_weights):
    """Its frames are a log's without boxes: shuffled in one file for stage one, and five to a file for stage two."""
    name, runs = "private_test_hard_two_stage", [load_plain(log)[:5] for log in logs(root)[:3]]
    for frame in (frame for run in runs for frame in run):
        del frame["anns"]
    files = {
        "navsim_logs/private_test_hard/all.pkl": [*runs[0], *runs[1]][::-1],
        f"{name}/openscene_meta_datas/a.pkl": runs[2],
    }
    for path, frames in files.items():
        (root / path).parent.mkdir(parents=True)
        (root / path).write_bytes(pickle.dumps(frames))
    for folder in ("sensor_blobs/private_test_hard", f"{name}/sensor_blobs"):
        (root / folder).symlink_to(root / "sensor_blobs/mini")
    first, second = ([frame["token"] for run in some for frame in run[3:]] for some in (runs[:2], runs[2:]))
    write_filter(root / LISTS / f"{name}.yaml", data_split="private_test_hard", reactive_all_mapping=None)
    lists = {"tokens": first, "reactive_synthetic_initial_tokens": second}
    write_filter(root / LISTS / f"scene_filter/{name}.yaml", num_future_frames=8, **lists)

    assert emplan("prepare", "navsim", "--split", name, "--workers=1", "--preset=small", "-o", "data") == 0
    assert emplan("evaluate", "data", "--weights", untrained_weights, "--submission", *TEAM, "-o", "results") == 0
    assert set(read_submission(tmp_path / "results/submission.pkl")) == {*first, *second} == set(Dataset("data").tokens)
    assert list(
        load_plain(tmp_path / "results/submission.pkl", ("navsim.", "nuplan."))["second_stage_predictions"][0]
    ) == sorted(second)
    assert emplan("score", "results/submission.pkl", "--split", name, "-o", "scores.csv") == 2


def follow_ups(root):
    return sorted((root / "navhard_two_stage/synthetic_scene_pickles").iterdir())


@pytest.mark.parametrize(
    ("damage", "options", "named"),
    [
        (lambda root: follow_ups(root)[3].unlink(), (), "synthetic_scene_pickles has no whole scene for 1 token"),
        (lambda root: follow_ups(root)[0].write_bytes(pickle.dumps({"frames": []})), (), "no 'scene_metadata'"),
        (lambda root: shutil.rmtree(root / "navhard_two_stage"), (), "no scene of the second stage"),
        (lambda root: shutil.rmtree(root / "devkit"), (), "NAVSIM_DEVKIT_ROOT"),
        (lambda root: None, ("--metric", "pdms"), "only EPDMS in reactive traffic"),
    ],
)
def test_what_is_not_the_whole_benchmark_gets_no_score(emplan, root, tmp_path, capsys, damage, options, named):
    damage(root)
    assert emplan("score", "constant-velocity", *NAVHARD, *options, "-o", "ours.csv") == 2
    assert named in capsys.readouterr().err and not (tmp_path / "ours.csv").exists()


def test_a_follow_up_is_read_without_its_classes(root):
    log, frame = read_follow_up(follow_ups(root)[0])
    assert len(log.tokens[frame]) == 17 and len(log.boxes(frame + 8).poses) > 0
    assert b"nuplan." in follow_ups(root)[0].read_bytes()


def test_the_doctor_names_what_is_missing_and_checks_a_reported_figure(emplan, root, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(doctor_navsim, "SPLITS", ("navtest", "navhard_two_stage"))
    monkeypatch.setattr("joblib.cpu_count", lambda: 1)
    assert emplan("doctor", "--navsim", root) == 1
    assert "us-ma-boston" in capsys.readouterr().out

    monkeypatch.setattr(doctor_navsim, "CITIES", ("us-nv-las-vegas-strip", "us-pa-pittsburgh-hazelwood"))
    (root / "navhard_two_stage/sensor_blobs/placeholder.jpg").rename(tmp_path / "away.jpg")
    assert emplan("doctor", "--navsim", root) == 1
    printed = capsys.readouterr().out
    assert "lacks 25 front images" in printed and "others report 11.48" in printed and "other people's" in printed

    (tmp_path / "away.jpg").rename(root / "navhard_two_stage/sensor_blobs/placeholder.jpg")
    scores = json.loads((tmp_path / "out/doctor/summary.json").read_text())["scores"]
    monkeypatch.setattr(doctor_navsim, "REPORTED", scores)
    assert emplan("doctor", "--navsim", root) == 0
    assert "all 40 scenes" in capsys.readouterr().out
