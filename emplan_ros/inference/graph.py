"""A model as one CUDA graph, compiled where Triton allows it."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec

import torch
from torch import Tensor, nn

from emplan_ros.core.device import capturing
from emplan_ros.core.geometry import Array

_log = logging.getLogger(__name__)


class CapturedModel:
    """`examples` are batches of one on the model's GPU. A call gives their rows, and gets the output on the host."""

    def __init__(self, model: nn.Module, examples: Sequence[Tensor]) -> None:
        self._model, self._inputs, self._device = model, examples, examples[0].device
        self._host_inputs = [torch.empty_like(example[0], device="cpu").pin_memory() for example in examples]
        self._graph = torch.cuda.CUDAGraph()
        with tuning(self._device):
            self._run = self._compiled()
            for _ in range(3):  # cuDNN and Triton choose their kernels here, which a capture does not allow
                output = self._run(*examples)
            self._host_output = torch.empty_like(output, device="cpu").pin_memory()
            with capturing(self._graph):
                self._host_output.copy_(self._run(*examples), non_blocking=True)

    def __call__(self, *values: Array | Tensor) -> Array:
        with torch.cuda.device(self._device):
            for value, pinned, target in zip(values, self._host_inputs, self._inputs, strict=True):
                if not isinstance(value, Tensor):
                    pinned.numpy()[:] = value
                target[0].copy_(value if isinstance(value, Tensor) else pinned, non_blocking=True)
            self._graph.replay()
            torch.cuda.current_stream().synchronize()
        return self._host_output.numpy().copy()

    def _compiled(self) -> Callable[..., Tensor]:
        cause = "Triton is not installed"
        if find_spec("triton"):
            _log.warning("Compiling the network for this GPU. That takes up to a minute the first time, and is cached.")
            compiled: Callable[..., Tensor] = torch.compile(self._model, dynamic=False)
            try:
                compiled(*self._inputs)
                self.compiler = "torch.compile, in a CUDA graph"
                return compiled
            except RuntimeError as error:  # Triton needs a C compiler and a GPU of 2018 or later
                cause = f"Compiling failed ({first_line(error)})"
        self.compiler = f"{cause}, so the network runs as a plain CUDA graph"
        _log.warning(f"{self.compiler}.")
        return self._model


@contextmanager
def tuning(device: torch.device) -> Iterator[None]:
    """cuDNN times its kernels for each new shape in this block, and takes the fastest."""
    with torch.cuda.device(device), torch.no_grad(), torch.backends.cudnn.flags(enabled=True, benchmark=True):
        yield


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
