import os

import joblib
import pytest
import torch

from emplan_ros.core.errors import InputError
from emplan_ros.training.machine import Hardware
from emplan_ros.training.recipe import Machine

JOB = {"SLURM_NNODES": 2, "SLURM_NTASKS": 16, "SLURM_NTASKS_PER_NODE": 8, "SLURM_CPUS_PER_TASK": 6}


@pytest.fixture
def find(monkeypatch):
    """The hardware as seen by a process that may use these cores, on a host with eight GPUs."""
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 8)

    def run(cores, variables):
        monkeypatch.setattr(joblib, "cpu_count", lambda: cores)
        monkeypatch.setattr(os, "environ", {name: str(value) for name, value in variables.items()})
        return Hardware.find(Machine(device="cuda", precision="bf16", compile=False))

    return run


@pytest.mark.parametrize(
    ("cores", "variables", "hosts", "started_by_others"),
    [
        (48, {}, 1, False),
        (48, {"SLURM_NTASKS": 1}, 1, False),
        (48, {"SLURM_NTASKS": 1, "SLURM_STEP_NUM_TASKS": 1}, 1, False),
        (48, JOB, 1, False),
        (6, JOB | {"SLURM_STEP_NUM_TASKS": 16}, 2, True),
        (48, JOB | {"TORCHELASTIC_RUN_ID": 0, "WORLD_SIZE": 16, "LOCAL_WORLD_SIZE": 8}, 2, True),
    ],
    ids=["alone", "sbatch", "srun of one", "sbatch without srun", "srun", "torchrun"],
)
def test_every_gpu_gets_a_process_and_its_share_of_the_cores(find, cores, variables, hosts, started_by_others):
    hardware = find(cores, variables)
    assert (hardware.hosts, hardware.processes, hardware.workers) == (hosts, 8, 5)
    assert hardware.cluster.creates_processes_externally == started_by_others


def test_srun_must_give_the_tasks_of_each_host(find):
    with pytest.raises(InputError, match="--ntasks-per-node"):
        find(6, {"SLURM_NTASKS": 8, "SLURM_STEP_NUM_TASKS": 8})
