import json

import pytest

from emplan_ros.core.errors import InputError
from emplan_ros.core.folder import claim_folder, keep_settings

UNMARKED = {
    "prepare": ("manifest.json", {"kind": "sim", "format_version": 1}),
    "train": ("settings.json", {"seed": 0, "datasets": []}),
    "drive": ("routes/settings.json", {"driver": "expert"}),
    "replay": ("summary.json", {"kind": "replay", "replayed_s": 3}),
    "evaluate": ("summary.json", {"drivers": {}}),
    "doctor": ("summary.json", {"launch_arguments": ""}),
    "bench": ("summary.json", {"milliseconds": {}}),
}


@pytest.mark.parametrize("owner", UNMARKED)
@pytest.mark.parametrize("marked", [True, False])
def test_only_the_command_that_began_a_folder_may_take_it(tmp_path, owner, marked):
    folder = tmp_path / "essai [é] 1"
    name, content = UNMARKED[owner]
    if marked:
        claim_folder(folder, owner)
        name = "half of the work"
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(json.dumps(content))
    for other in UNMARKED.keys() - {owner}:
        with pytest.raises(InputError, match=f"holds the output of `emplan {owner}`"):
            claim_folder(folder, other, writes=())
    claim_folder(folder, owner)


def test_a_users_files_are_refused_only_where_they_would_be_overwritten(tmp_path):
    (tmp_path / "video.mp4").touch()
    with pytest.raises(InputError, match=r"holds video\.mp4"):
        claim_folder(tmp_path, "replay", ["*.mp4"])
    with pytest.raises(InputError, match="is a file"):
        claim_folder(tmp_path / "video.mp4", "replay")
    claim_folder(tmp_path, "bench", ())


def test_a_command_that_wrote_nothing_leaves_the_folder_free(tmp_path):
    claim_folder(tmp_path, "replay")
    claim_folder(tmp_path, "bench")
    (tmp_path / "summary.json").touch()
    claim_folder(tmp_path, "bench")


def test_settings_bind_once_there_is_work_and_a_new_one_that_is_off_is_no_change(tmp_path):
    record = tmp_path / "settings.json"
    keep_settings(tmp_path, record, {"seed": 7}, begun=False)
    keep_settings(tmp_path, record, {"seed": 0, "size": (2, 3)}, begun=False)
    keep_settings(tmp_path, record, {"seed": 0, "size": (2, 3), "lidar": False}, begun=True)
    with pytest.raises(InputError, match=r"other settings \(seed, lidar\)"):
        keep_settings(tmp_path, record, {"seed": None, "size": (2, 3), "lidar": True}, begun=True)


@pytest.mark.parametrize("command", [["bench"], ["doctor", "no bag"]])
def test_bench_and_doctor_keep_another_summary(emplan, tmp_path, command, capsys):
    (tmp_path / "summary.json").write_text("mine")
    assert emplan(*command, "-o", tmp_path) == 2
    assert "holds summary.json" in capsys.readouterr().err
    assert (tmp_path / "summary.json").read_text() == "mine"
