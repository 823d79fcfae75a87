"""Bags into a dataset: what the cameras saw, labelled with where the car then drove and what its LiDAR saw."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

from emplan_ros.core.device import WORKERS_A_GPU, choose_device
from emplan_ros.core.errors import InputError
from emplan_ros.core.faults import Code
from emplan_ros.core.geometry import to_local
from emplan_ros.core.pace import speeds_along
from emplan_ros.core.rig import Rig
from emplan_ros.dataset import Job, Manifest, Problem, Report, Sample, Split, write_dataset
from emplan_ros.logs.bags.ahead import read_ahead
from emplan_ros.logs.bags.driven import ENDED
from emplan_ros.logs.bags.identity import Identity, group_into_drives
from emplan_ros.logs.bags.inputs import Choices, Inputs, find_inputs, find_lidar
from emplan_ros.logs.bags.left_out import LeftOut, Span, find_engagement, match_stretches, self_driven
from emplan_ros.logs.bags.reader import Bag, find_bags
from emplan_ros.logs.bags.recording import BY_DESIGN, Recording
from emplan_ros.logs.bags.sweeps import Sweeps
from emplan_ros.logs.bags.turning import turned, way_back
from emplan_ros.planning.planner import tuned_segmenter
from emplan_ros.policy.model import Policy, digest
from emplan_ros.runs.bag_classes import BagClasses
from emplan_ros.sensors.calibration import Calibration
from emplan_ros.sensors.observer import Observer
from emplan_ros.sensors.strip import FrameError

_PARKED_PERIOD_NS = 5 * 10**9
_TURNS = (0, 1, 0, -2 / 3, 0, 1 / 3, 0, -1, 0, 2 / 3, 0, -1 / 3)  # of the largest angle, sample after sample


@dataclass(frozen=True)
class _Labelling:
    """Of one bag."""

    identity: Identity
    split: Split
    lidar: str | None
    calibration: Calibration
    rig: Rig
    turn_degrees: float
    segmented_for: Policy | None
    device: str
    engagement: list[str]  # the topics that tell when the planner drove
    listed: list[Span]


def prepare_bags(
    paths: Sequence[Path],
    output: Path,
    rig: Rig,
    strip_size: tuple[int, int],
    choices: Choices,
    calibration: Calibration,
    rate_hz: float,
    validation_fraction: float,
    workers: int | None,
    turn_degrees: float = 0.0,
    segmented_for: Policy | None = None,
    device: str = "auto",
    engaged: str | None = None,
    leave_out: Mapping[str, list[Span]] | None = None,
) -> Report:
    """An unusable bag is an error where it was named, and is listed as left out where it was found in a folder.

    With `segmented_for`, the dataset holds that policy's class pictures in place of strips.
    """
    found = [find_bags(path) for path in paths]
    drives: dict[Identity, tuple[Bag, Inputs, str | None, list[str], bool]] = {}
    listed = match_stretches(leave_out or {}, [bag for bags in found for bag in bags])
    unusable: list[Problem] = []
    for bag, named in ((bag, len(bags) == 1) for bags in found for bag in bags):
        try:
            inputs, lidar = find_inputs(bag, choices, guided=False), find_lidar(bag, choices.lidar)
            identity, engagement = Identity.of(bag, inputs.cameras[0]), find_engagement(bag, engaged)
        except InputError as error:
            if named:
                raise
            unusable.append(_problem(bag, error))
            continue
        if twin := next((known for known in drives if known[1:] == identity[1:]), None):
            unusable.append(Problem(str(bag.path), f"a copy of {twin.name}"))
            listed.setdefault(drives[twin][0].path, []).extend(listed.get(bag.path, []))
        else:
            drives[identity] = bag, inputs, lidar, engagement, named
    if not drives:
        raise InputError(f"{unusable[0].where}: {unusable[0].cause}")

    splits = split_by_drive(list(drives), validation_fraction)
    jobs: dict[str, Job] = {"unusable bags": partial(iter, unusable)} if unusable else {}
    for identity, (bag, inputs, lidar, engagement, named) in drives.items():
        new_observer = partial(Observer, rig, strip_size, inputs.cameras, calibration, max_rate_hz=rate_hz)
        turn = turn_degrees if splits[identity] == "train" else 0.0
        labelling = _Labelling(
            identity,
            splits[identity],
            lidar,
            calibration,
            rig,
            turn,
            segmented_for,
            device,
            engagement,
            listed.get(bag.path, []),
        )
        jobs[str(identity)] = partial(_job, bag, inputs, new_observer, labelling, named)
    settings = {"topics": choices, "calibration": calibration, "rate": rate_hz, "validation": validation_fraction}
    settings |= {"turn": turn_degrees, "engaged": engaged, "leave_out": repr(leave_out) if leave_out else None}
    if segmented_for and segmented_for.segmenter_head:
        settings["segmenter"], strip_size = digest(segmented_for.segmenter_head)[:16], segmented_for.config.input_size
        if choose_device(device).type == "cuda":
            workers = workers or WORKERS_A_GPU
    sources = tuple(map(str, drives))
    manifest = Manifest("bag", rig, strip_size, calibration.vehicle, sources, msgspec.to_builtins(settings))
    return write_dataset(output, manifest, jobs, workers)


def split_by_drive(drives: Sequence[Identity], validation_fraction: float) -> dict[Identity, Split]:
    """Whole drives are held out, since neighbouring frames are near copies: one at least, out of three or more."""
    names = group_into_drives(drives)
    digests = sorted(set(names.values()))
    count = round(len(digests) * validation_fraction) or int(len(digests) > 2 and validation_fraction > 0)
    held_out = digests if validation_fraction == 1 else digests[: min(count, len(digests) - 1)]
    return {drive: "val" if names[drive] in held_out else "train" for drive in drives}


def _job(
    bag: Bag, inputs: Inputs, new_observer: Callable[[], Observer], labelling: _Labelling, named: bool
) -> Iterator[Sample | Problem]:
    try:
        recording = Recording.survey(bag, inputs, new_observer)
        yield from _samples(recording, recording.connect(new_observer()), labelling)
    except FrameError as error:  # Some of its samples are made, so it cannot just be left out.
        raise InputError(f"{bag.path}: {error}.") from None
    except InputError as error:
        if named:
            raise
        yield _problem(bag, error)


def _samples(recording: Recording, observer: Observer, labelling: _Labelling) -> Iterator[Sample | Problem]:
    identity = labelling.identity
    sweeps = Sweeps(recording, labelling.lidar, labelling.calibration) if labelling.lidar else None
    policy = labelling.segmented_for
    segment = policy and tuned_segmenter(policy, choose_device(labelling.device))
    classes = BagClasses(labelling.rig, segment) if segment else None
    left_out: Counter[str] = Counter()
    unwanted = LeftOut(self_driven(recording.bag, labelling.engagement), labelling.listed)
    parked_ns = None  # when the last sample was taken, if the car has stood since
    sets = ((arrival, observer.add(topic, message, arrival)) for topic, arrival, message in recording.messages())
    for number, (arrival_ns, frames) in enumerate(read_ahead((at, frames) for at, frames in sets if frames)):
        if why := unwanted.cause((arrival_ns - recording.bag.span_ns[0]) * 1e-9):
            left_out[why] += 1
            continue
        future = recording.driven.future(frames.stamp_ns, arrival_ns)
        # Where the bag ends, the waypoints that it still holds are learnt, and the rest are masked.
        if future.flaw and (future.flaw != ENDED or np.isnan(future.poses[1]).any()):
            left_out[future.flaw] += 1
            continue
        # The end of a wait is thinned as the rest is, or most samples at a red light would show the car setting off.
        if future.waiting and parked_ns is not None and abs(frames.stamp_ns - parked_ns) < _PARKED_PERIOD_NS:
            left_out["parked, and thinned out"] += 1
            continue
        parked_ns = frames.stamp_ns if future.waiting else None
        try:
            seen = observer.observe(frames, recording.driven.command(frames.stamp_ns, arrival_ns, frames.ego.pose))
        except FrameError as error:
            if error.fault.code == Code.MIRRORED:  # So were the samples before the bend that showed it.
                raise
            continue  # the observer counts it
        token = f"{identity.digest}-{identity.end_ns}-{number:06d}"
        expert = to_local(frames.ego.pose, future.poses[1:])
        angle, straight = np.radians(labelling.turn_degrees) * _TURNS[number % len(_TURNS)], seen
        if angle:
            seen = turned(seen, frames, labelling.rig, angle)
            expert = way_back(future.poses, seen.ego.pose, seen.ego.velocity[0])
        scene = sweeps.scene(frames.stamp_ns, arrival_ns, seen.ego) if sweeps and not future.flaw else None
        strip, status = seen.pixels, seen.status
        if classes:
            # A held-out sample must not be told what is to come.
            coming = np.nanmax(speeds_along(future.poses, 0.0)) if labelling.split == "train" else 0.0
            strip, status = classes.inputs(straight, frames, angle, float(coming))
        yield Sample(token, str(identity), labelling.split, strip, status, expert, scene=scene)
    where = str(recording.bag.path)
    yield from (Problem(where, note) for note in recording.bag.notes)
    yield from (Problem(where, f"{count} of its moments: {cause}") for cause, count in left_out.items())
    for cause, count in sweeps.unjudged.items() if sweeps else ():
        yield Problem(where, f"the scenes of {count} of its samples: {cause}")
    if sweeps and sweeps.disputed:
        cause = "the driven path itself fails it (a tight bend, or a wrong vehicle in --calibration)"
        yield Problem(where, f"the TTC labels of {sweeps.disputed} of its samples: {cause}")
    skipped = {cause: count for cause, count in observer.skipped.items() if count and cause not in BY_DESIGN}
    yield from (Problem(where, f"{count} of its frames: {cause}") for cause, count in skipped.items())
    yield from (Problem(where, f"{row['code']}: {row['source']}: {row['text']}") for row in observer.refusals.rows)


def _problem(bag: Bag, error: InputError) -> Problem:
    return Problem(str(bag.path), str(error).removeprefix(f"{bag.path}: "))
