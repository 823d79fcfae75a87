"""From a NAVSIM download to a dataset."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from emplan_ros.core.camera import Camera
from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import Array
from emplan_ros.core.rig import transfuser_rig
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.dataset import Dataset, Manifest, Problem, Report, Sample, split_of, write_dataset
from emplan_ros.dataset.sample import Split as Part
from emplan_ros.logs.navsim.log import CAMERAS, Log
from emplan_ros.logs.navsim.scenes import FUTURE_FRAMES, logged_scenes
from emplan_ros.logs.navsim.splits import FOLDERS, Split, official_validation_logs
from emplan_ros.scenes.bev import paint_bev
from emplan_ros.sensors.strip import FrameError, StripBuilder

_TEST_FOLDERS = ("test", "private_test_e2e")
_VALIDATION_FRACTION = 0.2  # about that of navtrain's official lists


def prepare_navsim(
    split: Split,
    folder: Path,
    strip_size: tuple[int, int],
    validation_fraction: float | None = None,
    workers: int | None = None,
) -> Report:
    """Write a sample for each scene. A test split that is not whole is an error, since it would flatter its score."""
    if not split.sensors.is_dir():
        raise InputError(f"{split.sensors} is missing. Download the camera images of {split.name}.")
    if split.filter.num_future_frames < FUTURE_FRAMES and FOLDERS[split.name] not in _TEST_FOLDERS:
        raise InputError(f"Labels for {split.name} need five seconds. Set num_future_frames to {FUTURE_FRAMES}.")
    parts = _parts(split, validation_fraction)
    tokens = "\n".join(sorted(split.filter.tokens or ()))
    settings = {
        "split": split.name,
        "window": [split.filter.num_history_frames, split.filter.num_future_frames, split.filter.frame_interval],
        "has_route": split.filter.has_route,
        "tokens_sha256": hashlib.sha256(tokens.encode()).hexdigest(),
        "validation_logs": [log for log, part in parts.items() if part == "val"],
    }
    rig = transfuser_rig(*Log(split.logs[0]).cameras(0))  # representative: each strip is cut from its own car's images
    manifest = Manifest("navsim", rig, strip_size, Vehicle(), tuple(parts), settings)
    shared = replace(split, logs=())
    jobs = {log.stem: partial(_samples, log, shared, parts[log.stem], strip_size) for log in split.logs}
    report = write_dataset(folder, manifest, jobs, workers, retry=True)
    try:
        split.require_all([*Dataset(folder).tokens, *(problem.where for problem in report.problems)])
    except InputError as error:
        replace(Manifest.load(folder), finished=False).save(folder)  # so that nothing takes it for the whole split
        raise InputError(f"{error}\n{folder} is unusable: delete it before the next attempt.") from error
    if report.problems and "test" in parts.values():
        first = report.problems[0]
        raise InputError(
            f"{split.name} is not whole: {len(report.problems)} left out, all listed in {folder / 'summary.json'}.\n"
            f"Download the files again and repeat this command. The first is {first.where}: {first.cause}"
        )
    return report


def _parts(split: Split, validation_fraction: float | None) -> dict[str, Part]:
    logs = [log.stem for log in split.logs]
    if FOLDERS[split.name] in _TEST_FOLDERS:
        return dict.fromkeys(logs, "test")
    if validation_fraction is None and split.name == "navtrain":
        official = official_validation_logs()
        return {log: "val" if log in official else "train" for log in logs}
    fraction = _VALIDATION_FRACTION if validation_fraction is None else validation_fraction
    return {log: split_of(log, fraction) for log in logs}


def _samples(path: Path, split: Split, part: Part, strip_size: tuple[int, int]) -> Iterator[Sample | Problem]:
    log = Log(path)
    frames = list(split.filter.frames(log))

    def sample(frame: int) -> Sample | Problem:
        strip = _strip(log, frame, split.sensors, strip_size)
        if isinstance(strip, Problem):
            return strip
        return Sample(log.tokens[frame], path.stem, part, strip, log.status(frame))

    if split.filter.num_future_frames < FUTURE_FRAMES:
        yield from map(sample, frames)
        return
    for batch in logged_scenes(log, frames, split.maps):
        for logged in batch:
            frame, made = logged.frame, sample(logged.frame)
            if isinstance(made, Sample):
                bev = paint_bev(logged.road_map, log.boxes(frame), log.poses[frame])
                made = replace(made, expert=log.human(frame), bev=bev, scene=logged.scene, reference=logged.reference)
            yield made


def _strip(log: Log, frame: int, sensors: Path, size: tuple[int, int]) -> Array | Problem:
    files = dict(zip(CAMERAS, (sensors / name for name in log.images(frame)), strict=True))
    if missing := [str(file) for file in files.values() if not file.is_file()]:
        return Problem(log.tokens[frame], f"missing {', '.join(missing)}")
    try:
        return np.asarray(_builder(tuple(log.cameras(frame)), size)([file.read_bytes() for file in files.values()]))
    except FrameError as error:
        return Problem(log.tokens[frame], f"damaged {files[error.fault.source]}: {error.fault.text.partition(';')[0]}")


@lru_cache(maxsize=4)
def _builder(cameras: tuple[Camera, Camera, Camera], size: tuple[int, int]) -> StripBuilder:
    return StripBuilder(transfuser_rig(*cameras), size, cameras)
