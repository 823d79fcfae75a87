"""The sizes of a behaviour model. The defaults are the paper's scale, and ours where it gives none."""

from dataclasses import dataclass, field
from typing import Annotated

from msgspec import Meta

from emplan_ros.behavior.lidar import LidarConfig

Count = Annotated[int, Meta(ge=1)]


@dataclass(frozen=True)
class BehaviorConfig:
    # The base models: names on Hugging Face, or folders.
    encoder: str | None = "laion/CLIP-ViT-g-14-laion2B-s12B-b42K"  # without one, three convolutions are trained
    encoder_layers: Count | None = None  # how many of its first blocks are used; by default all
    view_size: tuple[Count, Count] | None = (448, 448)  # to which each view is resized for it
    language_model: str = "huggyllama/llama-7b"
    language_layers: Count | None = None  # likewise
    lora_rank: Count = 16

    components: Count = 1024  # principal components of the encoder's features that are kept
    views: tuple[Annotated[int, Meta(ge=0)], ...] | None = None  # which of the rig's panels are read; by default all
    frames_read: Count | None = None  # how many of the newest frames are read; by default all
    temporal: bool = True  # false gives each frame tokens of its own
    queries: Count = 32  # tokens a view
    width: Count = 768
    heads: Count = 12
    layers: Count = 6  # of the QFormer
    token_width: Count = 1024
    fusion_layers: Count = 2
    dropout: Annotated[float, Meta(ge=0, lt=1)] = 0.0  # in the fusion, while the tokenizer learns
    view_tokens: bool = True  # false gives the language model only the token that fuses all the others
    lane_ranges: bool = False  # two sweeps of a LiDAR, as the nearest thing in each lane along the route
    planner_speeds: bool = False  # those of the planner's top imitation candidate
    lidar: bool = False  # one sweep, through the sparse transformer
    sparse_transformer: LidarConfig = field(default_factory=LidarConfig)

    # The dataset decides these.
    strip_size: tuple[int, int] = (0, 0)
    panels: int = 0
    frames: int = 0
    frame_period_s: float = 0.0

    def __post_init__(self) -> None:
        if self.width % self.heads:
            raise ValueError("width must be a multiple of heads")

    @property
    def needs_lidar(self) -> bool:
        return self.lidar or self.lane_ranges
