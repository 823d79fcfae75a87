"""Which samples a step sees. It depends on the seed and the step alone, so neither resuming nor more GPUs change it."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import Array
from emplan_ros.core.rig import Rig
from emplan_ros.dataset import Dataset, Split
from emplan_ros.dataset.sample import cut_or_padded
from emplan_ros.policy.config import PolicyConfig
from emplan_ros.scoring import Scene
from emplan_ros.training.passes import MicroBatches

AUGMENTATION_DRAWS = 13


class PolicyBatch(NamedTuple):
    strip: Tensor  # uint8 [B, H, W, 3 or 6]
    status: Tensor  # [B, 8 to 10]
    expert: Tensor  # [B, 8, 3]; zeros where not known
    expert_known: Tensor  # bool [B, 8]
    bev: Tensor  # uint8 [B, *map_size]
    has_bev: Tensor  # bool [B]
    simulated: Tensor  # bool [B]
    augmentation_draws: Tensor  # [B, AUGMENTATION_DRAWS] in [0, 1)
    label_draws: Tensor  # [B, N] in [0, 1)

    def to(self, device: torch.device) -> "PolicyBatch":
        return PolicyBatch(*(tensor.to(device, non_blocking=True) for tensor in self))


class Samples:
    """The labelled samples of one split of several datasets. A dataset that is given twice counts twice."""

    def __init__(self, folders: Sequence[Path], split: Split, v2: bool = False) -> None:
        self.v2 = v2  # whether batches hold the scenes of NAVSIM v2
        self.datasets = [Dataset(folder, split) for folder in folders]
        self.rows = [np.flatnonzero(dataset.has("expert")) for dataset in self.datasets]
        self._index = np.concatenate([np.c_[np.full_like(rows, i), rows] for i, rows in enumerate(self.rows)])
        self.has_bev = any(dataset.has("bev").any() for dataset in self.datasets)
        with_scenes = [dataset for dataset in self.datasets if dataset.has("scene").any()]
        if v2 and (lacking := [dataset.folder for dataset in with_scenes if not dataset.has("scene_v2").all()]):
            raise InputError(f"{lacking[0]} has no v2 scenes to label. Make them with `emplan prepare navsim`.")
        self.has_scenes = bool(with_scenes)
        firsts = [dataset[0] for dataset in self.datasets if len(dataset)]
        self.has_earlier = all(sample.strip.shape[-1] == 6 for sample in firsts)
        self.has_target_points = all(len(sample.status) == 10 for sample in firsts)
        self.rig = self.datasets[0].manifest.rig
        self.vehicle = (with_scenes or self.datasets)[0].manifest.vehicle
        for dataset in self.datasets:
            if not same_view(dataset.manifest.rig, self.rig):
                raise InputError(
                    f"{dataset.folder} shows another camera rig than {folders[0]}. Train on one at a time."
                )
            if dataset in with_scenes and dataset.manifest.vehicle != self.vehicle:
                raise InputError(f"{dataset.folder} is of another vehicle than the rest. Train on one at a time.")

    def __len__(self) -> int:
        return len(self._index)

    def tokens(self, indices: Array) -> list[str]:
        return [self.datasets[which][row].token for which, row in self._index[indices]]

    def batch(
        self, indices: Array, config: PolicyConfig, draws: Array | None = None
    ) -> tuple[PolicyBatch, list[Scene | None]]:
        """`draws` is [B, AUGMENTATION_DRAWS + N] uniform numbers."""
        samples = [self.datasets[which][row] for which, row in self._index[indices]]
        if draws is None:
            draws = np.zeros((len(samples), AUGMENTATION_DRAWS + config.anchors), np.float32)
        experts = np.array([sample.expert for sample in samples])
        blank = np.zeros(config.map_size, np.uint8)
        arrays = (
            [cut_or_padded(sample.strip, config.input_channels) for sample in samples],
            [cut_or_padded(sample.status, config.status_size) for sample in samples],
            np.nan_to_num(experts),
            np.isfinite(experts[..., 0]),
            [blank if sample.bev is None else reduce_map(sample.bev, config.map_size) for sample in samples],
            [sample.bev is not None for sample in samples],
            [self.datasets[which].manifest.kind == "sim" for which, _ in self._index[indices]],
            draws[:, :AUGMENTATION_DRAWS],
            draws[:, AUGMENTATION_DRAWS:],
        )
        scenes = [sample.scene_v2 if self.v2 else sample.scene for sample in samples]
        return PolicyBatch(*(torch.from_numpy(np.array(array)) for array in arrays)), scenes


class Passes(MicroBatches):
    """Shuffled epochs follow each other without a gap."""

    def __init__(
        self, samples: Samples, config: PolicyConfig, seed: int, batch_size: int, micro_batch: int, processes: int
    ) -> None:
        super().__init__(batch_size, micro_batch, processes)
        self.samples, self.config, self.seed = samples, config, seed
        self._orders: dict[int, Array] = {}

    def load(self, step: int, share: Array) -> tuple[PolicyBatch, list[Scene | None]]:
        shape = (self.batch_size, AUGMENTATION_DRAWS + self.config.anchors)
        draws = np.random.default_rng([self.seed, 1, step]).random(shape, np.float32)
        return self.samples.batch(self.indices(step)[share], self.config, draws[share])

    def tokens(self, step: int) -> list[str]:
        return self.samples.tokens(self.indices(step))

    def indices(self, step: int) -> Array:
        """The whole batch of a step, counted from 0."""
        epochs, places = np.divmod(step * self.batch_size + np.arange(self.batch_size), len(self.samples))
        self._orders = {
            epoch: self._orders[epoch] if epoch in self._orders else self._shuffled(epoch) for epoch in set(epochs)
        }
        return np.array([self._orders[epoch][place] for epoch, place in zip(epochs, places, strict=True)])

    def _shuffled(self, epoch: int) -> Array:
        return np.random.default_rng([self.seed, 0, epoch]).permutation(len(self.samples))


def reduce_map(bev: Array, size: tuple[int, int]) -> Array:
    """The highest class in each coarser cell. Classes rise from background to pedestrian, so small things survive."""
    for axis, cells in enumerate(size):
        factor = bev.shape[axis] // cells
        if factor > 1:
            bev = np.maximum.reduce([bev[(slice(None),) * axis + (slice(i, None, factor),)] for i in range(factor)])
    return bev


def same_view(first: Rig, second: Rig) -> bool:
    """Whether two rigs differ by no more than two cars of one fleet do: 5 degrees and 25 cm."""

    def view(rig: Rig) -> tuple[Array, Array]:
        ends = np.array([[0, 0.5], [1, 0.5]])
        rays = [p.camera.rays(ends * [p.width, p.height] + [p.left, p.top]) for p in rig.panels]
        return np.array(rays), np.array([camera.position[2] - rig.road_z for camera in rig.cameras])

    if len(first.panels) != len(second.panels):
        return False
    (rays, heights), (other_rays, other_heights) = view(first), view(second)
    return bool(
        (rays * other_rays).sum(-1).min() > math.cos(math.radians(5)) and max(abs(heights - other_heights)) < 0.25
    )
