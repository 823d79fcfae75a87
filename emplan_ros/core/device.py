"""Choosing where tensors are computed, and capturing work there."""

import gc
import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from emplan_ros.core.errors import InputError

WORKERS_A_GPU = 4  # processes that share one by default; each holds a CUDA context, and compiles for itself


def choose_device(name: str | torch.device = "auto") -> torch.device:
    """`auto` is CUDA where there is one. A device that was asked for is never swapped for a slower one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|cuda(:\d+)?", str(name)):
        raise InputError(f"Unknown device {str(name)!r}. Use auto, cpu, cuda or cuda:N.")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"There is no device {device}: torch {torch.__version__} sees {torch.cuda.device_count()} GPUs. "
            "Check the driver and torch's CUDA build, or use the device cpu."
        )
    return device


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
