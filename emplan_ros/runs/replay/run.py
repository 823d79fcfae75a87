"""A whole replay: the passes, the video, the summary and the report."""

import math
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from emplan_ros.core.errors import InputError
from emplan_ros.core.files import write_summary
from emplan_ros.core.folder import claim_folder
from emplan_ros.core.geometry import Array
from emplan_ros.core.plan import Plan
from emplan_ros.logs.bags.inputs import Choices, find_inputs, find_lidar
from emplan_ros.logs.bags.reader import Bag
from emplan_ros.logs.bags.recording import Recording
from emplan_ros.planning.pilot import Pilot, PlanJob
from emplan_ros.planning.planner import Planner
from emplan_ros.policy.checkpoint import Checkpoint
from emplan_ros.reports.replay_charts import Series
from emplan_ros.reports.replay_page import write_replay_page
from emplan_ros.reports.replay_pictures import Shown
from emplan_ros.runs.replay import measures
from emplan_ros.runs.replay.background import in_background
from emplan_ros.runs.replay.outputs import film_writer
from emplan_ros.runs.replay.passage import Passage
from emplan_ros.runs.replay.rules import rule_scores
from emplan_ros.runs.replay.summary import Summary, paired_displacements, summarise
from emplan_ros.runs.replay.worst import Worst
from emplan_ros.sensors.calibration import Calibration
from emplan_ros.sensors.observer import Observer

_FILES = (
    "summary.json",
    "report.html",
    "video.mp4",
    *(name.format(suffix) for name in ("plans{}.csv", "plans{}.mcap", "unplanned{}.csv") for suffix in ("", "_second")),
)


@dataclass(frozen=True)
class Settings:
    choices: Choices
    calibration: Calibration
    device: str = "auto"
    rate_hz: float | None = None
    window_s: tuple[float, float] = (0.0, math.inf)
    hindsight: bool = True
    video: bool = True


def replay(bag: Bag, weights: Sequence[str], output: Path, settings: Settings) -> Summary:
    """Plan with one checkpoint, or compare two."""
    inputs = find_inputs(bag, settings.choices)
    try:
        lidar, doubts = find_lidar(bag, settings.choices.lidar), []
    except InputError as error:
        if settings.choices.lidar:
            raise
        lidar, doubts = None, [f"No rule scores: {error}"]
    if output.resolve() == bag.path.resolve():
        raise InputError(f"{output}: this is the bag itself. Name another folder with -o.")
    checkpoints = [Checkpoint.load(name) for name in weights]
    view = checkpoints[0].rig, checkpoints[0].policy.config.strip_size
    began = time.perf_counter()
    recording = Recording.survey(bag, inputs, partial(Observer, *view, inputs.cameras, settings.calibration), True)
    claim_folder(output, "replay", _FILES)
    surveyed = time.perf_counter()
    planners = [Planner(checkpoint, settings.device) for checkpoint in checkpoints]
    began += time.perf_counter() - surveyed  # the planners' start-up does not grow with the bag
    pilots = [
        Pilot(planner, inputs.cameras, settings.calibration, settings.rate_hz, raise_errors=True)
        for planner in planners
    ]
    passages = [
        Passage(recording, pilot, settings.window_s, settings.hindsight and not inputs.guidance) for pilot in pilots
    ]

    earlier = [output / name for name in _FILES]

    def clear(*_: object) -> None:
        """Once there is a plan: what is left of an earlier replay would pass for this one's."""
        while earlier:
            earlier.pop().unlink(missing_ok=True)

    # The second checkpoint goes first, so that its plans are at hand for the pictures.
    for passage in passages[1:]:
        passage.run(output, "_second", clear)
        if passage.interrupted:
            raise KeyboardInterrupt
    worst = {"worst": Worst(6), "first_worse": Worst(3), "second_worse": Worst(3)}
    compared = passages[1].moments if len(passages) > 1 else None

    def watch(moment: Array, job: PlanJob, plan: Plan) -> None:
        clear()
        shown = _shown(moment, job, plan, compared)
        gap = shown.displacement - shown.compared_displacement
        for name, badness in (("worst", shown.displacement), ("first_worse", gap), ("second_worse", -gap)):
            worst[name].offer(badness, shown)
        if show:
            show(shown)

    film = partial(film_writer, output / "video.mp4")
    with in_background(film, planners[0].device.type == "cuda") if settings.video else nullcontext() as show:
        passages[0].run(output, "", watch)

    summary = summarise(weights, passages, settings.calibration.vehicle)
    summary["caveats"] += doubts
    summary["rules"] = rule_scores(passages, lidar, settings.calibration) if lidar and summary["complete"] else None
    replayed_s, took_s = float(np.ptp(passages[0].moments["second"])), time.perf_counter() - began
    summary |= {"replayed_s": round(replayed_s, 3), "times_real_time": round(replayed_s / took_s, 2)}
    kept = {name: [moment for _, moment in each.moments] for name, each in worst.items()}
    write_replay_page(output / "report.html", bag.name, summary, _series(passages), kept, settings.calibration.vehicle)
    write_summary(output, summary)
    return summary


def _shown(moment: Array, job: PlanJob, plan: Plan, compared: Array | None) -> Shown:
    assert job.observation is not None
    second = float(moment["second"])
    partner = -1 if compared is None else int(measures.partners(moment[None], compared)[0])
    other = None if compared is None or partner < 0 else compared["plan"][partner]
    return Shown(
        second,
        plan.stamp_ns,
        f"{second:.1f} s   {moment['velocity'][0]:.1f} m/s   command: {job.guidance.command.name.lower()}",
        plan.stop,
        job.observation.pixels,
        job.frames.builder.mounted_rig,
        moment["plan"],
        moment["driven"],
        other,
        float(measures.displacement(moment["plan"], moment)),
        math.nan if other is None else float(measures.displacement(other, moment)),
    )


def _series(passages: Sequence[Passage]) -> Series:
    moments = passages[0].moments
    own = (measures.displacement(moments["plan"], moments),)
    return Series(
        seconds=moments["second"],
        positions=moments["pose"][:, :2],
        displacements=paired_displacements(*passages) if len(passages) > 1 else own,
        baseline=measures.displacement(measures.constant_velocity(moments), moments),
        speeds=moments["velocity"][:, 0],
        jumps=moments["jump_m"],
        stops_s=moments["second"][moments["stop"]],
        unplanned_s=np.array(sorted(passages[0].unplanned_s), float),
    )
