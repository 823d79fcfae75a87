"""A whole replay: the passes, the video, the summary and the report."""

import json
import math
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from emplan_ros.core.errors import InputError
from emplan_ros.core.files import write_summary
from emplan_ros.core.geometry import Array
from emplan_ros.core.plan import Plan
from emplan_ros.logs.bags.inputs import Choices, find_inputs
from emplan_ros.logs.bags.reader import Bag
from emplan_ros.logs.bags.recording import Recording
from emplan_ros.planning.pilot import Job, Pilot
from emplan_ros.planning.planner import Planner
from emplan_ros.policy.checkpoint import Checkpoint
from emplan_ros.reports.replay_charts import Series
from emplan_ros.reports.replay_page import Shown, write_replay_page
from emplan_ros.reports.replay_pictures import Paths
from emplan_ros.runs.replay import measures
from emplan_ros.runs.replay.background import in_background
from emplan_ros.runs.replay.outputs import film_writer
from emplan_ros.runs.replay.passage import Passage
from emplan_ros.runs.replay.summary import Summary, paired_displacements, summarise
from emplan_ros.runs.replay.worst import Worst
from emplan_ros.sensors.calibration import Calibration
from emplan_ros.sensors.observer import Observer

_SECOND = "_second"  # the suffix of the second checkpoint's files


@dataclass(frozen=True)
class Settings:
    choices: Choices
    calibration: Calibration
    device: str = "auto"
    rate_hz: float | None = None
    window_s: tuple[float, float] = (0.0, math.inf)
    hindsight: bool = True
    video: bool = True


def replay(path: Path, weights: Sequence[str], output: Path, settings: Settings) -> Summary:
    """Plan with one checkpoint, or compare two."""
    bag = Bag.open(path)
    inputs = find_inputs(bag, settings.choices)
    _check_output(output, bag)
    checkpoints = [Checkpoint.load(name) for name in weights]
    views = [(each.rig, each.policy.config.strip_size, inputs.cameras, settings.calibration) for each in checkpoints]
    planners = [Planner(checkpoint, settings.device) for checkpoint in checkpoints]
    began = time.perf_counter()
    recording = Recording.survey(bag, inputs, partial(Observer, *views[0]))
    pilots = [Pilot(planner, inputs.cameras, settings.calibration, settings.rate_hz) for planner in planners]
    passages = [
        Passage(recording, pilot, settings.window_s, settings.hindsight and not inputs.guidance) for pilot in pilots
    ]

    # The second checkpoint goes first, so that its plans are at hand for the pictures.
    output.mkdir(parents=True, exist_ok=True)
    for passage in passages[1:]:
        passage.run(output, _SECOND)
        if passage.interrupted:
            raise KeyboardInterrupt
    worst = {"worst": Worst(6), "first_worse": Worst(3), "second_worse": Worst(3)}
    compared = passages[1].moments if len(passages) > 1 else None
    film = partial(film_writer, output / "video.mp4", checkpoints[0].rig)
    with in_background(film, planners[0].device.type == "cuda") if settings.video else nullcontext() as show:
        passages[0].run(output, "", partial(_watch, compared, worst, show))

    summary = summarise(weights, passages, settings.calibration.vehicle)
    replayed_s, took_s = float(np.ptp(passages[0].moments["second"])), time.perf_counter() - began
    summary |= {"replayed_s": round(replayed_s, 3), "times_real_time": round(replayed_s / took_s, 2)}
    shown = {name: [moment for _, moment in each.moments] for name, each in worst.items()}
    page = output / "report.html"
    write_replay_page(
        page, bag.name, summary, _series(passages), shown, checkpoints[0].rig, settings.calibration.vehicle
    )
    earlier = [*(output.glob(f"*{_SECOND}.*") if compared is None else []), *([] if show else [output / "video.mp4"])]
    for leftover in earlier:
        leftover.unlink(missing_ok=True)
    write_summary(output, summary)
    return summary


def _check_output(output: Path, bag: Bag) -> None:
    if output.resolve() == bag.path.resolve():
        raise InputError(f"{output}: this is the bag itself. Name another folder with -o.")
    try:
        ours = (
            not (output / "summary.json").exists()
            or json.loads((output / "summary.json").read_bytes())["kind"] == "replay"
        )
    except (ValueError, KeyError, TypeError):
        ours = False
    if not ours:
        raise InputError(f"{output}: holds the results of something other than a replay. Name another folder with -o.")


def _watch(
    compared: Array | None,
    worst: dict[str, Worst],
    show: Callable[..., None] | None,
    moment: Array,
    job: Job,
    plan: Plan,
) -> None:
    """Hand a moment of the first checkpoint to the video, and to those who keep the worst."""
    assert job.observation is not None
    strip, second = job.observation.strip, float(moment["second"])
    strip = strip if isinstance(strip, np.ndarray) else strip.numpy(force=True)
    partner = -1 if compared is None else int(measures.partners(moment[None], compared)[0])
    paths = Paths(
        moment["plan"], moment["driven"], None if compared is None or partner < 0 else compared["plan"][partner]
    )
    caption = f"{second:.1f} s   {moment['velocity'][0]:.1f} m/s   command: {job.guidance.command.name.lower()}"
    if show:
        show(strip, paths, second, caption, plan.stop)
    own, other = (
        math.nan if each is None else float(measures.displacement(each, moment))
        for each in (paths.planned, paths.compared)
    )
    shown = Shown(second, plan.stamp_ns, caption, plan.stop, strip, paths, own, other)
    for name, badness in (("worst", own), ("first_worse", own - other), ("second_worse", other - own)):
        worst[name].offer(badness, shown)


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
