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
from emplan_ros.dataset.sample import NO_ROUTE
from emplan_ros.dataset.sample import Split as Use
from emplan_ros.logs.navsim.filters import official_validation_logs
from emplan_ros.logs.navsim.follow_ups import FUTURE_FRAMES_V2
from emplan_ros.logs.navsim.log import CAMERAS, CurrentFrame, Log
from emplan_ros.logs.navsim.scenes import FUTURE_FRAMES, future_frames, logged_scenes
from emplan_ros.logs.navsim.splits import Split, SplitPart
from emplan_ros.scenes.bev import paint_bev
from emplan_ros.scoring.metric import Metric
from emplan_ros.sensors.strip import FrameError, StripBuilder

_VALIDATION_FRACTION = 0.2  # about that of navtrain's official lists


def prepare_navsim(
    split: Split,
    folder: Path,
    strip_size: tuple[int, int],
    validation_fraction: float | None = None,
    workers: int | None = None,
) -> Report:
    """Write a sample for each scene. A test split that is not whole is an error, since it would flatter its score."""
    for sensors in [split.sensors, split.follow_up_sensors] if split.is_two_stage else [split.sensors]:
        if not sensors.is_dir():
            raise InputError(f"{sensors} is missing. Download the camera images of {split.name}.")
    if split.future_frames < FUTURE_FRAMES and not split.is_test:
        raise InputError(f"Labels for {split.name} need five seconds. Set num_future_frames to {FUTURE_FRAMES}.")
    uses = _uses(split, validation_fraction)
    tokens = "\n".join(sorted(split.filter.tokens or ()))
    settings: dict[str, object] = {
        "split": split.name,
        "window": [split.filter.num_history_frames, split.filter.num_future_frames, split.filter.frame_interval],
        "has_route": split.filter.has_route,
        "tokens_sha256": hashlib.sha256(tokens.encode()).hexdigest(),
        "validation_logs": [log for log, use in uses.items() if use == "val"],
        "scenes_v2": split.future_frames >= FUTURE_FRAMES_V2,
    }
    if split.is_two_stage:
        settings |= {"groups": split.groups, "second_stage": sorted(split.second_stage_tokens)}
    parts, shared = split.parts(), split.for_worker()
    # The rig is representative: each strip is cut from its own car's images.
    rig = transfuser_rig(*Log(split.logs[0]).cameras(0))
    manifest = Manifest("navsim", rig, strip_size, Vehicle(), tuple(uses), settings)
    jobs = {part.name: partial(_samples, part, shared, uses.get(part.name, "test"), strip_size) for part in parts}
    report = write_dataset(folder, manifest, jobs, workers, retry=True)
    try:
        split.require_all([*Dataset(folder).tokens, *(problem.where for problem in report.problems)])
    except InputError as error:
        replace(Manifest.load(folder), finished=False).save(folder)  # so that nothing takes it for the whole split
        raise InputError(f"{error}\n{folder} is unusable: delete it before the next attempt.") from error
    if split.is_test and (problems := [problem for problem in report.problems if problem.cause != NO_ROUTE]):
        first = problems[0]
        raise InputError(
            f"{split.name} is not whole: {len(problems)} left out, all listed in {folder / 'summary.json'}.\n"
            f"Download the files again and repeat this command. The first is {first.where}: {first.cause}"
        )
    return report


def _uses(split: Split, validation_fraction: float | None) -> dict[str, Use]:
    logs = [log.stem for log in split.logs]
    if split.is_test:
        return dict.fromkeys(logs, "test")
    if validation_fraction is None and split.name == "navtrain":
        official = official_validation_logs()
        return {log: "val" if log in official else "train" for log in logs}
    fraction = _VALIDATION_FRACTION if validation_fraction is None else validation_fraction
    return {log: split_of(log, fraction) for log in logs}


def _samples(part: SplitPart, split: Split, use: Use, strip_size: tuple[int, int]) -> Iterator[Sample | Problem]:
    def sample(moment: CurrentFrame) -> Sample | Problem:
        strip = _strip(moment, split, strip_size)
        if isinstance(strip, Problem):
            return strip
        return Sample(moment.token, moment.log.name, use, strip, moment.log.status(moment.frame))

    # Training does not use reactive traffic, whose lanes would take as much room as the pictures.
    v1, v2 = Metric(), Metric("epdms", "replay" if use == "train" else "reactive")
    metrics, moments = (
        [each for each in (v1, v2) if split.future_frames >= future_frames(each)],
        list(split.moments(part)),
    )
    if not metrics:
        yield from map(sample, moments)
        return
    yield from (Problem(moment.token, NO_ROUTE) for moment in moments if not moment.has_route)
    for batch in logged_scenes((moment for moment in moments if moment.has_route), split.maps, *metrics):
        for logged in batch:
            made, (log, frame, _, is_follow_up) = sample(logged.moment), logged.moment
            if isinstance(made, Sample):
                made = replace(
                    made,
                    expert=None if is_follow_up else log.human(frame),
                    bev=paint_bev(logged.road_map, log.boxes(frame), log.poses[frame]),
                    scene=logged.scenes.get(v1),
                    reference=logged.references[metrics[0]],
                    scene_v2=logged.scenes[v2],
                    origin=logged.moment.origin,
                )
            yield made


def _strip(moment: CurrentFrame, split: Split, size: tuple[int, int]) -> Array | Problem:
    files, cameras = dict(zip(CAMERAS, split.images(moment), strict=True)), tuple(moment.log.cameras(moment.frame))
    if missing := [str(file) for file in files.values() if not file.is_file()]:
        return Problem(moment.token, f"missing {', '.join(missing)}")
    try:
        return np.asarray(_builder(cameras, size)([file.read_bytes() for file in files.values()]))
    except FrameError as error:
        return Problem(moment.token, f"damaged {files[error.fault.source]}: {error.fault.text.partition(';')[0]}")


@lru_cache(maxsize=4)
def _builder(cameras: tuple[Camera, Camera, Camera], size: tuple[int, int]) -> StripBuilder:
    return StripBuilder(transfuser_rig(*cameras), size, cameras)
