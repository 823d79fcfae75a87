"""The frozen encoder's whitened features of each lesson: computed when they are needed, or once, to disk."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from emplan_ros.behavior.encoder import ImageEncoder
from emplan_ros.behavior.tokenizer import Whitening
from emplan_ros.core.files import atomic_path
from emplan_ros.core.geometry import Array
from emplan_ros.core.progress import progress
from emplan_ros.dataset import Dataset
from emplan_ros.policy.model import digest
from emplan_ros.training.behavior.lessons import Lessons, percept_of

_FILE_ROWS = 256
_FITTED_PATCHES = 60_000
_PATCHES_A_PASS = 1024


class Batch(NamedTuple):
    indices: Array  # of the lessons
    seen: Array  # cached features, or else the strips
    clouds: list[Array] | None


class Features:
    def __init__(self, lessons: Lessons, encoder: ImageEncoder, whitening: Whitening) -> None:
        self.lessons, self._encoder, self._whitening = lessons, encoder, whitening
        self._files: list[list[Array]] = []

    def cache(self, folder: Path, say: Callable[[str], None]) -> None:
        """Files that exist are kept, so this resumes."""
        for dataset in self.lessons.datasets:
            name = _key(self._encoder, dataset.digest(), digest(self._whitening))
            paths = {row: folder / name / f"{row:08d}.npy" for row in range(0, len(dataset), _FILE_ROWS)}
            if missing := [row for row, path in paths.items() if not path.exists()]:
                say(f"Encoding the pictures of {dataset.folder}.")
            for first in progress(missing, "Encoding"):
                strips = _strips(dataset, range(first, min(first + _FILE_ROWS, len(dataset))))
                with atomic_path(paths[first]) as partial, partial.open("wb") as file:
                    np.lib.format.write_array(file, self._encode(strips).half().cpu().numpy())
            self._files.append([np.load(path, mmap_mode="r") for path in paths.values()])

    def batch(self, indices: Array) -> Batch:
        """The host's share of the work, for a loader's process."""
        places = [self.lessons.places[index] for index in indices]
        if self._files:
            seen = np.stack([self._files[which][row // _FILE_ROWS][row % _FILE_ROWS] for which, row in places])
        else:
            seen = _strips(self.lessons, indices)
        lidar = self._encoder.config.lidar
        return Batch(
            indices, seen, [self.lessons.datasets[which].cloud(row) for which, row in places] if lidar else None
        )

    def __call__(self, batch: Batch) -> tuple[Tensor, Tensor, list[Array] | None]:
        """The tokenizer's arguments."""
        device = self._encoder.mean.device
        features = torch.from_numpy(batch.seen).to(device).float() if self._files else self._encode(batch.seen)
        return features, torch.from_numpy(self.lessons.status[batch.indices]).to(device), batch.clouds

    def _encode(self, strips: Array) -> Tensor:
        whitening = self._whitening.to(self._encoder.mean.device)
        return torch.cat([whitening(features) for features in _passes(self._encoder, strips)])


class Noise:
    """Without it the tokenizer learns each picture by heart. Fresh numbers would cost more than the step itself."""

    def __init__(self, size: float) -> None:
        self._size, self._pool = size, torch.empty(0)

    def add_to(self, features: Tensor, random: np.random.Generator) -> None:
        count = features[0].numel()
        if len(self._pool) == 0:
            self._pool = torch.randn(8 * count, generator=torch.Generator().manual_seed(0)).to(features.device)
        for row, first in zip(features, random.integers(7 * count, size=len(features)), strict=True):
            row.add_(self._pool[first : first + count].view_as(row), alpha=self._size)


def fit_whitening(whitening: Whitening, encoder: ImageEncoder, dataset: Dataset, folder: Path) -> None:
    """It is kept with the features, since another machine may give its components other signs."""
    path = folder / f"{_key(encoder, dataset.digest())}.safetensors"
    if not path.exists():
        count = max(_FITTED_PATCHES // (encoder.patches * encoder.config.panels), 16)
        rows = np.unique(np.linspace(0, len(dataset) - 1, count).astype(int))
        whitening.fit(
            torch.cat([part.cpu() for part in _passes(encoder, _strips(dataset, rows)[:, -1:])]).flatten(0, 2)
        )
        with atomic_path(path) as partial:
            partial.write_bytes(safetensors.torch.save(whitening.state_dict()))
    whitening.load_state_dict(safetensors.torch.load_file(path))


def _strips(samples: Dataset | Lessons, rows: "Sequence[int] | Array") -> Array:
    return np.array([percept_of(samples[row]).strips for row in rows])


def _passes(encoder: ImageEncoder, strips: Array) -> Iterator[Tensor]:
    """On a CPU, few enough at a time to stay in its cache."""
    size = 16 if encoder.mean.is_cuda else max(_PATCHES_A_PASS // (encoder.patches * encoder.config.panels * 2), 1)
    return (encoder(part) for part in torch.from_numpy(strips).split(size))


def _key(encoder: ImageEncoder, *others: str) -> str:
    config = encoder.config
    described = config.encoder, config.encoder_layers, config.view_size, config.components, *others
    return hashlib.sha256(repr(described).encode()).hexdigest()[:16]
