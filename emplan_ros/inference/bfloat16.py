"""The large networks on a CPU with bfloat16, in torch. ONNX Runtime has no such kernels for x86."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from emplan_ros.core.geometry import Array
from emplan_ros.core.noise import invent_picture
from emplan_ros.inference.half import Autocast
from emplan_ros.policy.checkpoint import Checkpoint
from emplan_ros.policy.dino import HEADS, WIDTH, DinoLayer
from emplan_ros.policy.model import Policy
from emplan_ros.policy.proposer import Proposer

# Candidates are to stay within 5 cm. The worst of many real frames is about twice as far off as a typical probe.
MOST_PROBE_ERROR_M = 0.025
_PROBES = 3
_ROWS = 651  # the tokens of the `road` preset's strip, for which oneDNN chooses the weights' layout
_PRECISION = threading.Lock()  # The setting is the process's, and one thread could restore what another had just set.


class Bfloat16Inference:
    """Only the backbone is rounded. It is nearly all of the work."""

    def __init__(self, checkpoint: Checkpoint, threads: int | None = None) -> None:
        self._proposer, self._threads = Proposer(checkpoint).fold(), threads or torch.get_num_threads()
        policy = self._proposer.policy
        policy.backbone = Autocast(policy.backbone, torch.bfloat16)  # type: ignore[assignment]
        policy.backbone.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def __str__(self) -> str:
        return f"oneDNN, bfloat16, threads: {self._threads}"

    def __call__(self, strip: Array | Tensor, status: Array) -> tuple[Array, Array, Array]:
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
        model = policy.segmenter()
        assert model
        model.tokens.dino.layers = nn.ModuleList(map(_PackedLayer, model.tokens.dino.layers))  # type: ignore[arg-type]
        self._model, self._threads = model, threads or torch.get_num_threads()

    def __str__(self) -> str:
        return "oneDNN, bfloat16"

    def __call__(self, strip: Array | Tensor) -> Array:
        """One strip's class picture."""
        classes: Array = _run(self._model, self._threads, strip)[0].numpy()
        return classes


class _PackedLayer(nn.Module):
    """A `DinoLayer`, which it uses up, with products in bfloat16. The tokens stay float32: a few grow very large."""

    def __init__(self, layer: DinoLayer) -> None:
        super().__init__()
        self.norm, weight, bias = layer.norm, layer.query_key_value.weight, layer.query_key_value.bias
        weight[:WIDTH] *= (WIDTH // HEADS) ** -0.5
        bias[:WIDTH] *= (WIDTH // HEADS) ** -0.5
        bias[WIDTH : 2 * WIDTH] = 0  # The keys' is large, so it costs them precision, and softmax ignores it.
        self.query_key_value, self.output = _packed(layer.query_key_value), _packed(layer.output)
        self.expand, self.contract = _packed(layer.expand, "gelu"), _packed(layer.contract)

    def forward(self, tokens: Tensor) -> Tensor:
        heads = self.query_key_value(self.norm(tokens)).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        # This is faster than torch's fused attention. Rounded logits would move plans twice as far.
        mixed = _unrounded_product(heads[:2]).softmax(-1).bfloat16() @ heads[2]
        tokens = tokens + self.output(mixed.transpose(1, 2).flatten(2))
        return tokens + self.contract(self.expand(self.norm(tokens)))


def _unrounded_product(pair: Tensor) -> Tensor:
    """Of bfloat16 queries and keys, in float32. At medium precision oneDNN rounds the factors, which loses nothing."""
    query, key = pair.to(torch.float32, memory_format=torch.contiguous_format)
    with _PRECISION:
        precision = torch.get_float32_matmul_precision()
        torch.set_float32_matmul_precision("medium")
        try:
            return torch.matmul(query, key.mT)
        finally:
            torch.set_float32_matmul_precision(precision)


def _packed(linear: nn.Linear, activation: str = "none") -> Callable[[Tensor], Tensor]:
    """As torch.compile would run it, with the weights laid out once. The bias stays float32."""
    weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.bfloat16(), _ROWS)
    bias, approximation = linear.bias, "none"
    return lambda x: torch.ops.mkldnn._linear_pointwise(x.bfloat16(), weight, bias, activation, [], approximation)


def _run(model: nn.Module, threads: int, *inputs: Array | Tensor) -> Any:
    if torch.get_num_threads() != threads:  # Each thread has its own count, and a node plans on a new one.
        torch.set_num_threads(threads)
    with torch.inference_mode():
        return model(*(torch.asarray(each, device="cpu", copy=True)[None] for each in inputs))
