import subprocess
import sys

import pytest


def run(prelude, *arguments):
    program = f"import sys; {prelude}; from emplan_ros.cli import main; main()"
    return subprocess.run([sys.executable, "-c", program, *map(str, arguments)], capture_output=True, text=True)


def test_help_imports_nothing_heavy():
    result = run("sys.modules.update(torch=None, numpy=None, cv2=None)", "--help")
    assert result.returncode == 0
    assert all(verb in result.stdout for verb in ("bench", "drive", "prepare", "replay", "score", "train"))


@pytest.mark.parametrize(
    ("module", "extra", "arguments"),
    [("omegaconf", "train", ["train", "data", "--recipe", "sim"]), ("sumolib", "sim", ["drive", "--expert"])],
)
def test_a_missing_extra_names_the_command_that_installs_it(tmp_path, module, extra, arguments):
    result = run(f"sys.modules[{module!r}] = None", *arguments, "-o", tmp_path)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert f"pip install '.[{extra}]'" in result.stderr
