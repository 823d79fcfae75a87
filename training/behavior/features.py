"""The tokenizer's inputs for each lesson: computed when they are needed, or once, to disk."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from emplan_ros.behavior.config import BehaviorConfig
from emplan_ros.behavior.encoder import ImageEncoder
from emplan_ros.behavior.measurements import measure
from emplan_ros.behavior.tokenizer import Tokenizer, Whitening, views_of
from emplan_ros.core.files import atomic_path
from emplan_ros.core.geometry import Array
from emplan_ros.core.progress import progress
from emplan_ros.dataset import Dataset
from emplan_ros.dataset.sample import Sample
from emplan_ros.policy.model import digest
from emplan_ros.training.behavior.lessons import Lessons, percept_of
from emplan_ros.training.behavior.mirror import mirror_views, mirrored_percept, mirrored_points, mirrored_status

_log = logging.getLogger(__name__)
_FILE_ROWS = 256
_FITTED_PATCHES = 60_000
_PATCHES_A_PASS = 1024

TokenizerInputs = tuple[Tensor, Tensor, Tensor, Any]  # the tokenizer's arguments


class LessonBatch(NamedTuple):
    indices: Array  # of the lessons
    mirrored: Array  # 1 or 0 for each
    seen: Array  # the views, or their cached features
    status: Array
    measured: Array
    clouds: list[Any] | None


class LessonLoader:
    """The host's share of the work. It holds no model and no open file, so it can be sent to a loader's process."""

    def __init__(self, lessons: Lessons, config: BehaviorConfig) -> None:
        self.lessons, self._config = lessons, config
        self.folders: list[Path] = []  # of each dataset's cache, if there is one

    def batch(self, indices: Array, mirrored: Array | None = None) -> LessonBatch:
        lessons, mirrored = self.lessons, np.zeros_like(indices) if mirrored is None else mirrored
        places = [lessons.places[index] for index in indices]
        pictures, measured = zip(*(self._read(*place) for place in places), strict=True)
        clouds: list[Any] | None = None
        if self._config.lidar:
            clouds = [lessons.datasets[which].cloud(row) for which, row in places]
        seen, status = np.empty((len(places), *pictures[0].shape), pictures[0].dtype), lessons.status[indices]
        for at, picture in enumerate(pictures):
            if not mirrored[at]:
                seen[at] = picture
                continue
            mirror_views(picture, lessons.datasets[0].manifest.rig, seen[at])
            status[at] = mirrored_status(status[at])
            if clouds:
                clouds[at] = mirrored_points(clouds[at])
        return LessonBatch(
            indices, mirrored, seen, status, np.array(measured)[np.arange(len(places)), mirrored], clouds
        )

    def _read(self, which: int, row: int) -> tuple[Array, Array]:
        if not self.folders:
            return _prepared(self.lessons.datasets[which][row], self._config)
        seen, measured = _mapped(self.folders[which], row // _FILE_ROWS)
        return seen[row % _FILE_ROWS], measured[row % _FILE_ROWS]


class Features:
    def __init__(
        self, lessons: Lessons, tokenizer: Tokenizer, encoder: ImageEncoder | None, device: torch.device
    ) -> None:
        self.lessons, self.loader, self.device = lessons, LessonLoader(lessons, tokenizer.config), device
        self._tokenizer, self._encoder = tokenizer, encoder

    def cache(self, folder: Path) -> None:
        """Files that exist are kept, so this resumes."""
        config, whitening = self._tokenizer.config, self._encoder and digest(self._tokenizer.whitening)
        for dataset in self.lessons.datasets:
            own = folder / _key(config, dataset.digest(), whitening, config.lane_ranges, config.planner_speeds)
            numbers = range(-(-len(dataset) // _FILE_ROWS))
            if missing := [number for number in numbers if not all(map(Path.exists, _paths(own, number)))]:
                _log.info(f"Encoding the pictures of {dataset.folder}.")
            for number in progress(missing, "Encoding"):
                rows = range(len(dataset))[number * _FILE_ROWS :][:_FILE_ROWS]
                seen, measured = map(np.array, zip(*(_prepared(dataset[row], config) for row in rows), strict=True))
                if self._encoder:
                    seen = self._encode(seen).half().cpu().numpy()
                for path, array in zip(_paths(own, number), (seen, measured), strict=True):
                    with atomic_path(path) as partial, partial.open("wb") as file:
                        np.lib.format.write_array(file, array)
            self.loader.folders.append(own)
        _mapped.cache_clear()

    def __call__(self, batch: LessonBatch) -> TokenizerInputs:
        seen, status, measured = (
            torch.as_tensor(each, device=self.device) for each in (batch.seen, batch.status, batch.measured)
        )
        if self._encoder:
            seen = seen.float() if self.loader.folders else self._encode(batch.seen)
        return seen, status, measured, batch.clouds

    def _encode(self, views: Array) -> Tensor:
        assert self._encoder
        whitening = self._tokenizer.whitening.to(self.device)
        return torch.cat([whitening(features) for features in _passes(self._encoder, views)])


def fit_whitening(whitening: Whitening, encoder: ImageEncoder, dataset: Dataset, folder: Path) -> None:
    """It is kept with the features, since another machine may give its components other signs."""
    path = folder / f"{_key(encoder.config, dataset.digest())}.safetensors"
    if not path.exists():
        count = max(_FITTED_PATCHES // (encoder.patches * encoder.config.panels), 16)
        rows = np.unique(np.linspace(0, len(dataset) - 1, count).astype(int))
        views = np.array([views_of([dataset[row].strip], encoder.config) for row in rows])
        whitening.fit(torch.cat([part.cpu() for part in _passes(encoder, views)]).flatten(0, 2))
        with atomic_path(path) as partial:
            partial.write_bytes(safetensors.torch.save(whitening.state_dict()))
    whitening.load_state_dict(safetensors.torch.load_file(path))


def _prepared(sample: Sample, config: BehaviorConfig) -> tuple[Array, Array]:
    """Its views, and [2, size] measurements: of itself and of its mirror image."""
    percept = percept_of(sample)
    return views_of(percept.strips, config), np.array(
        [measure(each, config) for each in (percept, mirrored_percept(percept))]
    )


def _paths(folder: Path, number: int) -> Sequence[Path]:
    return [folder / f"{number:06d}-{part}.npy" for part in ("seen", "measured")]


@lru_cache(maxsize=256)  # each holds a file open
def _mapped(folder: Path, number: int) -> tuple[Array, Array]:
    seen, measured = _paths(folder, number)
    return np.asarray(np.load(seen, mmap_mode="r")), np.load(measured)


def _passes(encoder: ImageEncoder, views: Array) -> Iterator[Tensor]:
    """On a CPU, few enough at a time to stay in its cache."""
    size = 16 if encoder.mean.is_cuda else max(_PATCHES_A_PASS // (encoder.patches * encoder.config.panels * 2), 1)
    return (encoder(part) for part in torch.from_numpy(views).split(size))


def _key(config: BehaviorConfig, *others: object) -> str:
    described = config.encoder, config.encoder_layers, config.view_size, config.components, config.frames_read, *others
    return hashlib.sha256(repr(described).encode()).hexdigest()[:16]
