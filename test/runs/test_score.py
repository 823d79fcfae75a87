import csv
import shutil
import subprocess
import sys

import numpy as np
import pytest

from emplan_ros.logs.navsim.log import Log
from emplan_ros.logs.navsim.splits import find_split
from emplan_ros.logs.navsim.submission import Team, write_submission
from emplan_ros.runs.score import score_split
from emplan_ros.scoring.tracker import to_plans
from test.navsim.download import copy_of, download, edit_log, goldens, logs, write_filter

COLUMNS = {
    "no_at_fault_collisions": "nc",
    "drivable_area_compliance": "dac",
    "ego_progress": "ep",
    "time_to_collision_within_bound": "ttc",
    "comfort": "comfort",
    "driving_direction_compliance": "ddc",
    "score": "pdms",
}


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.delenv("NUPLAN_MAPS_ROOT", raising=False)
    return copy_of(download(), tmp_path / "root", 2)


@pytest.fixture
def expected(root):
    return {golden["token"]: golden for golden in goldens() if golden["log_name"] in [log.stem for log in logs(root)]}


@pytest.fixture
def run(emplan, root, expected, tmp_path, capsys):
    """The CSV's rows, or else the message of failure."""

    def run(source, *options, listed=True):
        output = tmp_path / "résultats.csv"
        scenes = ["--filter", write_filter(tmp_path / "filter.yaml", tokens=list(expected))] if listed else []
        status = emplan("score", source, "--navsim", root, "--split", "mini", "-o", output, *scenes, *options)
        printed = capsys.readouterr()
        if status:
            assert (status, output.exists(), printed.out) == (2, False, "")
            assert len(printed.err.splitlines()) <= 2
            return printed.err
        assert "NAVSIM v1 PDMS" in printed.out
        return list(csv.DictReader(output.read_text().splitlines()))

    return lambda source, *options, **settings: run(source, "--workers", 1, *options, **settings)


def assert_official(rows, expected, candidate):
    *rows, average = rows
    assert {row["token"] for row in rows} == set(expected)
    assert average["token"] == "average"
    for column, name in COLUMNS.items():
        official = {token: [] for token in expected}
        for row in rows:
            official[row["token"]].append(expected[row["token"]][name][int(row.get("candidate", candidate))])
            assert float(row[column]) == pytest.approx(official[row["token"]][-1], abs=1e-3)
        assert float(average[column]) == pytest.approx(np.mean([np.mean(each) for each in official.values()]), abs=1e-3)


@pytest.mark.parametrize(("name", "candidate"), [("human", 0), ("pdm-closed", 1), ("constant-velocity", 3)])
def test_baselines(run, expected, name, candidate):
    rows = run(name)
    assert list(rows[0]) == ["", "token", "valid", *COLUMNS]
    assert [row[""] for row in rows] == [str(number) for number in range(7)]
    assert_official(rows, expected, candidate)


@pytest.mark.parametrize("options", [("--workers", 2), pytest.param(("--device", "cuda"), marks=pytest.mark.cuda)])
def test_any_number_of_candidates_a_token(run, expected, tmp_path, options):
    counts = dict(zip(expected, [130, 1, 7, 130, 2, 60], strict=True))
    np.savez(tmp_path / "t.npz", **{token: expected[token]["candidates"][:count] for token, count in counts.items()})
    rows = run(tmp_path / "t.npz", *options, listed=False)
    assert len(rows) == sum(counts.values()) + 1
    assert_official(rows, expected, None)


def test_a_submission(run, expected, tmp_path):
    chosen = {token: golden["candidates"][9] for token, golden in expected.items()}
    write_submission(tmp_path / "submission.pkl", chosen, Team(*"abcde"))
    assert_official(run(tmp_path / "submission.pkl"), expected, 9)


def test_every_unusable_trajectory_is_named_and_counted(run, expected, tmp_path):
    absent, also_absent, nan, short, far, text = expected
    unusable = {nan: np.full((8, 3), np.nan), short: np.zeros((7, 3)), far: np.full((8, 3), 4e6), text: np.array("x")}
    np.savez(tmp_path / "t.npz", **unusable)
    message = run(tmp_path / "t.npz")
    assert f"no trajectory for 2 tokens ({', '.join(sorted([absent, also_absent]))})" in message
    assert f"NaN or infinity for 1 token ({nan})" in message
    assert f"[7, 3] for 1 token ({short})" in message
    assert far in message and text in message


def test_headings_in_degrees_get_no_score(run, expected, tmp_path):
    np.savez(tmp_path / "t.npz", **dict.fromkeys(expected, np.linspace([1, 0, 5], [20, 8, 45], 8)))
    assert "look like degrees for 6 tokens" in run(tmp_path / "t.npz")


def test_an_npz_with_a_damaged_index_is_named(run, expected, tmp_path):
    np.savez(tmp_path / "t.npz", **dict.fromkeys(expected, np.zeros((8, 3))))
    (tmp_path / "t.npz").write_bytes((tmp_path / "t.npz").read_bytes().replace(b"PK\1\2", bytes(4)))
    assert "t.npz is neither a whole .npz" in run(tmp_path / "t.npz")


def test_a_token_in_no_log_fails(run, expected, tmp_path):
    np.savez(tmp_path / "t.npz", **dict.fromkeys([*expected, "feedfeedfeedfeed"], np.zeros((8, 3))))
    assert "1 token (feedfeedfeedfeed)" in run(tmp_path / "t.npz", listed=False)


