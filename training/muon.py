"""Muon (Jordan and others, 2024), which learns far more from each sample than AdamW when training starts from scratch.

torch's own takes no convolutions, and computes in bfloat16, which most CPUs emulate slowly.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9
MIN_SIDE = 9  # a thinner matrix reads raw inputs or gives final outputs, whose directions are not alike


class Muon(torch.optim.AdamW):
    """Weight matrices step along their orthogonalised momentum, scaled to AdamW's size. The rest is AdamW's.

    So is a group with `adam` set.
    """

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        for group in self.param_groups:
            for weight in () if group.get("adam") else group["params"]:
                if weight.grad is not None and min(len(weight), weight[0].numel()) >= MIN_SIDE:
                    self._step_matrix(weight, weight.grad, group["lr"], group["weight_decay"])
                    weight.grad = None  # so that AdamW passes over it
        super().step()
        return loss

    @torch.no_grad()
    def _step_matrix(self, weight: Tensor, gradient: Tensor, rate: float, decay: float) -> None:
        if not self.state[weight]:
            self.state[weight]["momentum"] = torch.zeros_like(weight)
        momentum = self.state[weight]["momentum"].lerp_(gradient, 1 - MOMENTUM)
        direction = orthogonalise(gradient.lerp(momentum, MOMENTUM).flatten(1))
        weight.mul_(1 - rate * decay).sub_(
            direction.reshape(weight.shape), alpha=0.2 * rate * max(direction.shape) ** 0.5
        )


def orthogonalise(matrix: Tensor) -> Tensor:
    """The same singular vectors, with singular values near 1: five steps of a Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix
