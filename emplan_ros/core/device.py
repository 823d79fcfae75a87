"""Choosing where tensors are computed, and capturing work there."""

import gc
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import torch

from emplan_ros.core.errors import InputError

WORKERS_A_GPU = 4  # processes that share one by default; each holds a CUDA context, and compiles for itself
DRIVER, JETSON = Path("/proc/driver/nvidia/version"), Path("/etc/nv_tegra_release")
_LEAST_DRIVERS = {"11": 450, "12": 525, "13": 580}  # by CUDA's major version


def choose_device(name: str | torch.device = "auto") -> torch.device:
    """`auto` is CUDA where there is one. A device that was asked for is never swapped for a slower one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
        if name == "cpu":
            _warn_of_an_idle_gpu()
    if not re.fullmatch(r"cpu|cuda(:\d+)?", str(name)):
        raise InputError(f"Unknown device {str(name)!r}. Use auto, cpu, cuda or cuda:N.")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"There is no device {device}: torch {torch.__version__} sees {torch.cuda.device_count()} GPUs. "
            f"{why_no_gpu() or 'Name one that is there'}, or use the device cpu."
        )
    return device


def describe_device(device: torch.device) -> str:
    """With the reason, where it is not the fastest that the machine has."""
    if device.type == "cuda":
        return f"{device} ({torch.cuda.get_device_name(device)})"
    if torch.cuda.is_available():
        return "cpu, though torch sees a GPU"
    return f"cpu. {why}" if (why := why_no_gpu()) else "cpu; there is no NVIDIA GPU with a driver"


def cpu_has(flag: str) -> bool:
    """Whether the processor has an x86 extension, by Linux's name for it."""
    try:
        return flag in Path("/proc/cpuinfo").read_text().partition("\n\n")[0].split()
    except OSError:
        return False


def why_no_gpu() -> str | None:
    """Why torch cannot use a GPU that the machine has, with the cure."""
    if torch.cuda.is_available() or not (DRIVER.exists() or JETSON.exists()):
        return None
    found = re.search(r"\b(\d{3})\.\d+", DRIVER.read_text()) if DRIVER.exists() else None
    build, install = torch.version.cuda, "install a build of torch for it from pytorch.org"
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides the GPU: unset it"
    if JETSON.exists():
        return f"This Jetson's GPU is idle, as torch {torch.__version__} is not for it: install NVIDIA's build"
    if build is None:
        return f"The GPU is idle, as torch {torch.__version__} has no CUDA: {install}"
    if found and int(found[1]) < (needed := _LEAST_DRIVERS.get(build.partition(".")[0], 0)):
        cause = f"torch's CUDA {build} needs NVIDIA driver {needed}, and this is {found[1]}"
        return f"The GPU is idle, as {cause}: update the driver, or {install}"
    return "The GPU is idle, as CUDA does not start: check `nvidia-smi`, and that a container was given the GPU"


@cache
def _warn_of_an_idle_gpu() -> None:
    if why := why_no_gpu():
        logging.getLogger(__name__).warning("Running on the CPU. %s.", why)


@contextmanager
def capturing(graph: torch.cuda.CUDAGraph) -> Iterator[None]:
    """Record the block's work on the current GPU. Other threads may decode frames or pin memory meanwhile."""
    collecting = gc.isenabled()
    gc.disable()  # Freeing an old graph would break the capture, and since 2.9 torch does not collect beforehand.
    try:
        # On an unused stream, cuBLAS's workspace comes from the graph's own memory, which Lightning cannot free.
        with torch.cuda.graph(graph, stream=torch.cuda.Stream(), capture_error_mode="thread_local"):
            yield
    finally:
        if collecting:
            gc.enable()
