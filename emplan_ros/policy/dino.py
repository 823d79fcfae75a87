"""DINOv2's small vision transformer (arXiv 2304.07193), for one image size and up to the last layer that is read.

It is frozen, so what is constant is folded into its weights: the image's normalisation, the positions at this size,
and each layer's norms and scales.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emplan_ros.core.classes import PATCH

WIDTH, HEADS = 384, 6
_MEAN, _DEVIATION = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


class DinoLayer(nn.Module):
    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        super().__init__()

        def after(norm: str, *names: str) -> nn.Linear:
            weight, bias = (torch.cat([weights[f"{name}.{part}"] for name in names]) for part in ("weight", "bias"))
            return _linear(weight * weights[f"{norm}.weight"], bias + weight @ weights[f"{norm}.bias"])

        def before(scale: str, name: str) -> nn.Linear:
            factor = weights[f"{scale}.lambda1"]
            return _linear(weights[f"{name}.weight"] * factor[:, None], weights[f"{name}.bias"] * factor)

        self.norm = nn.LayerNorm(WIDTH, 1e-6, elementwise_affine=False)
        self.query_key_value = after("norm1", *(f"attention.attention.{name}" for name in ("query", "key", "value")))
        self.output = before("layer_scale1", "attention.output.dense")
        self.expand, self.contract = after("norm2", "mlp.fc1"), before("layer_scale2", "mlp.fc2")

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = self.query_key_value(self.norm(tokens)).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        tokens = tokens + self.output(F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2))
        output: Tensor = tokens + self.contract(F.gelu(self.expand(self.norm(tokens))))
        return output


class Dino(nn.Module):
    """uint8 RGB [B, H, W, 3] to [B, patches, 384 x len(layers)]: the normalised tokens after those layers, from 1."""

    def __init__(self, weights: Mapping[str, Tensor], size: tuple[int, int], layers: tuple[int, ...]) -> None:
        super().__init__()
        self.read = layers
        kernel = weights["embeddings.patch_embeddings.projection.weight"] / torch.tensor(_DEVIATION).view(3, 1, 1)
        bias = weights["embeddings.patch_embeddings.projection.bias"] - kernel.sum((2, 3)) @ torch.tensor(_MEAN)
        self.embed = _linear(kernel.permute(0, 2, 3, 1).flatten(1), bias)
        positions = weights["embeddings.position_embeddings"][0]
        side = round((len(positions) - 1) ** 0.5)
        grid = positions[1:].T.reshape(1, WIDTH, side, side)
        grid = F.interpolate(grid, (size[1] // PATCH, size[0] // PATCH), mode="bicubic")
        self.positions = nn.Buffer(grid.flatten(2).transpose(1, 2).contiguous())
        self.first = nn.Buffer(weights["embeddings.cls_token"] + positions[0])
        self.layers = nn.ModuleList(
            DinoLayer({key.split(".", 3)[3]: value for key, value in weights.items() if f".layer.{number}." in key})
            for number in range(max(layers))
        )

    def forward(self, strip: Tensor) -> Tensor:
        patches = strip.unflatten(2, (-1, PATCH)).unflatten(1, (-1, PATCH)).transpose(2, 3).flatten(3).flatten(1, 2)
        tokens = self.embed(patches.float()) + self.positions
        tokens = torch.cat([self.first.expand(tokens.shape[0], -1, -1), tokens], 1)
        kept = []
        for number, layer in enumerate(self.layers, 1):
            tokens = layer(tokens)
            if number in self.read:
                kept.append(F.layer_norm(tokens[:, 1:], (WIDTH,)))
        return torch.cat(kept, -1)


def _linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], weight.shape[0], device="meta")
    layer.weight, layer.bias = nn.Parameter(weight.contiguous(), False), nn.Parameter(bias, False)
    return layer
