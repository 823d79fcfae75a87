"""Fitting the segmenter's head to the simulator: `python -m emplan_ros.runs.fit_segmenter FILE [MAPS]`."""

import sys
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from emplan_ros.core.classes import Class, class_size
from emplan_ros.core.device import cpu_has
from emplan_ros.core.progress import progress
from emplan_ros.policy.config import PRESETS
from emplan_ros.policy.segmenter import SegmenterHead, Tokens
from emplan_ros.policy.weights_file import SEGMENTER
from emplan_ros.sim.course import Course
from emplan_ros.sim.recording.photographs import UNSEEN, photographs
from emplan_ros.sim.routes import courses

_BATCH = 4
# Noise as strong as the features themselves makes the head lean on what many of them agree on, which carries over to
# real pictures. Part of it is the same all over a picture, as the gap between the two worlds is.
_NOISE, _SHARED_NOISE = 1.2, 0.6
_WEIGHTS = {Class.OTHER: 1.5, Class.ROAD: 1.0, Class.LINE: 2.0, Class.VEHICLE: 1.5, Class.PERSON: 2.5}


def collect(drives: list[Course], each: int) -> tuple[Tensor, Tensor, Tensor]:
    """Strips, their features, and each class's share of each cell."""
    size = PRESETS["road"].strip_size
    tokens, rows = Tokens(size), []
    for course in progress(drives, "Rendering", len(drives)):
        for strip, classes in photographs(course, each):
            with torch.no_grad(), torch.autocast("cpu", torch.bfloat16, cpu_has("avx512_bf16")):
                features = tokens(torch.from_numpy(strip[None]))[0].half()
            masks = F.one_hot(torch.from_numpy(classes).long(), UNSEEN + 1)[..., :UNSEEN].permute(2, 0, 1)
            rows.append(
                (torch.from_numpy(strip), features, F.adaptive_avg_pool2d(masks.float(), class_size(size)[::-1]))
            )
    strips, features, shares = (torch.stack(column) for column in zip(*rows, strict=True))
    return strips, features, shares


def fit(strips: Tensor, features: Tensor, shares: Tensor, steps: int) -> SegmenterHead:
    torch.manual_seed(0)
    head, some = SegmenterHead(), features[:: max(len(features) // 50, 1)].float()
    mean, spread = some.mean((0, 2, 3), keepdim=True), some.std((0, 2, 3), keepdim=True)
    noise, weights = torch.randn(64, *features.shape[1:]), torch.tensor(list(_WEIGHTS.values()))[:, None, None]
    groups: list[dict[str, Any]] = [
        {"params": head.read.parameters(), "weight_decay": 1.0},
        {"params": [*head.edges.parameters(), *head.refine.parameters()]},
    ]
    optimizer = torch.optim.AdamW(groups)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, [2e-3, 1e-2], total_steps=steps)
    for _ in progress(range(steps), "Fitting", steps):
        batch = torch.randint(len(strips), (_BATCH,))
        noisy = (features[batch] - mean) / spread + _NOISE * noise[torch.randint(len(noise), (_BATCH,))]
        noisy += _SHARED_NOISE * torch.randn(_BATCH, features.shape[1], 1, 1)
        loss = -(head(noisy, strips[batch]).log_softmax(1) * shares[batch] * weights).sum(1).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    weight, bias = head.read[0].requires_grad_(False).parameters()
    bias.sub_((weight.div_(spread) * mean).sum((1, 2, 3)))
    return head.requires_grad_(False)


def main(path: Path, maps: Path | None = None) -> None:
    drives = courses("train", 20, 9) + (courses("train", 21, 7, maps) if maps else [])
    SEGMENTER.write(path, fit(*collect(drives, 40), steps=1500).state_dict(), {})


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