@pytest.mark.parametrize(
    ("damage", "named"),
    [
        (lambda root: logs(root)[1].unlink(), "no whole scene for 3 tokens"),
        (lambda root: logs(root)[1].write_bytes(logs(root)[1].read_bytes()[:5000]), "not a whole pickle"),
        (lambda root: edit_log(logs(root)[1], lambda frame: frame.pop("anns")), "no 'anns'"),
        (lambda root: edit_log(logs(root)[1], lambda frame: frame["roadblock_ids"].append("7")), "roadblock 7"),
        (lambda root: edit_log(logs(root)[1], lambda f: f.update(ego_dynamic_state=[np.nan] * 4)), "not finite"),
        (lambda root: [path.unlink() for path in root.rglob("map.gpkg")], "2 logs"),
        (lambda root: shutil.rmtree(root / "navsim_logs"), "no logs"),
    ],
)
def test_a_damaged_download_gives_no_score(run, root, damage, named):
    damage(root)
    assert named in run("human")


@pytest.mark.parametrize(("again", "candidate", "reads"), [("human", 0, 1), ("constant-velocity", 3, 2)])
def test_an_interrupted_run_is_resumed_by_the_same_command_only(
    run, root, expected, tmp_path, monkeypatch, again, candidate, reads
):
    read = []

    def log(path):
        read.append(path)
        if len(read) == 2:
            raise KeyboardInterrupt
        return Log(path)

    monkeypatch.setattr("emplan_ros.logs.navsim.splits.Log", log)
    split = find_split(root, "mini", write_filter(tmp_path / "filter.yaml", tokens=list(expected)))
    with pytest.raises(KeyboardInterrupt):
        score_split("human", split, tmp_path / "résultats.csv", workers=1)
    assert_official(run(again), expected, candidate)
    assert len(read) == 2 + reads
    assert not list(tmp_path.glob(".*"))


def test_after_a_damaged_log_is_mended_only_that_one_is_scored(run, root, expected, monkeypatch):
    damaged, whole, read = logs(root)[1], logs(root)[1].read_bytes(), []
    damaged.write_bytes(whole[:5000])
    assert "not a whole pickle" in run("human")
    damaged.write_bytes(whole)
    monkeypatch.setattr("emplan_ros.logs.navsim.splits.Log", lambda path: read.append(path) or Log(path))
    assert_official(run("human"), expected, 0)
    assert read == [damaged]


def test_a_file_of_another_kind_is_named(run, tmp_path):
    (tmp_path / "t.npz").write_text("token,x,y")
    assert "t.npz is neither" in run(tmp_path / "t.npz")
    assert "humans: no such file" in run("humans")


@pytest.mark.parametrize("route", [["None"], [None], []])
def test_a_scene_without_a_route_is_named_and_left_out(emplan, root, expected, tmp_path, capsys, route):
    lost = next(iter(expected))
    edit_log(logs(root)[0], lambda frame: frame["token"] == lost and frame.update(roadblock_ids=route))
    edit_log(logs(root)[1], lambda frame: frame["token"] == lost and frame.update(roadblock_ids=route))
    np.savez(tmp_path / "t.npz", **{token: golden["candidates"][9] for token, golden in expected.items()})
    assert emplan("score", tmp_path / "t.npz", "--navsim", root, "--split", "mini", "-o", tmp_path / "r.csv") == 0
    assert f"for want of a route: 1 token ({lost})" in capsys.readouterr().out
    del expected[lost]
    assert_official(list(csv.DictReader((tmp_path / "r.csv").read_text().splitlines())), expected, 9)


def test_only_an_unchanged_result_is_replaced(emplan, root, tmp_path, capsys):
    output = tmp_path / "mine.csv"
    command = ("score", "human", "--navsim", root, "--split", "mini", "--workers", 1, "-o", output)
    assert emplan(*command) == emplan(*command) == 0
    for path, text in ((output, output.read_text() + "my note\n"), (tmp_path / "mine.csv.json", '{"mine": 1}')):
        path.write_text(text)
        assert emplan(*command) == 2 and f"{path} exists" in capsys.readouterr().err
        assert path.read_text() == text
        path.unlink()


def test_a_token_may_have_forty_poses(run, expected, tmp_path):
    chosen = {token: golden["candidates"][9] for token, golden in expected.items()}
    chosen |= {token: to_plans(chosen[token])[1:].numpy() for token in list(chosen)[::2]}
    np.savez(tmp_path / "t.npz", **chosen)
    assert_official(run(tmp_path / "t.npz"), expected, 9)


def test_a_vocabulary_is_labelled_in_every_scene(emplan, root, expected, tmp_path):
    token, golden = next(iter(expected.items()))
    np.save(tmp_path / "vocabulary.npy", to_plans(golden["candidates"])[:, 1:].float().numpy())
    scenes = ("--navsim", root, "--split", "mini", "--filter", write_filter(tmp_path / "f.yaml", tokens=list(expected)))
    assert emplan("score", tmp_path / "vocabulary.npy", *scenes, "--workers", 1, "-o", tmp_path / "labels.npz") == 0
    labels = np.load(tmp_path / "labels.npz")
    assert set(labels) == set(expected)
    for name in COLUMNS.values():
        np.testing.assert_allclose(labels[token][name], golden[name], atol=1e-3)


@pytest.mark.parametrize(
    ("poses", "cause"), [(np.zeros((5, 41, 3)), "shape [5, 41, 3]"), (np.array("x"), "of numbers")]
)
def test_a_bad_vocabulary_is_named(run, tmp_path, poses, cause):
    np.save(tmp_path / "vocabulary.npy", poses)
    assert cause in run(tmp_path / "vocabulary.npy")


def test_scoring_on_the_cpu_does_not_wait_for_torch():
    program = "import sys, emplan_ros.runs.score, emplan_ros.scoring.packing; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
