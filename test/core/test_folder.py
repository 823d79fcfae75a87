import subprocess
import sys
from subprocess import PIPE

import pytest

from emplan_ros.core.errors import InputError
from emplan_ros.core.folder import claim_folder, keep_settings


def test_only_the_command_that_began_a_folder_may_take_it(tmp_path):
    claim_folder(folder := tmp_path / "essai [é] 1", "drive")
    (folder / "half of the work").touch()
    with pytest.raises(InputError, match="holds the output of `emplan drive`"):
        claim_folder(folder, "bench", writes=())
    claim_folder(folder, "drive")


def test_a_folder_is_one_commands_at_a_time_and_free_once_that_is_killed(emplan, tmp_path, capsys):
    program = (
        "import sys, pathlib; from emplan_ros.core.folder import *\n"
        "with holding_folders(): claim_folder(pathlib.Path(sys.argv[1]), 'drive'); print(flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", program, tmp_path], stdin=PIPE, stdout=PIPE) as first:
        first.stdout.readline()
        for command in (["bench"], ["doctor", "no bag"]):
            assert emplan(*command, "-o", tmp_path) == 2 and "in use by another" in capsys.readouterr().err
        assert [path.name for path in tmp_path.iterdir()] == [".emplan-drive"]
        first.kill()
    claim_folder(tmp_path, "drive")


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
