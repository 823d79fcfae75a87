"""The CUDA path, as far as a CPU can follow it. Other tests here run it where there is a GPU."""

import sys

import numpy as np
import pytest
import torch

from emplan_ros.core.vehicle import Vehicle
from emplan_ros.policy.anchors import arcs
from emplan_ros.scoring import cuda, score, scorer
from emplan_ros.scoring.packing import pack
from emplan_ros.scoring.rules import Verdicts, judge_cars
from emplan_ros.scoring.tracker import to_plans
from test.scoring.test_scorer import SCENES, TRAJECTORIES, assert_same


def test_threads_that_share_one_working_memory_give_the_cpus_scores(monkeypatch):
    """The rules run uncompiled, on the tensors that the kernel would get."""

    def launch(batch, plans, out, work):
        batch, out = (cuda._mapped(each, torch.Tensor, torch.Tensor.numpy) for each in (batch, out))
        for thread in range(work.shape[2]):
            judge_cars(batch, plans.numpy(), out, work.numpy()[..., thread], thread, plans.shape[:2].numel(), 5)

    monkeypatch.setattr(cuda, "launch", launch)
    monkeypatch.setattr(cuda, "_MAX_THREADS", 5)
    trajectories = TRAJECTORIES[:, ::12]
    out = scorer._blank(trajectories)
    cuda.judge_all(pack(SCENES, Vehicle(), v2=False), to_plans(trajectories), out)
    assert_same(scorer._scores(SCENES, Verdicts(*out)), score(SCENES, trajectories))


def test_a_gpu_without_the_compiler_is_not_passed_over_in_silence(monkeypatch):
    monkeypatch.setitem(sys.modules, "numba_cuda", None)
    with pytest.warns(UserWarning, match="runs on the CPU.*pip install 'numba-cuda"):
        assert not cuda.available.__wrapped__()


@pytest.mark.cuda
@pytest.mark.parametrize("count", [3, 256, 12_000])
def test_the_kernel_gives_the_cpus_scores(count):
    pytest.importorskip("numba_cuda")
    trajectories = arcs(count).expand(3, -1, -1, -1)
    ours, theirs = score(SCENES, trajectories.cuda()), score(SCENES, trajectories)
    np.testing.assert_allclose(ours.states.cpu(), theirs.states, atol=1e-4)
    assert ((ours.pdms.cpu() - theirs.pdms).abs() > 1e-4).float().mean() < 1e-3
