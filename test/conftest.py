import os
from pathlib import Path

import pytest

from emplan_ros.cli import main

TEST_DATA = Path(os.environ.get("EMPLAN_TEST_DATA", Path(__file__).resolve().parents[2] / "shared"))


@pytest.fixture(scope="session")
def shared():
    """A function from a relative path to third-party test data, which the repository may not hold."""

    def find(relative):
        if not (TEST_DATA / relative).exists():
            pytest.skip(f"needs third-party data: set EMPLAN_TEST_DATA to a folder that holds {relative}")
        return TEST_DATA / relative

    return find


@pytest.fixture(scope="session")
def emplan():
    """Run the command line in this process and return its exit status."""

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return ended.value.code

    return run


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")
