"""The rules, compiled for CUDA: one launch, with a thread for each trajectory, and no wait for the device."""

import importlib.util
import warnings
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from emplan_ros.scoring.arrays import upload
from emplan_ros.scoring.batch import SceneBatch
from emplan_ros.scoring.compiled import FUNCTIONS
from emplan_ros.scoring.compiler import register
from emplan_ros.scoring.rules import Verdicts, judge_cars, work_shape

_BLOCK = 32  # threads. A training batch has few, and small blocks spread them over the whole device
_MAX_THREADS = 1 << 15  # each needs 7 kB to work in


@cache
def available() -> bool:
    """Warns once where it is not."""
    if importlib.util.find_spec("numba_cuda"):
        return True
    major = (torch.version.cuda or "12").partition(".")[0]
    warnings.warn(f"The scorer runs on the CPU. For the GPU: pip install 'numba-cuda[cu{major}]'", stacklevel=1)
    return False


def judge_all(batch: SceneBatch, plans: Tensor, out: Verdicts) -> None:
    """Queue the judging of [scenes, cars, 41, 3] plans. `out` holds tensors."""
    threads = min(-(-plans.shape[:2].numel() // _BLOCK) * _BLOCK, _MAX_THREADS)
    work = plans.new_empty(*work_shape(batch), threads)  # threads last, so that neighbours read neighbouring numbers
    launch(_mapped(batch, np.ndarray, lambda array: upload(array, plans.device)), plans, out, work)


def launch(batch: SceneBatch, plans: Tensor, out: Verdicts, work: Tensor) -> None:
    """On torch's own stream, so that torch cannot reuse these tensors before the kernel has run."""
    from numba import cuda

    with torch.cuda.device(plans.device):  # Numba takes the context that is current
        stream = cuda.external_stream(torch.cuda.current_stream().cuda_stream)
        arguments = (
            _mapped(each, Tensor, partial(cuda.as_cuda_array, sync=False)) for each in (batch, plans, out, work)
        )
        kernel()[work.shape[2] // _BLOCK, _BLOCK, stream](*arguments)


@cache
def kernel() -> Any:
    from numba import cuda
    from numba.cuda.extending import overload

    for function in FUNCTIONS:
        register(function, overload, target="cuda")

    def judge_share(batch: SceneBatch, plans: Any, out: Verdicts, work: Any) -> None:
        thread = cuda.grid(1)
        judge_cars(batch, plans, out, work[:, :, thread], thread, plans.shape[0] * plans.shape[1], work.shape[2])

    warnings.filterwarnings("ignore", ".*Grid size .* will likely result in GPU under-utilization")
    return cuda.jit(judge_share)


def _mapped(value: Any, kind: type, change: Any) -> Any:
    """Nested named tuples, with each value of one kind changed."""
    if isinstance(value, tuple):
        return type(value)(*(_mapped(each, kind, change) for each in value))
    return change(value) if isinstance(value, kind) else value
