"""Arrays to a device."""

import torch
from torch import Tensor

from emplan_ros.core.geometry import Array


def upload(array: Array, device: torch.device) -> Tensor:
    """Without waiting for the work that the device has queued, which CUDA promises only from pinned memory.

    torch does not reuse that memory until the copy is done.
    """
    tensor = torch.from_numpy(array)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)
