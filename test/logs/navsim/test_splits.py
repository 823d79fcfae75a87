import gzip
import re
import shutil

import pytest

from emplan_ros.core.errors import InputError
from emplan_ros.logs.navsim.log import Log
from emplan_ros.logs.navsim.splits import find_split
from test.navsim.download import copy_of, download, edit_log, logs, write_filter


@pytest.fixture(autouse=True)
def no_environment(monkeypatch):
    for name in ("OPENSCENE_DATA_ROOT", "NUPLAN_MAPS_ROOT", "NAVSIM_DEVKIT_ROOT"):
        monkeypatch.delenv(name, raising=False)


def frames(split):
    return [list(split.filter.frames(Log(log))) for log in split.logs]


@pytest.mark.parametrize(
    ("log_folder", "sensor_folder"),
    [
        ("navsim_logs/mini", "sensor_blobs/mini"),
        ("mini_navsim_logs/mini", "mini_sensor_blobs/mini"),
        ("mini_navsim_logs", "mini_sensor_blobs"),
        ("navsim_logs/mini/mini", "sensor_blobs/mini/mini"),
        ("openscene-v1.1/meta_datas/mini", "openscene-v1.1/sensor_blobs/mini"),
    ],
)
def test_the_folders_that_download_scripts_leave(tmp_path, log_folder, sensor_folder):
    for folder in (log_folder, sensor_folder):
        (tmp_path / folder).mkdir(parents=True)
    log = shutil.copy(logs(download())[0], tmp_path / log_folder)
    (tmp_path / log_folder / "._left_by_macos.pkl").touch()
    split = find_split(tmp_path, "mini")
    assert ([str(path) for path in split.logs], split.sensors) == ([str(log)], tmp_path / sensor_folder)


def test_the_devkits_environment_variables(tmp_path, monkeypatch):
    filters = tmp_path / "navsim/planning/script/config/common/train_test_split/scene_filter"
    filters.mkdir(parents=True)
    first = logs(download())[0]
    (filters / "navmini.yaml").write_text(f"_target_: x\nframe_interval: 4\nmax_scenes:\nlog_names:\n- {first.stem}\n")
    monkeypatch.setenv("OPENSCENE_DATA_ROOT", str(download()))
    with pytest.raises(InputError, match="NAVSIM_DEVKIT_ROOT"):
        find_split(None, "navmini")
    monkeypatch.setenv("NAVSIM_DEVKIT_ROOT", str(tmp_path))
    monkeypatch.setenv("NUPLAN_MAPS_ROOT", str(tmp_path / "elsewhere"))
    split = find_split(None, "navmini")
    assert (split.logs, split.maps, frames(split)) == ((first,), tmp_path / "elsewhere", [[3, 7, 11]])


def test_windows(tmp_path):
    root = copy_of(download(), tmp_path, 2)

    def chosen(**settings):
        return frames(find_split(root, "mini", write_filter(tmp_path / "filter.yaml", **settings)))

    assert chosen() == [[3], [3]]
    assert chosen(frame_interval=1, max_scenes=11) == [list(range(3, 12)), [3, 4]]
    assert chosen(num_future_frames=0)[0] == [3, 7, 11, 15, 19]
    assert chosen(tokens=[Log(logs(root)[1]).tokens[6]]) == [[], [6]]
    edit_log(logs(root)[0], lambda frame: frame.update(roadblock_ids=[]))
    assert (chosen(), chosen(has_route=False)) == ([[], [3]], [[3], [3]])


def test_a_token_that_looks_like_a_number_stays_a_token(tmp_path):
    (tmp_path / "filter.yaml").write_text("tokens: [0012345670123456, 12345678901e3456]")
    assert find_split(download(), "mini", tmp_path / "filter.yaml").filter.tokens == {
        "0012345670123456",
        "12345678901e3456",
    }


@pytest.mark.parametrize("text", [b"", b"token: [a]", b"tokens: {", b"frame_interval: 0", b"tokens: []", b"\xff\x00"])
def test_a_bad_filter_is_named(tmp_path, text):
    (tmp_path / "bad.yaml").write_bytes(text)
    with pytest.raises(InputError, match=r"bad\.yaml"):
        find_split(download(), "mini", tmp_path / "bad.yaml")


def test_navtest_means_all_of_it(shared, tmp_path):
    official = shared("data/navsim_real/navtest.yaml.gz")
    names = re.findall(r"2021\.[\w.-]+", gzip.decompress(official.read_bytes()).decode())
    (tmp_path / "navsim_logs/test").mkdir(parents=True)
    for name in names:
        (tmp_path / f"navsim_logs/test/{name}.pkl").touch()
    split = find_split(tmp_path, "navtest", official)
    assert (len(split.logs), len(split.filter.tokens)) == (136, 12_146)
    split.logs[5].unlink()
    with pytest.raises(InputError, match=rf"lacks 1 log \({split.logs[5].stem}\)"):
        find_split(tmp_path, "navtest", official)


@pytest.mark.parametrize(
    ("text", "cause"), [("token: [a]", "Did you mean tokens"), ("tokens: [a]\ntokens: [b]", "duplicate key tokens")]
)
def test_a_slip_in_a_filter_never_changes_the_scenes(tmp_path, text, cause):
    (tmp_path / "filter.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        find_split(tmp_path, "mini", tmp_path / "filter.yaml")
