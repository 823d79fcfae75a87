"""The tuned path on CUDA: half precision, folded batch norm, fused kernels and one graph."""

import logging

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emplan_ros.core.geometry import Array
from emplan_ros.inference.graph import CapturedModel, first_line, tuning
from emplan_ros.inference.half import HalfSegmenter
from emplan_ros.policy.backbone import ConvUnit
from emplan_ros.policy.checkpoint import Checkpoint
from emplan_ros.policy.model import Head, Policy
from emplan_ros.policy.proposer import Proposer

_log = logging.getLogger(__name__)


@torch.library.custom_op("emplan::conv_relu", mutates_args=())
def conv_relu(x: Tensor, weight: Tensor, bias: Tensor, stride: int, padding: int) -> Tensor:
    """Convolution, bias and ReLU as one cuDNN kernel. As an operator of ours, it survives `torch.compile`."""
    x = x.contiguous(memory_format=torch.channels_last)
    if x.is_cuda:
        y = torch.cudnn_convolution_relu(x, weight, bias, (stride, stride), (padding, padding), (1, 1), 1)
    else:
        y = F.conv2d(x.float(), weight.float(), bias.float(), stride, padding).relu().to(x.dtype)
    return y.contiguous(memory_format=torch.channels_last)


@conv_relu.register_fake
def _(x: Tensor, weight: Tensor, bias: Tensor, stride: int, padding: int) -> Tensor:
    return F.conv2d(x, weight, bias, stride, padding).contiguous(memory_format=torch.channels_last)


class FusedUnit(nn.Module):
    def __init__(self, folded: ConvUnit) -> None:
        super().__init__()
        self.conv = folded.conv

    def forward(self, x: Tensor) -> Tensor:
        conv = self.conv
        y: Tensor = conv_relu(x.to(conv.weight.dtype), conv.weight, conv.bias, conv.stride[0], conv.padding[0])
        return y


class HalfProposer(nn.Module):
    """`Proposer` in half precision, but for the heads.

    It gives one packed [N, 31] tensor, so that one copy brings poses, scores and reward to the host.
    """

    def __init__(self, checkpoint: Checkpoint, fused: bool) -> None:
        super().__init__()
        self.proposer = Proposer(checkpoint).fold()
        self._convert(self.proposer, fused)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, strip: Tensor, status: Tensor) -> Tensor:
        with torch.autocast(strip.device.type, torch.float16, cache_enabled=False):
            poses, scores, rewards = self.proposer(strip, status)
        return torch.cat([poses[0].flatten(1), scores[0], rewards[0, :, None]], 1)

    def _convert(self, parent: nn.Module, fused: bool) -> None:
        for name, module in list(parent.named_children()):
            if isinstance(module, nn.Conv2d | nn.Linear):
                module.half()
            elif not isinstance(module, Head):
                self._convert(module, fused)
            # cuDNN's fused half-precision kernels want channels in multiples of eight, which the image's three are not.
            if fused and isinstance(module, ConvUnit) and module.conv.in_channels % 8 == 0:
                setattr(parent, name, FusedUnit(module))


def fused_if_it_works(checkpoint: Checkpoint, device: torch.device) -> HalfProposer:
    """cuDNN has no fused kernel for some GPUs and shapes, and ROCm has no cuDNN."""
    model = HalfProposer(checkpoint, fused=True).to(device)
    try:
        model(*model.proposer.example())
    except RuntimeError as error:
        _log.warning(f"cuDNN's fused convolution failed ({first_line(error)}), so the network runs without it.")
        return HalfProposer(checkpoint, fused=False).to(device)
    return model


def unpack(packed: Array) -> tuple[Array, Array, Array]:
    return packed[:, :24].reshape(-1, 8, 3), packed[:, 24:30], packed[:, 30]


class CudaInference:
    """With `fused` off, this is what stock `torch.compile` gives in a graph, which the benchmark compares with."""

    def __init__(self, checkpoint: Checkpoint, device: torch.device, fused: bool = True):
        with tuning(device):  # cuDNN keeps its first choice of a kernel for a shape, whether it was timed or not
            model = fused_if_it_works(checkpoint, device) if fused else HalfProposer(checkpoint, fused).to(device)
        self.captured = CapturedModel(model, model.proposer.example())
        self._fused = any(isinstance(module, FusedUnit) for module in model.modules())

    def __str__(self) -> str:
        fusion = "cuDNN's fused convolution" if self._fused else "no fused convolution, which cuDNN lacks here"
        return f"{self.captured.compiler}; half precision; {fusion}"

    def __call__(self, strip: Array | Tensor, status: Array) -> tuple[Array, Array, Array]:
        """One observation's poses, scores and rewards."""
        return unpack(self.captured(strip, status))


class CudaSegmenter:
    def __init__(self, policy: Policy, device: torch.device) -> None:
        model = HalfSegmenter(policy).to(device)
        self.captured = CapturedModel(model, (model.segmenter.example(),))

    def __str__(self) -> str:
        return self.captured.compiler

    def __call__(self, strip: Array | Tensor) -> Array:
        """One strip's class picture."""
        return self.captured(strip)
