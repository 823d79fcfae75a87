import json

import numpy as np
import pytest

from emplan_ros.core.errors import InputError
from emplan_ros.dataset import Dataset
from emplan_ros.logs.navsim.log import Log
from emplan_ros.scoring import score
from test.navsim.download import copy_of, download_with_images, edit_log, goldens, logs, write_filter


@pytest.fixture
def prepare(emplan, tmp_path, monkeypatch):
    monkeypatch.delenv("NUPLAN_MAPS_ROOT", raising=False)

    def run(root, split, *options, **scenes):
        options = (*(options or ("--preset", "small")), "--filter", write_filter(tmp_path / "filter.yaml", **scenes))
        options += ("--workers", 1)
        return emplan("prepare", "navsim", "--navsim", root, "--split", split, "-o", tmp_path / "set", *options)

    return run


def test_samples_hold_what_the_devkit_computes(prepare, tmp_path):
    root = copy_of(download_with_images(), tmp_path / "root", 2)
    assert prepare(root, "mini", frame_interval=4) == 0
    expected, samples = {golden["token"]: golden for golden in goldens()}, list(Dataset(tmp_path / "set"))
    assert len(samples) == 6
    for sample in samples:
        golden = expected[sample.token]
        assert (sample.log, sample.strip.shape) == (golden["log_name"], (96, 384, 3))
        np.testing.assert_array_equal(sample.status, golden["status_feature"])
        np.testing.assert_allclose(sample.expert, golden["future_trajectory"], atol=1e-4)
        np.testing.assert_allclose(sample.reference, golden["candidates"][1], atol=1e-3)
        np.testing.assert_allclose(score([sample.scene], golden["candidates"][None]).pdms[0], golden["pdms"], atol=1e-3)
        assert (sample.bev == golden["bev_semantic_map"]).mean() > 0.997


def test_the_strip_is_the_devkits_camera_feature(prepare, shared, tmp_path):
    [golden] = [golden for golden in goldens(shared("navsim")) if golden["has_sensors"]]
    scenes = {"log_names": [golden["log_name"]], "tokens": [golden["token"]]}
    assert prepare(shared("navsim/dataset"), "mini", "--preset", "paper", **scenes) == 0
    [sample] = Dataset(tmp_path / "set")
    assert np.abs(sample.strip.astype(int) - golden["camera_feature"].transpose(1, 2, 0)).max() <= 1


@pytest.mark.parametrize(("split", "status"), [("mini", 0), ("test", 2)])
def test_bad_images_are_listed_and_taken_up_once_repaired(prepare, tmp_path, capsys, split, status):
    root = copy_of(download_with_images(), tmp_path / "root", 1, split)
    log = Log(next(root.glob("navsim_logs/*/*.pkl")))
    missing, cut = (root / "sensor_blobs" / split / log.images(frame)[2] for frame in (3, 7))
    whole = cut.read_bytes()
    missing.unlink()
    cut.write_bytes(whole[: len(whole) // 2])
    assert prepare(root, split, frame_interval=4) == status
    assert missing.name in "".join(capsys.readouterr())
    problems = json.loads((tmp_path / "set/summary.json").read_text())["problems"]
    assert [problem["where"] for problem in problems] == [log.tokens[3], log.tokens[7]]
    assert str(missing) in problems[0]["cause"] and str(cut) in problems[1]["cause"]

    missing.write_bytes(whole)
    cut.write_bytes(whole)
    assert prepare(root, split, frame_interval=4) == 0
    assert len(Dataset(tmp_path / "set")) == 3


def test_navtrain_is_divided_by_the_official_lists(prepare, tmp_path, monkeypatch, capsys):
    root = copy_of(download_with_images(), tmp_path / "root", 3, "trainval")
    monkeypatch.setenv("NAVSIM_DEVKIT_ROOT", str(tmp_path))
    assert prepare(root, "navtrain") == 2
    assert "NAVSIM_DEVKIT_ROOT" in capsys.readouterr().err
    names = [log.stem for log in logs(download_with_images())[:3]]
    lists = tmp_path / "navsim/planning/script/config/training/default_train_val_test_log_split.yaml"
    lists.parent.mkdir(parents=True)
    write_filter(lists, train_logs=names[::2], val_logs=names[1:2], test_logs=[])
    assert prepare(root, "navtrain") == 0
    assert [sample.split for sample in Dataset(tmp_path / "set")] == ["train", "val", "train"]


def test_the_unlabelled_split_needs_no_boxes_route_or_map(prepare, tmp_path, monkeypatch, untrained_weights):
    root = copy_of(download_with_images(), tmp_path / "root", 1, "private_test_e2e")
    edit_log(next(root.glob("navsim_logs/*/*.pkl")), lambda frame: (frame.pop("anns"), frame.update(roadblock_ids=[])))
    monkeypatch.setenv("NUPLAN_MAPS_ROOT", str(tmp_path / "nowhere"))
    scenes = {"num_future_frames": 0, "has_route": False, "max_scenes": 3}
    assert prepare(root, "private_test_e2e", "--weights", untrained_weights, **scenes) == 0
    assert [(one.split, one.expert, one.scene) for one in Dataset(tmp_path / "set")] == [("test", None, None)] * 3


def test_a_listed_token_in_no_log_fails(prepare, tmp_path, capsys):
    root = copy_of(download_with_images(), tmp_path / "root")
    assert prepare(root, "mini", tokens=[Log(logs(root)[0]).tokens[3], "feedfeedfeedfeed"]) == 2
    assert "1 token (feedfeedfeedfeed)" in capsys.readouterr().err
    with pytest.raises(InputError):
        Dataset(tmp_path / "set")


def test_a_future_too_short_to_label_is_refused_for_training(prepare, tmp_path, capsys):
    assert prepare(download_with_images(), "mini", num_future_frames=8) == 2
    assert "num_future_frames" in capsys.readouterr().err
    assert not (tmp_path / "set").exists()
