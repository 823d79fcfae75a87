"""The front end of the `road` preset: a frozen DINOv2 and a small head turn a strip into a class picture."""

import copy
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emplan_ros.core.classes import CELLS, COLOURS, PATCH, Class
from emplan_ros.core.errors import InputError
from emplan_ros.policy.dino import WIDTH, Dino

MODEL, REVISION = "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"  # Apache-2.0
_FILE = "model.safetensors"
LAYERS = (4, 8, 12)
PANELS = 3  # DINOv2 looks at each on its own: it knows pinhole pictures, and attention costs a third


class Tokens(nn.Module):
    """uint8 [B, H, W, 3] strips to DINOv2's [B, C, H / 14, W / 14] features."""

    def __init__(self, strip_size: tuple[int, int]) -> None:
        super().__init__()
        self.rows = strip_size[1] // PATCH
        self.dino = Dino(safetensors.torch.load_file(download()), (strip_size[0] // PANELS, strip_size[1]), LAYERS)

    def forward(self, strip: Tensor) -> Tensor:
        tokens: Tensor = self.dino(strip.unflatten(2, (PANELS, -1)).transpose(1, 2).flatten(0, 1))
        return torch.unflatten(tokens.unflatten(1, (self.rows, -1)), 0, (-1, PANELS)).permute(0, 4, 2, 1, 3).flatten(3)


class SegmenterHead(nn.Module):
    """Features and their strip to [B, classes, h, w] logits.

    It is linear in the features, which is what carries over from the simulator to real pictures. A patch is too coarse
    for road paint and for edges, so a few convolutions add them from the picture's local contrast.
    """

    def __init__(self) -> None:
        super().__init__()
        self.read = nn.Sequential(
            nn.Conv2d(len(LAYERS) * WIDTH, 48, 1),
            nn.Conv2d(48, 4 * len(Class), 3, padding=1),
            nn.PixelShuffle(2),
            nn.Upsample(scale_factor=CELLS // 2, mode="bilinear"),
        )
        self.edges = nn.Sequential(nn.Conv2d(1, 11, 6, stride=2, padding=2), nn.ReLU())
        self.refine = nn.Sequential(nn.Conv2d(16, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, len(Class), 3, padding=1))

    def forward(self, features: Tensor, strip: Tensor) -> Tensor:
        coarse: Tensor = self.read(features).float()
        grey = F.interpolate(
            strip.float().mean(-1)[:, None], (2 * coarse.shape[2], 2 * coarse.shape[3]), mode="bilinear"
        )
        around = F.interpolate(F.avg_pool2d(grey, 8), scale_factor=8, mode="bilinear")
        contrast = (3 * (grey - around) / (around + 10)).clamp(-3, 3)
        logits: Tensor = coarse + self.refine(torch.cat([coarse.softmax(1), self.edges(contrast)], 1))
        return logits


class Segmenter(nn.Module):
    """uint8 [B, H, W, 3] strips to uint8 [B, h, w, 3] class pictures. What is black stays black."""

    def __init__(self, head: SegmenterHead, strip_size: tuple[int, int]) -> None:
        super().__init__()
        self.tokens, self.head, self.strip_size = Tokens(strip_size), copy.deepcopy(head), strip_size
        self.colours = nn.Buffer(torch.tensor(COLOURS, dtype=torch.float32))

    def forward(self, strip: Tensor) -> Tensor:
        shares = self.head(self.tokens(strip), strip).float().softmax(1)
        lit = F.max_pool2d(strip.float().sum(-1)[:, None], 2)
        # The head was never told what the border of the view is, so a cell next to it is left out too.
        seen = -F.max_pool2d(-F.interpolate(lit, shares.shape[2:], mode="bilinear").clamp(max=1), 3, 1, 1)
        mixed: Tensor = ((shares * seen)[..., None] * self.colours[:, None, None]).sum(1)
        return mixed.round().to(torch.uint8)

    def example(self) -> Tensor:
        return torch.zeros(1, *self.strip_size[::-1], 3, dtype=torch.uint8, device=self.colours.device)


def download() -> Path:
    """The pretrained weights, from Hugging Face's cache. Once they are there, the network is never asked."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(MODEL, _FILE, revision=REVISION), str):
        return Path(cached)
    try:
        return Path(hf_hub_download(MODEL, _FILE, revision=REVISION))
    except OSError as error:
        raise InputError(
            f"These weights need {MODEL} (88 MB), which is not in Hugging Face's cache and cannot be downloaded "
            f"({type(error).__name__}). Run once with a network, or copy ~/.cache/huggingface from a machine that has."
        ) from error
