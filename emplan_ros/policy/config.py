"""The sizes of a policy. The defaults are the paper's."""

from dataclasses import dataclass, replace

from emplan_ros.core.classes import class_size
from emplan_ros.core.errors import InputError

MAP_CLASSES = 7


@dataclass(frozen=True)
class PolicyConfig:
    strip_size: tuple[int, int] = (1024, 256)  # width, height
    # The policy then sees no colours, but the class pictures of now and of EARLIER_S ago, and is told a cruising speed.
    segmenter: bool = False
    # Not in the paper. Training sets each of these where its data allows, as the simulator's does.
    motion: bool = False  # it also sees how the strip has changed since EARLIER_S ago
    target_point: bool = False  # it is also told the point of the route that the command is worked out from
    blind: bool = False  # sees a black strip: the baseline that shows what the cameras add

    timm_backbone: str | None = None  # replaces the VoVNet below
    stem_widths: tuple[int, int, int] = (64, 64, 128)
    stem_strides: tuple[int, int, int] = (2, 1, 2)
    stage_blocks: tuple[int, ...] = (1, 3, 9, 3)
    stage_inner_widths: tuple[int, ...] = (128, 160, 192, 224)
    stage_widths: tuple[int, ...] = (256, 512, 768, 1024)
    block_convolutions: int = 5

    width: int = 256
    attention_heads: int = 8
    feedforward: int = 1024
    bev_size: tuple[int, int] = (8, 8)  # cells ahead, across
    map_size: tuple[int, int] = (128, 256)  # the same 32 m by 64 m as the BEV
    map_width: int = 64

    anchors: int = 256
    frequencies: int = 6
    decoder_layers: int = 3
    offsets: bool = True
    glance: bool = False  # a shortcut from the image to the planning tokens, which short trainings gain from
    rescoring_layers: int = 0  # a second decoder that scores the refined candidates, as in DrivoR

    @property
    def input_size(self) -> tuple[int, int]:
        """Of the picture that the backbone reads, and that a dataset holds."""
        return class_size(self.strip_size) if self.segmenter else self.strip_size

    @property
    def input_channels(self) -> int:
        return 6 if self.segmenter or self.motion else 3

    @property
    def status_size(self) -> int:
        return 9 if self.segmenter else 10 if self.target_point else 8


PRESETS = {
    "paper": PolicyConfig(),
    "small": PolicyConfig(
        strip_size=(384, 96),
        stem_widths=(16, 24, 32),
        stem_strides=(2, 2, 2),
        stage_blocks=(1, 1),
        stage_inner_widths=(32, 48),
        stage_widths=(64, 128),
        block_convolutions=3,
        width=64,
        attention_heads=4,
        feedforward=128,
        map_size=(32, 64),
        map_width=16,
        anchors=128,
        decoder_layers=2,
        glance=True,
    ),
}
PRESETS["road"] = replace(
    PRESETS["small"], strip_size=(756, 168), segmenter=True, stem_widths=(24, 24, 32), stem_strides=(2, 1, 2)
)


def preset(name: str) -> PolicyConfig:
    if name not in PRESETS:
        raise InputError(f"There is no preset {name!r}. Choose one of {', '.join(PRESETS)}.")
    return PRESETS[name]
