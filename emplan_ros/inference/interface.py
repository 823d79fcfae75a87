"""What a planner asks of any weights, and how a checkpoint's networks answer it on any device."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import cv2
import numpy as np
import torch

from emplan_ros.core.geometry import Array
from emplan_ros.core.pace import TOWN_SPEED
from emplan_ros.core.plan import HEADS, Candidates
from emplan_ros.policy.config import PolicyConfig

Strip: TypeAlias = Array | torch.Tensor
Network: TypeAlias = Callable[[Strip, Array], tuple[Array, Array, Array]]  # input and status to poses, scores, rewards
Segment: TypeAlias = Callable[[Strip], Array]  # a strip to its class picture


class Inference(Protocol):
    """Its text names the back end, and why a faster one is not in use."""

    device: torch.device  # for decoding and scoring

    @property
    def takes_set_speed(self) -> bool: ...

    def read(self, strip: Strip) -> Strip:
        """The picture that the policy sees of a strip. The caller keeps it, to give it again as `earlier`."""

    def __call__(
        self,
        picture: Strip,
        status: Array,
        earlier: Strip | None = None,
        set_speed: float = TOWN_SPEED,
        target_point: Array | None = None,
    ) -> Candidates:
        """For an earlier picture or a target point that is not given, the policy gets zeros."""


@dataclass
class CheckpointInference:
    device: torch.device
    heads: tuple[str, ...]
    network: Network
    segment: Segment | None
    config: PolicyConfig

    def __post_init__(self) -> None:
        self._untrained = np.array([0 if head in self.heads else np.nan for head in HEADS], np.float32)

    def __str__(self) -> str:
        return f"{self.network}; the segmenter: {self.segment}" if self.segment else str(self.network)

    @property
    def takes_set_speed(self) -> bool:
        return self.segment is not None

    def read(self, strip: Strip) -> Strip:
        return self.segment(strip) if self.segment else strip

    def __call__(
        self,
        picture: Strip,
        status: Array,
        earlier: Strip | None = None,
        set_speed: float = TOWN_SPEED,
        target_point: Array | None = None,
    ) -> Candidates:
        classes = on_host(picture) if self.segment else None
        if self.segment or self.config.motion:
            picture = _with_earlier(picture, earlier)
        if self.segment:
            status = np.append(status, np.float32(set_speed))
        elif self.config.target_point:
            status = np.concatenate([status, np.zeros(2) if target_point is None else target_point], dtype=np.float32)
        poses, scores, rewards = self.network(picture, status)
        return Candidates(poses, scores + self._untrained, rewards, classes)


def _with_earlier(picture: Strip, earlier: Strip | None) -> Strip:
    if isinstance(picture, torch.Tensor):
        before = torch.zeros_like(picture) if earlier is None else torch.as_tensor(earlier, device=picture.device)
        return torch.cat([picture, before], -1)
    return np.asarray(cv2.merge([picture, np.zeros_like(picture) if earlier is None else on_host(earlier)]))


def on_host(strip: Strip) -> Array:
    return strip.numpy(force=True) if isinstance(strip, torch.Tensor) else strip
