"""The pre-norm transformer decoder that builds the BEV, refines the anchors and scores them."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emplan_ros.policy.config import PolicyConfig


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query = nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width)
        self.output = nn.Linear(width, width)

    def forward(self, tokens: Tensor, memory: Tensor, bias: Tensor | None = None) -> Tensor:
        parts = (self.query(tokens), *self.key_value(memory).chunk(2, -1))
        query, key, value = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        if query.is_cpu and query.dtype == torch.bfloat16:  # where torch's own takes three times as long to train
            logits = (query * query.shape[-1] ** -0.5) @ key.mT
            attended = (logits if bias is None else logits + bias).softmax(-1) @ value
        else:
            attended = F.scaled_dot_product_attention(query, key, value, bias)
        output: Tensor = self.output(attended.transpose(1, 2).flatten(2))
        return output


class DecoderLayer(nn.Module):
    def __init__(self, config: PolicyConfig) -> None:
        super().__init__()
        width = config.width
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.cross_attention = Attention(width, config.attention_heads)
        self.self_attention = Attention(width, config.attention_heads)
        self.feedforward = mlp(width, config.feedforward, width)

    def forward(self, tokens: Tensor, memory: Tensor, bias: Tensor | None) -> Tensor:
        tokens = tokens + self.cross_attention(self.norms[0](tokens), memory, bias)
        normed = self.norms[1](tokens)
        tokens = tokens + self.self_attention(normed, normed)
        output: Tensor = tokens + self.feedforward(self.norms[2](tokens))
        return output


class Decoder(nn.Module):
    """[B, N, width] tokens read [B, M, width] memory; `bias` [1, heads, N, M] is added to those attention logits."""

    def __init__(self, config: PolicyConfig, layers: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(DecoderLayer(config) for _ in range(layers))
        self.norm = nn.LayerNorm(config.width)

    def forward(self, tokens: Tensor, memory: Tensor, bias: Tensor | None = None) -> Tensor:
        for layer in self.layers:
            tokens = layer(tokens, memory, bias)
        output: Tensor = self.norm(tokens)
        return output


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))
