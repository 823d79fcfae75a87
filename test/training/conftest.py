import pytest

from emplan_ros.dataset import write_dataset
from test.dataset.samples import manifest, road_sample


@pytest.fixture(scope="session")
def roads(tmp_path_factory):
    """20 training and 48 validation samples, on half of which a parked car blocks the road."""
    folder = tmp_path_factory.mktemp("données") / "two roads"
    samples = [road_sample(seed, "train" if seed < 20 else "val") for seed in range(68)]
    write_dataset(folder, manifest(), {"all": lambda: samples})
    return folder
