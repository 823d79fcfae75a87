"""A full disk, Ctrl-C, and a tilde that no shell expanded."""

import resource
from contextlib import contextmanager
from unittest import mock

import pytest

from test.logs.bags.drives import drive, write_bag


@contextmanager
def files_of_at_most(size_bytes):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, limits[1]))
    try:
        with mock.patch("sys.dont_write_bytecode", True):  # Python would keep a cut-off .pyc, and fail on it later
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    return write_bag(tmp_path_factory.mktemp("mes données") / "bag é", drive(2))


@pytest.mark.parametrize(
    ("command", "size_bytes", "victim"),
    [
        (["prepare", "bag", "--workers", 1], 10_000, "00000.arrow"),
        (["doctor"], 1000, "strip.png"),
        (["replay", "--weights", "sim", "--no-video"], 40_000, "plans.mcap"),
    ],
)
def test_a_full_disk_is_named_leaves_no_result_and_the_repeat_succeeds(
    emplan, bag, tmp_path, capsys, command, size_bytes, victim
):
    output = tmp_path / "a: sortie #1"
    with files_of_at_most(size_bytes):
        assert emplan(*command, bag, "-o", output) == 2
    assert capsys.readouterr().err.endswith(
        f"{victim}: File too large. Make room on that disk, and repeat the command.\n"
    )
    assert not [path for name in (victim, "summary.json", ".partial-*") for path in output.rglob(name)]
    assert emplan(*command, bag, "-o", output) == 0
    assert list(output.rglob(victim))


def test_a_replay_that_plans_nothing_keeps_the_one_before(emplan, bag, tmp_path):
    command = ["replay", bag, "--weights", "sim", "--no-video", "-o", tmp_path]
    assert emplan(*command) == 0
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert emplan(*command, "--start", 99) == 2
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_ctrl_c_ends_with_a_message(emplan, bag, tmp_path, monkeypatch, capsys):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("emplan_ros.dataset.writer.to_row", interrupt)
    assert emplan("prepare", "bag", bag, "--workers", 1, "-o", tmp_path) == 130
    assert "interrupted" in capsys.readouterr().err
    assert not list((tmp_path / "shards").iterdir())


def test_a_tilde_is_the_home_folder(emplan, bag, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(bag.parent))
    monkeypatch.chdir(tmp_path)
    assert emplan("doctor", "~/bag é", "--output=~/examen") == 0
    assert (bag.parent / "examen/summary.json").exists()
