"""The large networks on a CPU with bfloat16, in torch. ONNX Runtime has no such kernels for x86."""

from typing import Any

import numpy as np
import torch

from emplan_ros.core.geometry import Array
from emplan_ros.core.noise import invent_picture
from emplan_ros.inference.half import Autocast, HalfSegmenter
from emplan_ros.policy.checkpoint import Checkpoint
from emplan_ros.policy.model import Policy
from emplan_ros.policy.proposer import Proposer

# Candidates are to stay within 5 cm. The worst of many real frames is about twice as far off as a typical probe.
MOST_PROBE_ERROR_M = 0.025
_PROBES = 3


class Bfloat16Inference:
    """Only the backbone is rounded. It is nearly all of the work."""

    def __init__(self, checkpoint: Checkpoint, threads: int | None = None) -> None:
        self._proposer, self._threads = Proposer(checkpoint).fold(), threads or torch.get_num_threads()
        policy = self._proposer.policy
        policy.backbone = Autocast(policy.backbone, torch.bfloat16)  # type: ignore[assignment]
        policy.backbone.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def __str__(self) -> str:
        return f"oneDNN, bfloat16, threads: {self._threads}"

    def __call__(self, strip: Array | torch.Tensor, status: Array) -> tuple[Array, Array, Array]:
        """One observation's poses, scores and rewards."""
        poses, scores, rewards = _run(self._proposer, self._threads, strip, status)
        return poses[0].numpy(), scores[0].numpy(), rewards[0].numpy()

    def probe_error_m(self, checkpoint: Checkpoint) -> float:
        """How far candidates lie from float32's. That hangs on the weights, and little on what the picture shows."""
        exact, random, errors = Proposer(checkpoint), np.random.default_rng(0), []
        pixels, status = (each[0].numpy() for each in exact.example())
        for _ in range(_PROBES):
            pictures = [invent_picture(random, *pixels.shape[1::-1]) for _ in range(pixels.shape[2] // 3)]
            inputs = np.dstack(pictures), np.resize(np.array([0, 1, 0, 0, 8, 0, 0, 0, 8], np.float32), status.shape)
            apart = self(*inputs)[0] - _run(exact, self._threads, *inputs)[0][0].numpy()
            errors.append(np.linalg.norm(apart[..., :2], axis=-1).max())
        return float(np.max(errors))


class Bfloat16Segmenter:
    def __init__(self, policy: Policy, threads: int | None = None) -> None:
        self._model, self._threads = HalfSegmenter(policy, torch.bfloat16), threads or torch.get_num_threads()

    def __str__(self) -> str:
        return "oneDNN, bfloat16"

    def __call__(self, strip: Array | torch.Tensor) -> Array:
        """One strip's class picture."""
        classes: Array = _run(self._model, self._threads, strip).numpy()
        return classes


def _run(model: torch.nn.Module, threads: int, *inputs: Array | torch.Tensor) -> Any:
    if torch.get_num_threads() != threads:  # Each thread has its own count, and a node plans on a new one.
        torch.set_num_threads(threads)
    with torch.inference_mode():
        return model(*(torch.asarray(each, device="cpu", copy=True)[None] for each in inputs))
