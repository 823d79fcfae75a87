"""What a planner asks of any weights, and how a checkpoint's networks answer it on any device."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np
import torch

from emplan_ros.core.geometry import Array
from emplan_ros.core.pace import TOWN_SPEED
from emplan_ros.core.plan import HEADS, Candidates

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
        self, picture: Strip, status: Array, earlier: Strip | None = None, set_speed: float = TOWN_SPEED
    ) -> Candidates:
        """Where there is no earlier picture, the policy gets a black one."""


@dataclass
class CheckpointInference:
    device: torch.device
    heads: tuple[str, ...]
    network: Network
    segment: Segment | None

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
        self, picture: Strip, status: Array, earlier: Strip | None = None, set_speed: float = TOWN_SPEED
    ) -> Candidates:
        classes = on_host(picture) if self.segment else None
        if classes is not None:
            picture = np.dstack([classes, np.zeros_like(classes) if earlier is None else earlier])
            status = np.append(status, np.float32(set_speed))
        poses, scores, rewards = self.network(picture, status)
        return Candidates(poses, scores + self._untrained, rewards, classes)


def on_host(strip: Strip) -> Array:
    return strip.numpy(force=True) if isinstance(strip, torch.Tensor) else strip
