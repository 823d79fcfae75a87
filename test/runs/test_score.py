import csv
import shutil

import numpy as np
import pytest

from emplan_ros.logs.navsim.log import Log
from emplan_ros.logs.navsim.splits import find_split
from emplan_ros.logs.navsim.submission import Team, write_submission
from emplan_ros.runs.score import score_split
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
    assert list(rows[0]) == ["token", "valid", *COLUMNS]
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

    monkeypatch.setattr("emplan_ros.runs.score.Log", log)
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
    monkeypatch.setattr("emplan_ros.runs.score.Log", lambda path: read.append(path) or Log(path))
    assert_official(run("human"), expected, 0)
    assert read == [damaged]


def test_a_file_of_another_kind_is_named(run, tmp_path):
    (tmp_path / "t.npz").write_text("token,x,y")
    assert "t.npz is neither" in run(tmp_path / "t.npz")
    assert "humans: no such file" in run("humans")
