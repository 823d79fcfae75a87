from dataclasses import replace

import pytest
import torch

from emplan_ros.core.errors import InputError
from emplan_ros.dataset import write_dataset
from emplan_ros.runs import bench_scorer
from test.dataset.samples import manifest, road_sample


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_figures_name_their_scenes(tmp_path, monkeypatch, device):
    monkeypatch.setattr(bench_scorer, "CANDIDATES", 4)
    write_dataset(tmp_path, manifest(), {"log": lambda: map(road_sample, range(3))})
    for dataset, name in ((None, "generated"), (tmp_path, str(tmp_path))):
        figures = bench_scorer.bench_scorer(torch.device(device), dataset)
        assert figures.pop("scorer_scenes") == name
        assert [figure > 0 for figure in figures.values()] == [True, True]


def test_a_dataset_without_scenes_is_refused(tmp_path):
    write_dataset(tmp_path, manifest(), {"log": lambda: [replace(road_sample(0), scene=None)]})
    with pytest.raises(InputError, match="no scenes"):
        bench_scorer.bench_scorer(torch.device("cpu"), tmp_path)
