"""Choosing where tensors are computed."""

import re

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
