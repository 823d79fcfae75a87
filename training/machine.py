"""What depends on the hardware, and on who started the processes."""

import ctypes
import logging
import os
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from typing import Any

import joblib
import torch
from lightning.fabric import Fabric
from lightning.fabric.plugins.environments.cluster_environment import ClusterEnvironment
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.fabric.plugins.environments.slurm import SLURMEnvironment
from lightning.fabric.plugins.environments.torchelastic import TorchElasticEnvironment
from lightning.fabric.strategies.ddp import DDPStrategy
from lightning.fabric.utilities import rank_zero_only
from torch.nn.attention import SDPBackend, sdpa_kernel

from emplan_ros.core.device import choose_device, cpu_has
from emplan_ros.core.errors import InputError
from emplan_ros.training.recipe import Machine

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@dataclass(frozen=True)
class Hardware:
    """A recipe's `machine` settings, with every default decided."""

    device: torch.device
    cluster: ClusterEnvironment
    hosts: int
    processes: int  # on each host
    bf16: bool
    compile: bool
    workers: int

    @classmethod
    def find(cls, settings: Machine) -> "Hardware":
        if getattr(rank_zero_only, "rank", 0):  # only the first process reports
            logging.getLogger("emplan_ros.training").setLevel(logging.WARNING)
        device = choose_device(settings.device)
        cuda = device.type == "cuda"
        available = torch.cuda.device_count() if cuda and device.index is None else 1
        cluster, hosts, processes, cores = _launch(settings.processes or available)
        if cuda and processes > available:
            raise InputError(
                f"{processes} processes need as many GPUs; machine.device={settings.device} has {available}."
            )
        bf16 = _has_bf16(device) if settings.precision == "auto" else settings.precision == "bf16"
        can_compile = cuda and find_spec("triton") is not None
        workers = min(8, cores - 1) if cuda else 0
        return cls(
            device,
            cluster,
            hosts,
            processes,
            bf16,
            can_compile if settings.compile is None else settings.compile,
            max(workers, 0) if settings.workers is None else settings.workers,
        )

    @cached_property
    def fabric(self) -> Fabric:
        """Asking for it starts the other processes, unless a launcher has."""
        logging.getLogger("lightning.fabric").setLevel(logging.WARNING)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")  # advice on settings that a recipe does not have
            fabric = Fabric(
                accelerator=self.device.type,
                devices=self.processes if self.device.index is None else [self.device.index],
                num_nodes=self.hosts,
                strategy=DDPStrategy(gradient_as_bucket_view=True) if self.hosts * self.processes > 1 else "auto",
                plugins=[self.cluster],
            )
            fabric.launch()
        return fabric

    @property
    def local_device(self) -> torch.device:
        """The one that Lightning gives this process."""
        shared = self.device.type == "cuda" and self.device.index is None
        return torch.device("cuda", self.cluster.local_rank()) if shared else self.device

    def __str__(self) -> str:
        name = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else "CPU"
        compiled = ", compiled" if self.compile else ""
        return f"{self.hosts * self.processes} x {name}, {'bf16' if self.bf16 else 'fp32'}{compiled}"

    @contextmanager
    def tuned(self) -> Iterator[None]:
        if self.device.type == "cpu" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
            # Or glibc hands each activation back to the kernel, and the next step faults its pages in again.
            libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
            libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
        torch.set_flush_denormal(True)
        torch.backends.cudnn.benchmark = True
        # On a CPU, the backward pass of flash attention in bf16 takes as long as all the rest of a step.
        attention = sdpa_kernel(SDPBackend.MATH) if self.device.type == "cpu" and self.bf16 else nullcontext()
        try:
            with attention:
                yield
        finally:
            torch.set_flush_denormal(False)


class Stopwatch:
    """Adds up the time of blocks, on CUDA with events, so that it never makes the host wait."""

    def __init__(self) -> None:
        self._spans: list[tuple[Any, Any]] = []

    @contextmanager
    def __call__(self, device: torch.device) -> Iterator[None]:
        start = self._now(device)
        yield
        self._spans.append((start, self._now(device)))

    def take_ms(self) -> float:
        """The time since the last call. The device must have finished the blocks."""
        spans, self._spans = self._spans, []
        return float(
            sum(1e3 * (end - start) if isinstance(end, float) else start.elapsed_time(end) for start, end in spans)
        )

    @staticmethod
    def _now(device: torch.device) -> Any:
        if device.type == "cpu":
            return time.perf_counter()
        return torch.cuda.current_stream(device).record_event(torch.cuda.Event(enable_timing=True))


def _launch(processes: int) -> tuple[ClusterEnvironment, int, int, int]:
    """Who starts the processes, on how many hosts, how many on each, and the cores of one. By default we do."""
    if TorchElasticEnvironment.detect():
        processes = int(os.environ["LOCAL_WORLD_SIZE"])
        hosts = int(os.environ["WORLD_SIZE"]) // processes
        return TorchElasticEnvironment(), hosts, processes, joblib.cpu_count() // processes
    # Lightning alone would also take an sbatch script for srun, and use one GPU or wait for tasks that never start.
    if int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1 and SLURMEnvironment.detect():
        if "SLURM_NTASKS_PER_NODE" not in os.environ:
            raise InputError(
                "srun must say how many tasks each host runs. Give it --ntasks-per-node, one for each GPU."
            )
        hosts, cores = (int(os.environ.get(name, 1)) for name in ("SLURM_NNODES", "SLURM_CPUS_PER_TASK"))
        # Lightning's own requeueing would resume from a checkpoint of its own.
        return SLURMEnvironment(auto_requeue=False), hosts, int(os.environ["SLURM_NTASKS"]) // hosts, cores
    return LightningEnvironment(), 1, processes, joblib.cpu_count() // processes


def _has_bf16(device: torch.device) -> bool:
    """In hardware. Emulated, it is several times slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return cpu_has("avx512_bf16")
