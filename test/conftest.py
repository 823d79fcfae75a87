import os
from functools import partial
from pathlib import Path

import pytest
from filelock import FileLock

from emplan_ros.cli import main

TEST_DATA = Path(os.environ.get("EMPLAN_TEST_DATA", Path(__file__).resolve().parents[2] / "shared"))
# With several GPUs, training would start a copy of pytest for each.
os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]


@pytest.fixture(scope="session", autouse=True)
def _own_model_cache(pytestconfig):
    """Workers and runs share it, as an export takes seconds."""
    os.environ["EMPLAN_CACHE"] = str(pytestconfig.rootpath / ".pytest_cache/models")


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


@pytest.fixture(scope="session")
def untrained_weights(tmp_path_factory):
    """A checkpoint file of the `small` preset on the standard rig, with seeded random weights."""
    import torch

    from emplan_ros.core.plan import HEADS
    from emplan_ros.core.rig import standard_rig
    from emplan_ros.policy.checkpoint import Checkpoint
    from emplan_ros.policy.config import PRESETS
    from emplan_ros.policy.model import Policy

    torch.manual_seed(0)
    policy = Policy(PRESETS["small"])
    with torch.no_grad():  # batch norm gets statistics, without which the picture would hardly reach the output
        for _ in range(20):
            policy.backbone(torch.randint(0, 256, (1, 96, 384, 3), dtype=torch.uint8))
    path = tmp_path_factory.mktemp("weights") / "untrained.safetensors"
    Checkpoint(policy, standard_rig(), HEADS).save(path)
    return path


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """`once(name, make)` gives the path that `make(new_folder)` returns. Only one of pytest's workers calls it."""
    root = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        root = root.parent

    def made(name, make):
        with FileLock(root / f"{name}.lock"):
            if not (record := root / f"{name}.path").exists():
                record.write_text(str(make(tmp_path_factory.mktemp(name))))
            return Path(record.read_text())

    return made


@pytest.fixture(scope="session")
def tiny_behavior_recipe(once):
    from test.behavior.tiny import tiny_recipe

    return once("base models", tiny_recipe)


@pytest.fixture(scope="session")
def sim_lessons(emplan, once):
    """Folders by split, each with a few decisions recorded in the simulator, point clouds included."""

    def record(split, parent):
        options = "--behavior", "--lidar", "--samples", 24, "--split", split
        assert emplan("prepare", "sim", *options, "-o", parent / split) == 0
        return parent / split

    return {split: once(f"lessons {split}", partial(record, split)) for split in ("train", "val")}


@pytest.fixture(scope="session")
def tiny_behavior(emplan, tiny_behavior_recipe, sim_lessons, once):
    """The weights of a behaviour model for the simulator's cameras, trained for two steps."""

    def train(parent):
        assert emplan("train", *sim_lessons.values(), "--recipe", tiny_behavior_recipe, "-o", parent / "run") == 0
        return parent / "run/weights.safetensors"

    return once("behavior", train)


@pytest.fixture(scope="session")
def dinov2():
    """The pretrained part of the `road` weights. It downloads on the first run."""
    from emplan_ros.core.errors import InputError
    from emplan_ros.policy.segmenter import download

    try:
        return download()
    except InputError:
        pytest.skip("needs Hugging Face, or its cache")
