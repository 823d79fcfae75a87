import pickle
import pickletools

import numpy as np
import pytest

from emplan_ros.core.errors import InputError
from emplan_ros.logs.navsim.submission import Team, read_submission, write_submission
from test.navsim import devkit

TEAM = Team("Équipe", "A and B", "team@example.org", "Lab", "France")
POSES = dict(zip("abc", np.random.default_rng(0).normal(size=(3, 8, 3)).astype(np.float32), strict=True))


@pytest.fixture(autouse=True)
def classes(monkeypatch):
    devkit.install(monkeypatch)


def test_plain_pickle_restores_the_devkits_classes(tmp_path):
    write_submission(tmp_path / "submission.pkl", POSES, TEAM)
    data = (tmp_path / "submission.pkl").read_bytes()
    submission = pickle.loads(data)
    [predictions] = submission.pop("predictions")
    assert submission == {
        "team_name": "Équipe",
        "authors": "A and B",
        "email": "team@example.org",
        "institution": "Lab",
        "country / region": "France",
    }
    for token, poses in POSES.items():
        assert isinstance(predictions[token], devkit.Trajectory)
        assert predictions[token].trajectory_sampling == devkit.TrajectorySampling(8, 4.0, 0.5)
        np.testing.assert_array_equal(predictions[token].poses, poses)
        assert (predictions[token].poses.dtype, predictions[token].poses.shape) == (poses.dtype, poses.shape)
    named = {argument for _, argument, _ in pickletools.genops(data) if "numpy" in str(argument)}
    assert named == {"numpy array"}, "NumPy 1.23 lacks the private modules of NumPy 2"
    np.testing.assert_equal(read_submission(tmp_path / "submission.pkl"), POSES)


def test_seeds_become_candidates_and_other_timing_is_refused(tmp_path):
    seed = {token: devkit.Trajectory(poses, devkit.TrajectorySampling()) for token, poses in POSES.items()}
    (tmp_path / "s.pkl").write_bytes(pickle.dumps({"predictions": [seed, seed]}))
    np.testing.assert_equal(read_submission(tmp_path / "s.pkl")["b"], [POSES["b"]] * 2)
    seed["b"].trajectory_sampling.interval_length = 0.25
    (tmp_path / "s.pkl").write_bytes(pickle.dumps({"predictions": [seed]}))
    with pytest.raises(InputError, match=r"of b are 0\.25 s apart"):
        read_submission(tmp_path / "s.pkl")


def test_nothing_incomplete_is_written(tmp_path):
    with pytest.raises(InputError, match="Missing: authors, country"):
        Team("x", " ", "team@example.org", "Lab", "")
    with pytest.raises(InputError, match="trajectory of d"):
        write_submission(tmp_path / "s.pkl", {**POSES, "d": np.full((8, 3), np.nan)}, TEAM)
    assert not list(tmp_path.iterdir())
