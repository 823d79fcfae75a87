import json
import pickle
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest

from emplan_ros.core.errors import InputError
from emplan_ros.dataset import Dataset, Problem, split_of, write_dataset
from test.dataset.samples import SIZE, manifest, road_sample


def jobs(count=3):
    return {f"job {job}": partial(list, [road_sample(4 * job + row) for row in range(4)]) for job in range(count)}


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "données [1]"


@pytest.mark.parametrize("workers", [1, 2])
def test_samples_come_back_exactly_and_in_order(folder, workers):
    report = write_dataset(folder, manifest(seed=np.int64(1), root=folder), jobs(), workers)
    dataset = pickle.loads(pickle.dumps(Dataset(folder)))
    assert report.samples == len(dataset) == 12
    assert dataset.manifest.rig == manifest().rig
    for seed, sample in enumerate(dataset):
        truth = road_sample(seed)
        assert (sample.token, sample.log, sample.split) == (truth.token, truth.log, truth.split)
        for name in ("strip", "bev", "status", "expert", "reference"):
            np.testing.assert_array_equal(getattr(sample, name), np.float32(getattr(truth, name)))
        np.testing.assert_equal(sample.scene.to_arrays(), truth.scene.to_arrays())


def test_splits_and_optional_parts(folder):
    bare = replace(road_sample(1, "test"), expert=None, bev=None, scene=None, reference=None)
    write_dataset(folder, manifest(), {"all": lambda: [road_sample(0), bare, road_sample(3, "val")], "none": list}, 1)
    assert Dataset(folder, "val").tokens == ["token 3"]
    assert Dataset(folder).has("scene").tolist() == [True, False, True]
    np.testing.assert_allclose(Dataset(folder).experts()[:, -1, 0], [20, 7.5])
    sample = Dataset(folder, "test")[0]
    assert sample.expert is sample.bev is sample.scene is sample.reference is None


def test_a_real_strip_takes_under_500_kb(folder, shared):
    paths = [shared(f"data/nuscenes_keyframe/CAM_FRONT{side}.jpg") for side in ("_LEFT", "", "_RIGHT")]
    left, front, right = (cv2.imread(str(path))[23:-23] for path in paths)
    strip = cv2.resize(np.hstack([left[:, 347:-347], front, right[:, 347:-347]]), (1024, 256))
    job = {"one": lambda: [replace(road_sample(0), strip=strip)]}
    assert write_dataset(folder, manifest(strip_size=(1024, 256)), job).size_bytes < 500_000
    np.testing.assert_array_equal(Dataset(folder)[0].strip, strip)


def test_an_interrupted_dataset_is_refused_and_then_resumed(folder):
    def interrupted():
        yield road_sample(4)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_dataset(folder, manifest(seed=1), {**jobs(), "job 1": interrupted}, 1)
    with pytest.raises(InputError, match="unfinished"):
        Dataset(folder)
    with pytest.raises(InputError, match=r"other settings \(seed\)"):
        write_dataset(folder, manifest(seed=2), jobs(), 1)
    write_dataset(folder, manifest(seed=1), {**jobs(), "job 0": interrupted}, 1)
    assert Dataset(folder).tokens == [f"token {seed}" for seed in range(12)]


def test_problems_are_listed_even_after_a_resume(folder):
    items = [Problem("a.jpg", "damaged"), road_sample(0), replace(road_sample(1), expert=np.full((8, 3), np.nan))]
    for _ in range(2):
        report = write_dataset(folder, manifest(), {"job": lambda: items})
        assert report.samples == 1
        assert "a.jpg: damaged" in str(report)
        listed = json.loads((folder / "summary.json").read_text())["problems"]
        assert [problem["where"] for problem in listed] == ["a.jpg", "token 1"]
    mended = {"job": lambda: [road_sample(0), road_sample(1)]}
    assert write_dataset(folder, manifest(), mended).samples == 1
    report = write_dataset(folder, manifest(), mended, retry=True)
    assert (report.samples, report.problems) == (2, [])


def test_a_failed_start_does_not_block_the_folder(folder):
    with pytest.raises(InputError, match=r"no sample.*a\.jpg"):
        write_dataset(folder, manifest(topic="wrong"), {"job": lambda: [Problem("a.jpg", "damaged")]})
    assert write_dataset(folder, manifest(topic="right"), jobs(1)).samples == 4


def test_a_damaged_shard_is_named_and_can_be_made_again(folder):
    write_dataset(folder, manifest(), jobs(), 1)
    shard = folder / "shards/00001.arrow"
    shard.write_bytes(shard.read_bytes()[:1000])
    with pytest.raises(InputError, match=r"00001\.arrow is missing or damaged"):
        Dataset(folder)
    shard.unlink()
    assert write_dataset(folder, manifest(), jobs(), 1).samples == 12


def test_refusals(folder, tmp_path):
    write_dataset(folder, manifest(), jobs(1))
    Dataset(folder).require_strip_size(SIZE)
    with pytest.raises(InputError, match="64x32 strips, but the model takes 1024x256"):
        Dataset(folder).require_strip_size((1024, 256))
    with pytest.raises(InputError, match="not empty"):
        write_dataset(tmp_path, manifest(), jobs(1))
    with pytest.raises(InputError, match="not a dataset"):
        Dataset(tmp_path)
    with pytest.raises(InputError, match="lies in 2 splits"):
        write_dataset(
            tmp_path / "leak", manifest(), {"job": lambda: [road_sample(0), replace(road_sample(1), split="val")]}
        )
    for text, message in [('{"format_version": 2}', "has format 2"), ("{", "damaged"), ("[]", "damaged")]:
        (folder / "manifest.json").write_text(text)
        with pytest.raises(InputError, match=message):
            Dataset(folder)


def test_the_validation_share_is_as_asked():
    assert np.mean([split_of(f"log {index}", 0.2) == "val" for index in range(2000)]) == pytest.approx(0.2, abs=0.03)
