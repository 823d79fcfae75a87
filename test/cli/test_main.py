import shlex
import subprocess
import sys
from importlib.metadata import version

import pytest

from emplan_ros.core.requirements import EXTRAS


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
    cause, command = result.stderr.splitlines()
    assert result.returncode == 2 and module in cause and f"`{extra}` extra" in cause
    # It needs no checkout, is for this Python, and cannot replace NumPy or torch.
    wanted = {sys.executable, *EXTRAS[extra], f"numpy=={version('numpy')}", f"torch=={version('torch')}"}
    assert set(shlex.split(command)) - {"uv", "--python", "-m"} == {"pip", "install", *wanted}
