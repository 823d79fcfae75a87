"""Random changes to a batch's inputs, on its device."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emplan_ros.core.geometry import Array
from emplan_ros.core.rig import Panel, Rig
from emplan_ros.training.batches import PolicyBatch
from emplan_ros.training.recipe import Augment

# Zeros would say that the car stands still. No car reverses this fast, so the policy can tell "not given" apart.
UNKNOWN_MOTION = (-5.0, 0.0, 0.0, 0.0)


class Augmenter(nn.Module):
    def __init__(self, settings: Augment, rig: Rig, strip_size: tuple[int, int], classes: bool = False) -> None:
        super().__init__()
        self.settings, self.classes = settings, classes
        width, height = strip_size
        edges = np.cumsum([0, *(panel.width for panel in rig.panels)])
        scale = np.array([edges[-1] / width, rig.panels[0].height / height])
        joined = (np.stack(np.meshgrid(np.arange(width), np.arange(height)), -1) + 0.5) * scale
        panel_of = np.searchsorted(edges, joined[0, :, 0], "right") - 1
        flows = np.zeros((2, height, width, 2))
        if settings.pitch_degrees or settings.height_m:
            for index, panel in enumerate(rig.panels):
                pixels = joined[:, panel_of == index] + [panel.left - edges[index], panel.top] - 0.5
                flows[:, :, panel_of == index] = _flows(panel, pixels, rig.road_z)
        # grid_sample's coordinates run from -1 to 1. A pixel is never taken from the next camera.
        to_grid = 2 / (scale * strip_size)
        grid = joined * to_grid - 1
        first, last = np.searchsorted(panel_of, panel_of), np.searchsorted(panel_of, panel_of, "right") - 1
        largest = np.array([np.radians(settings.pitch_degrees), settings.height_m])
        self.grid = _buffer(grid)
        self.flows = _buffer(flows * to_grid * largest[:, None, None, None])
        self.low, self.high = _buffer(grid[:1, first]), _buffer(grid[-1:, last])
        sides = [panel_of != side for side in (0, len(rig.panels) - 1)]
        self.without_side = _buffer(np.array(sides) | (len(rig.panels) < 3))
        self.unknown_motion = _buffer(np.array(UNKNOWN_MOTION))

    def forward(self, strip: Tensor, status: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
        """The policy's strips, of 0 to 255, its status, and the batch's uniform draws."""
        settings, signed = self.settings, 2 * draws - 1
        if settings.pitch_degrees or settings.height_m:
            pitch, height = signed[:, :2, None, None, None].unbind(1)
            grid = (self.grid + pitch * self.flows[0] + height * self.flows[1]).clamp(self.low, self.high)
            planes = F.grid_sample(strip.permute(0, 3, 1, 2).float(), grid, align_corners=False)
            strip = planes.permute(0, 2, 3, 1).contiguous()
        if settings.colour and not self.classes:  # the colours of a class picture are its meaning
            now, *earlier = strip.split(3, -1)
            recolour = partial(_recolour, changes=settings.colour * signed[:, 2:8])
            given = [recolour(each) * (each.amax((1, 2, 3), keepdim=True) > 0) for each in earlier]  # or black
            strip = torch.cat([recolour(now), *given], -1)
        if settings.drop_side_camera:
            kept = torch.where(draws[:, 8:9] < 0.5, self.without_side[0], self.without_side[1])
            kept = torch.where(draws[:, 9:10] < settings.drop_side_camera, kept, 1).to(strip.dtype)
            strip = (strip.flatten(2) * kept.repeat_interleave(strip.shape[-1], 1)[:, None]).view(strip.shape)
        command, velocity, acceleration, more = status.tensor_split([4, 6, 8], 1)
        motion = torch.cat([velocity, acceleration * (draws[:, 10:11] >= settings.drop_acceleration)], 1)
        motion = torch.where(draws[:, 11:12] < settings.drop_motion, self.unknown_motion, motion)
        return strip, torch.cat([command, motion, more], 1)


def mirror(batch: PolicyBatch, which: Tensor) -> PolicyBatch:
    """With left and right swapped in the [B] samples of a mask. The rig is taken to be symmetric."""

    def either(mirrored: Tensor, plain: Tensor) -> Tensor:
        return torch.where(which.view(-1, *[1] * (plain.ndim - 1)), mirrored, plain)

    left, forward, right, unknown, vx, vy, ax, ay, *more = batch.status.unbind(1)
    more[1:] = [-y for y in more[1:]]  # of a target point
    status = torch.stack([right, forward, left, unknown, vx, -vy, ax, -ay, *more], 1)
    return batch._replace(
        strip=either(batch.strip.flip(2), batch.strip),
        status=either(status, batch.status),
        expert=mirror_poses(batch.expert, which),
        bev=either(batch.bev.flip(2), batch.bev),
    )


def mirror_poses(poses: Tensor, which: Tensor) -> Tensor:
    """[B, ..., 3] poses, mirrored in the [B] samples of a mask."""
    sign = 1 - 2 * which.view(-1, *[1] * (poses.ndim - 1)).to(poses.dtype)
    return torch.cat([poses[..., :1], sign * poses[..., 1:]], -1)


def _recolour(strip: Tensor, changes: Tensor) -> Tensor:
    """Brightness, contrast, saturation and three of tint: one affine map of colours for each of [B, 6] changes."""
    brightness, contrast, saturation = (1 + changes[:, :3, None, None]).unbind(1)
    gain = brightness * (1 + changes[:, None, 3:] / 4)
    mix = gain * contrast * (saturation * torch.eye(3, device=strip.device) + (1 - saturation) / 3)
    pixels = torch.baddbmm(gain * (1 - contrast) * 128, strip.flatten(1, 2).float(), mix)
    return pixels.clamp_(0, 255).view(strip.shape)


def _flows(panel: Panel, pixels: Array, road_z: float) -> Array:
    """[2, ..., 2] how far each pixel's source moves for a radian of nose-down pitch, and for a metre of height.

    For height, what lies below the horizon is taken to be flat road, and the rest to be far away.
    """
    camera, step = panel.camera, 1e-4
    rays = camera.rays(pixels)
    x, _, z = np.moveaxis(rays, -1, 0)
    pitched = np.stack([z, 0 * x, -x], -1)
    raised = np.stack([0 * x, 0 * x, -np.minimum(z, 0) / (camera.position[2] - road_z)], -1)
    return np.array(
        [(camera.pixels(rays + step * turn)[0] - camera.pixels(rays)[0]) / step for turn in (pitched, raised)]
    )


def _buffer(array: Array) -> Tensor:
    return nn.Buffer(torch.tensor(array, dtype=torch.float32))
