"""Image backbones: VoVNetV2, and any of timm's. Each maps uint8 RGB [B, H, W, 3] to [B, C, H', W']."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emplan_ros.core.errors import InputError
from emplan_ros.core.requirements import install_command
from emplan_ros.policy.config import PolicyConfig


class Normalise(nn.Module):
    def __init__(self, mean: Sequence[float], deviation: Sequence[float]) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.tensor(mean).view(-1, 1, 1))
        self.deviation = nn.Buffer(torch.tensor(deviation).view(-1, 1, 1))

    def forward(self, strip: Tensor) -> Tensor:
        # By whole rows, as a CPU does not vectorise over so few channels.
        mean, deviation = (each.flatten().repeat(strip.shape[2]) for each in (self.mean, self.deviation))
        rows = (strip.flatten(2).float() - mean) / deviation
        return rows.view(strip.shape).permute(0, 3, 1, 2)  # channels-last, which the convolutions then keep


class WithChange(Normalise):
    """A strip with the earlier one as three more channels, to the normalised strip and how it has changed.

    The change is 1 where all stands still, and 0 where the earlier strip is black, as it is when there is none. So a
    policy can lose or gain these channels, and see a single strip just as before.
    """

    def forward(self, strips: Tensor) -> Tensor:
        rows, width, zeros = strips.flatten(2).float(), strips.shape[2], torch.zeros_like(self.mean)
        gain, shift, of_change = (
            torch.cat(halves).flatten().repeat(width)
            for halves in ([1 / self.deviation] * 2, [-self.mean / self.deviation, zeros + 1], [zeros, zeros + 1])
        )
        is_black = rows[:, ::8, 4::48].amax((1, 2), keepdim=True) == 0  # by the green of every eighth pixel
        kept = 1 - of_change * is_black
        rows = torch.addcmul(kept * shift, rows, kept * gain).addcmul_(F.pad(rows, (3, -3)), -kept * of_change * gain)
        return rows.view(strips.shape).permute(0, 3, 1, 2)


class ConvUnit(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.norm(self.conv(x)), inplace=True)


class OsaBlock(nn.Module):
    """One-shot aggregation: a chain of convolutions, all joined, mixed and gated by channel (eSE)."""

    def __init__(self, inputs: int, inner: int, outputs: int, convolutions: int, residual: bool) -> None:
        super().__init__()
        self.chain = nn.ModuleList(ConvUnit(inner if i else inputs, inner) for i in range(convolutions))
        self.mix = ConvUnit(inputs + convolutions * inner, outputs, kernel=1)
        self.gate = nn.Conv2d(outputs, outputs, 1)
        self.residual = residual

    def forward(self, x: Tensor) -> Tensor:
        parts = [x]
        for unit in self.chain:
            parts.append(unit(parts[-1]))
        y: Tensor = self.mix(torch.cat(parts, 1))
        y = y * F.hardsigmoid(self.gate(F.adaptive_avg_pool2d(y, 1)))
        return y + x if self.residual else y


class VoVNet(nn.Module):
    """Unlike timm's `ese_vovnet99b`, the true V2-99 gates every block."""

    def __init__(self, config: PolicyConfig) -> None:
        super().__init__()
        # DD3D's statistics, in RGB order.
        pictures = 2 if config.segmenter else 1
        normalise = WithChange if config.motion else Normalise
        self.normalise = normalise((123.675, 116.28, 103.53) * pictures, (58.395, 57.12, 57.375) * pictures)
        widths = (config.input_channels, *config.stem_widths)
        self.stem = nn.Sequential(*(ConvUnit(widths[i], widths[i + 1], 3, config.stem_strides[i]) for i in range(3)))
        self.channels = widths[-1]
        self.stages = nn.ModuleList()
        for count, inner, outputs in zip(
            config.stage_blocks, config.stage_inner_widths, config.stage_widths, strict=True
        ):
            blocks = [
                OsaBlock(outputs if i else self.channels, inner, outputs, config.block_convolutions, residual=i > 0)
                for i in range(count)
            ]
            self.stages.append(nn.Sequential(*blocks))
            self.channels = outputs
        self.stride = math.prod(config.stem_strides) * 2 ** (len(self.stages) - 1)

    def forward(self, strip: Tensor) -> Tensor:
        x: Tensor = self.stem(self.normalise(strip))
        for index, stage in enumerate(self.stages):
            x = stage(F.max_pool2d(x, 3, 2, ceil_mode=True) if index else x)
        return x


class TimmBackbone(nn.Module):
    def __init__(self, name: str, pretrained: bool = False) -> None:
        super().__init__()
        try:
            import timm
        except ImportError as error:
            raise InputError(f"The backbone {name} needs timm ({error}):\n{install_command('vision')}") from error
        try:
            self.network = timm.create_model(name, pretrained=pretrained, features_only=True, out_indices=(-1,))
        except (RuntimeError, OSError) as error:
            raise InputError(f"timm cannot provide the backbone {name}: {error}") from error
        settings = self.network.pretrained_cfg
        self.normalise = Normalise([255 * v for v in settings["mean"]], [255 * v for v in settings["std"]])
        self.channels: int = self.network.feature_info.channels()[-1]
        self.stride: int = self.network.feature_info.reduction()[-1]

    def forward(self, strip: Tensor) -> Tensor:
        features: Tensor = self.network(self.normalise(strip))[-1]
        channels_last = getattr(self.network, "output_fmt", None) == "NHWC"
        return features.permute(0, 3, 1, 2) if channels_last else features
