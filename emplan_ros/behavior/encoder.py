"""The frozen image encoder: the vision tower of a CLIP-style model."""

import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional as F

from emplan_ros.behavior.config import BehaviorConfig
from emplan_ros.behavior.pretrained import first_layers, load, load_json
from emplan_ros.core.errors import InputError


class ImageEncoder(nn.Module):
    def __init__(self, config: BehaviorConfig, device: torch.device) -> None:
        super().__init__()
        assert config.encoder
        self.config = config
        whole = load(transformers.AutoConfig, config.encoder)
        tower = first_layers(getattr(whole, "vision_config", whole), config.encoder_layers)
        tower.vision_use_head = False  # SigLIP's pooling
        dtype = torch.bfloat16 if device.type == "cuda" else torch.float32
        self.tower = load(transformers.AutoModel, config.encoder, config=tower, dtype=dtype)
        preprocessing = load_json(config.encoder, "preprocessor_config.json")  # the processors need torchvision
        self.mean, self.std = (nn.Buffer(255 * torch.tensor(preprocessing[key])) for key in ("image_mean", "image_std"))
        width, height = config.view_size or (config.strip_size[0] // config.panels, config.strip_size[1])
        self.patches, self.channels = (width // tower.patch_size) * (height // tower.patch_size), tower.hidden_size
        if not self.patches:
            raise InputError(f"A view of {width}x{height} holds no patch of the encoder. Raise behavior.view_size.")
        self.requires_grad_(False).eval().to(device)

    @torch.no_grad()
    def forward(self, views: Tensor) -> Tensor:
        """uint8 [..., views, H, W, 3] to float32 [..., views, patches, channels]."""
        pixels = ((views.to(self.mean.device).flatten(0, -4) - self.mean) / self.std).permute(0, 3, 1, 2)
        if self.config.view_size:
            pixels = F.interpolate(pixels, self.config.view_size[::-1], mode="bilinear", antialias=True)
        tokens: Tensor = self.tower(pixels.to(self.tower.dtype), interpolate_pos_encoding=True).last_hidden_state
        return tokens[:, -self.patches :].float().reshape(*views.shape[:-3], self.patches, -1)  # less any class token
