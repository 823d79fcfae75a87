"""A whole replay of one bag: the passes, the video, the summary and the report."""

import math
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path

import msgspec
import numpy as np
import torch

from emplan_ros.core.errors import InputError
from emplan_ros.core.files import write_summary
from emplan_ros.core.geometry import Array
from emplan_ros.core.plan import Plan
from emplan_ros.logs.bags.inputs import CLOUD, find_inputs, find_lidar
from emplan_ros.logs.bags.reader import Bag
from emplan_ros.logs.bags.recording import Recording
from emplan_ros.planning.pilot import PlanJob
from emplan_ros.planning.planner import Planner
from emplan_ros.policy.checkpoint import Checkpoint
from emplan_ros.policy.config import PRESETS
from emplan_ros.policy.onnx_policy import PlanningWeights, load_weights
from emplan_ros.reports.moment import ShownMoment
from emplan_ros.reports.replay_page import Pictures, Timeline, write_replay_page
from emplan_ros.reports.replay_pictures import film_writer
from emplan_ros.runs.replay import measures
from emplan_ros.runs.replay.background import in_background
from emplan_ros.runs.replay.gallery import SavedEvents
from emplan_ros.runs.replay.live import LiveRun
from emplan_ros.runs.replay.replay_pass import ReplayPass
from emplan_ros.runs.replay.review import Review
from emplan_ros.runs.replay.rules import RuleScorer
from emplan_ros.runs.replay.settings import ReplaySettings
from emplan_ros.runs.replay.staging import WORST_MOMENTS, publish, staging
from emplan_ros.runs.replay.summary import Summary, paired_displacements, summarise
from emplan_ros.runs.replay.turn import TurnCheck
from emplan_ros.sensors.observer import Observer


@dataclass
class Weights:
    """One checkpoint, whose planners start when they are first needed and then serve bag after bag."""

    name: str
    checkpoint: PlanningWeights
    _planners: list[Planner] = field(default_factory=list)

    @staticmethod
    def load(name: str) -> "Weights":
        return Weights(name, load_weights(name))

    def planners(self, settings: ReplaySettings) -> list[Planner]:
        """One for the true view, and two more where it is turned."""
        while len(self._planners) < (3 if settings.turn_degrees else 1):
            self._planners.append(Planner(self.checkpoint, settings.device, self._threads(), settings.cruise_speed))
        return self._planners

    def _threads(self) -> int | None:
        """A small network is less work than decoding its frames, and loses by sharing a core with that."""
        config = self.checkpoint.policy.config if isinstance(self.checkpoint, Checkpoint) else None
        is_small = config and math.prod(config.strip_size) <= math.prod(PRESETS["small"].strip_size)
        return max(torch.get_num_threads() - 1, 1) if is_small else None


def replay(
    bag: Bag, weights: Sequence[Weights], output: Path, settings: ReplaySettings, one_of_many: bool = False
) -> tuple[Summary, Path]:
    """Plan with one checkpoint, or compare two. Returns the summary, and the folder that holds it."""
    inputs = find_inputs(bag, settings.choices)
    if output.resolve() == bag.path.resolve():
        raise InputError(f"{output}: this is the bag itself. Name another folder with -o.")
    view = weights[0].checkpoint.rig, weights[0].checkpoint.strip_size
    began = time.perf_counter()
    new_observer = partial(Observer, *view, inputs.cameras, settings.calibration)
    recording = Recording.survey(bag, inputs, new_observer, with_progress=not one_of_many)
    lidar, doubts = _mounted_lidar(recording, settings.choices.lidar)
    with staging(output) as staged:
        surveyed = time.perf_counter()
        passes = [_new_pass(recording, each, lidar, settings, not one_of_many) for each in weights]
        began += time.perf_counter() - surveyed  # the planners' start-up does not grow with the bag
        # The second checkpoint goes first, so that its plans are at hand for the pictures.
        for other in passes[1:]:
            other.run(staged, "_second")
            if other.interrupted:
                raise KeyboardInterrupt
        review = _review(passes, lidar, staged, settings)

        summary = summarise([each.name for each in weights], passes, review, settings)
        summary["caveats"] += doubts
        replayed_s, took_s = float(np.ptp(passes[0].moments["second"])), time.perf_counter() - began
        summary |= {"replayed_s": round(replayed_s, 3), "times_real_time": round(replayed_s / took_s, 2)}
        assert review.rig
        events = [event for each in review.lists.values() for event in each.events]
        listed = {name: [event.moment for event in each.events] for name, each in review.lists.items()}
        pictures = Pictures(review.gallery.moments(events), listed, review.rig, view[1], settings.calibration.vehicle)
        write_replay_page(staged / "report.html", bag.name, summary, _timeline(passes, review.live), pictures)
        if one_of_many:
            saved = SavedEvents(review.rig, review.lists["worst"].events)
            (staged / WORST_MOMENTS).write_bytes(msgspec.msgpack.encode(saved))
        write_summary(staged, summary)
        return summary, publish(staged, summary["complete"])


