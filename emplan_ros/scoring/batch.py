"""Scenes joined end to end on a device, and the few operations that such ragged lists need."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from emplan_ros.core.geometry import Array

NEVER = 1 << 40  # the step of something that does not happen


def upload(array: Array, device: torch.device) -> Tensor:
    """Without waiting for the work that the device has queued, which CUDA promises only from pinned memory.

    torch does not reuse that memory until the copy is done.
    """
    tensor = torch.from_numpy(array)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def join(parts: Iterable[Any], name: str, device: torch.device, axis: int = 0) -> Tensor:
    """One field of every scene's part."""
    return upload(np.concatenate([getattr(part, name) for part in parts], axis), device)


def owners(counts: Sequence[int], device: torch.device) -> Tensor:
    """The scene of each item, from the number of items in each scene."""
    return upload(np.repeat(np.arange(len(counts)), counts), device)


def spread(first: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
    """Every member of the ranges [first, first + counts): which range it is of, and its value."""
    ends = counts.cumsum(0)
    total = int(ends[-1]) if len(ends) else 0
    source = torch.repeat_interleave(counts, output_size=total)
    return source, torch.arange(total, device=first.device) + pick(first + counts - ends, source)


def pick(table: Tensor, index: Tensor) -> Tensor:
    """`table[..., index]`, several times faster on the CPU."""
    if table.ndim == 1:
        return table.index_select(0, index)
    return table.gather(-1, index.expand(*table.shape[:-1], -1))


def where(mask: Tensor) -> tuple[Tensor, ...]:
    """The indices of what is true. On CUDA this waits for the device."""
    return mask.nonzero().T.contiguous().unbind()


def least(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """The least value in each of `count` groups; NEVER for an empty one."""
    return values.new_full((count,), NEVER).scatter_reduce_(0, groups, values, "amin")


def first_step(mask: Tensor) -> Tensor:
    """The first true index along the first axis, or -1."""
    countdown = torch.arange(len(mask), 0, -1, dtype=torch.uint8, device=mask.device)
    left = (mask.view(torch.uint8) * countdown.view(-1, *[1] * (mask.ndim - 1))).amax(0).long()
    return torch.where(left > 0, len(mask) - left, -1)