def _mounted_lidar(recording: Recording, chosen: str | None) -> tuple[str | None, list[str]]:
    """The topic, or else any reason for having none. A bag is worth replaying without one that was not asked for."""
    try:
        topic = find_lidar(recording.bag, chosen, scans=True)
        for _, _, sweep in islice(recording.bag.messages([topic] if topic else []), 1):
            if recording.mounting.road_from(frame := sweep.header.frame_id) is None:
                raise InputError(
                    f"{recording.bag.path}: /tf_static does not join {recording.mounting.base_frame} and {frame}, "
                    f"the frame of {topic}. Choose another with --lidar, or give --lidar none."
                )
    except InputError as error:
        if chosen:
            raise
        return None, [f"No obstacle check and no rule scores: {error}"]
    return topic, []


def _new_pass(
    recording: Recording, weights: Weights, lidar: str | None, settings: ReplaySettings, with_progress: bool
) -> ReplayPass:
    planner, *turned = weights.planners(settings)
    turn = TurnCheck(turned, settings.turn_degrees) if turned else None
    return ReplayPass(recording, planner, settings, lidar if settings.obstacle_check else None, turn, with_progress)


def _review(passes: Sequence[ReplayPass], lidar: str | None, staged: Path, settings: ReplaySettings) -> Review:
    """Run the first checkpoint's pass, and film it."""
    first, recording = passes[0], passes[0].recording
    live = LiveRun(recording, recording.live, settings.window_s) if recording.live else None
    planners = ["first", "second"][: len(passes)] + (["live"] if live else [])
    is_cloud = lidar and recording.bag.topics[lidar].type == CLOUD  # a scan of one plane makes no scene
    rules = RuleScorer(recording, lidar, settings.calibration, planners) if lidar and is_cloud else None
    review = Review(measures.MomentIndex(passes[1].moments) if len(passes) > 1 else None, live, rules)

    def watch(moment: Array, job: PlanJob, plan: Plan) -> ShownMoment:
        shown = review.add(moment, job, plan)
        if show:
            show(shown, review.rig)
        return shown

    film = partial(film_writer, staged / "video.mp4", settings.calibration.vehicle)
    with in_background(film, first.on_gpu) if settings.video else nullcontext() as show:
        first.run(staged, "", watch)
    return review


def _timeline(passes: Sequence[ReplayPass], live: LiveRun | None) -> Timeline:
    moments = passes[0].moments
    x, y = (moments["pose"][:, :2] - moments["pose"][0, :2]).T
    values = {"x": x, "y": y, "speed": moments["velocity"][:, 0], "jump": moments["jump_m"]}
    values["plan"] = measures.displacement(moments["plan"], moments)
    values["baseline"] = measures.displacement(measures.constant_velocity(moments), moments)
    bands = {"stop": sorted(passes[0].stopped_s), "unplanned": sorted(passes[0].unplanned_s)}
    if len(passes) > 1:
        values["second_plan"] = paired_displacements(moments, passes[1].moments)[1]
    if live and len(live.moments):
        values["live"] = paired_displacements(moments, live.moments)[1]
        values["difference"] = live.differences(len(moments))
        bands["live_stop"] = live.moments["second"][live.moments["stop"]].astype(int).tolist()
    return Timeline(moments["second"], values, bands)
