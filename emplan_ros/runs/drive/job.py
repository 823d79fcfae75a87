"""`emplan drive`: many routes, in parallel, resumable."""

import hashlib
import json
import math
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import cv2
import msgspec
import torch

from emplan_ros.behavior.prompt import check_instruction
from emplan_ros.core.device import WORKERS_A_GPU, choose_device
from emplan_ros.core.errors import InputError
from emplan_ros.core.files import read_json, remove_partials
from emplan_ros.core.folder import claim_folder, keep_settings, require_same_settings
from emplan_ros.core.workers import run_jobs
from emplan_ros.dataset.sample import Split
from emplan_ros.planning.planner import Planner
from emplan_ros.policy.checkpoint import BUNDLED
from emplan_ros.policy.onnx_policy import load_weights
from emplan_ros.runs.drive.decision_sources import DecisionSource, ExpertSource, ModelSource
from emplan_ros.runs.drive.drivers import expert_driver, follow, mounted, policy_driver
from emplan_ros.runs.drive.episode import Episode, EpisodeResult
from emplan_ros.runs.drive.equipment import load_cameras, recording
from emplan_ros.runs.drive.report import write_report
from emplan_ros.sensors.calibration import Calibration
from emplan_ros.sim.course import Course
from emplan_ros.sim.instructions import Intent, intent_of
from emplan_ros.sim.maps import map_files
from emplan_ros.sim.render.grading import LOOKS
from emplan_ros.sim.rig import rear_camera, sim_rig
from emplan_ros.sim.routes import courses

if TYPE_CHECKING:
    from emplan_ros.behavior.advisor import Advisor

TEACHER = "expert"  # as `behavior`


@dataclass(frozen=True)
class DriveSettings:
    """All that decides the score of a route."""

    weights: str | None  # None for the expert
    split: Split
    seed: int
    map: Path | None
    route_file: Path | None
    blocked_after_s: float
    rig: Path | None = None  # by default, the usual car with the cameras that the weights were trained on
    look: str = "day"
    scenarios: Literal["all"] | None = None
    behavior: str | None = None  # a behaviour checkpoint, or TEACHER
    say: str | None = None
    lidar: bool = False
    speed_limit: float | None = None
    cruise_speed: float | None = None
    rate: float | None = None

    @property
    def model(self) -> str | None:
        return None if self.behavior == TEACHER else self.behavior

    @property
    def intent(self) -> Intent:
        return intent_of(self.say or "") or Intent.NONE

    def identity(self) -> dict[str, object]:
        """With a digest of each file, since training writes new weights under the old name."""
        weights = BUNDLED.get(self.weights, Path(self.weights).expanduser()) if self.weights else None
        files = {"weights": weights, "map": self.map, "route_file": self.route_file, "rig": self.rig}
        if self.model:
            from emplan_ros.behavior.checkpoint import BUNDLED as MODELS

            files["behavior"] = MODELS.get(self.model, Path(self.model).expanduser())
        named = {name: f"{getattr(self, name)} (sha256 {_digest(path)})" for name, path in files.items() if path}
        return {"driver": "policy" if weights else "expert"} | asdict(self) | named


def _digest(path: Path) -> str:
    """Of a file, or of a folder's maps."""
    return hashlib.sha256(b"".join(map(Path.read_bytes, map_files(path)))).hexdigest()[:12]


def drive_routes(
    folder: Path,
    settings: DriveSettings,
    count: int,
    videos: int,
    device: str = "cpu",
    workers: int | None = None,
    record: bool = False,
) -> dict[str, Any]:
    """Drive the routes that the folder does not hold yet, film the first `videos`, and return the summary."""
    if settings.weights:
        load_weights(settings.weights)  # A bad file is refused before any town is built.
        if choose_device(device).type == "cuda":
            workers = workers or WORKERS_A_GPU
    elif settings.lidar or settings.speed_limit is not None:
        raise InputError("--lidar and --speed-limit are the planner's, so give --weights in place of --expert.")
    _check_behavior(settings)
    if settings.rig:
        load_cameras(settings.rig)
    if settings.look not in LOOKS:
        raise InputError(f"There is no look {settings.look!r}. Give one of {', '.join(LOOKS)}.")
    chosen = courses(settings.split, settings.seed, count, settings.map, settings.route_file)
    identity = settings.identity()
    claim_folder(folder, "drive")
    keep_settings(folder, folder / "routes" / "settings.json", identity, begun=any(folder.glob("routes/route_*.json")))
    remove_partials(folder)
    names = [f"route_{number + 1:02d}" for number in range(len(chosen))]
    results = [folder / "routes" / f"{name}.json" for name in names]
    films = [folder / f"{name}.mp4" if number < videos else None for number, name in enumerate(names)]
    bags = [folder / "bags" / name if record and not (folder / "bags" / name).exists() else None for name in names]
    tasks = [
        partial(_drive, course, settings, json.dumps(identity), device, result, film, bag)
        for course, result, film, bag in zip(chosen, results, films, bags, strict=True)
        if not result.exists() or (film and not film.exists()) or bag
    ]
    run_jobs(tasks, workers, "Driving")
    return write_report(folder, identity, [_load(result) for result in results])


def _check_behavior(settings: DriveSettings) -> None:
    if settings.behavior and not settings.weights:
        raise InputError("--behavior decides for a policy, so give --weights too. --expert decides for itself.")
    if settings.say and settings.weights and not settings.behavior:
        raise InputError("The planner takes no words. Give --behavior sim as well, or leave out --say.")
    if settings.model:
        from emplan_ros.behavior.checkpoint import BehaviorCheckpoint

        check_instruction(settings.say or "")
        BehaviorCheckpoint.load(settings.model)
    elif settings.say and intent_of(settings.say) is None:
        raise InputError(
            f"The expert does not know {settings.say!r}: it only looks wordings up. "
            "Give one from emplan_ros/sim/instructions.yaml, such as 'overtake when you can'."
        )


def _load(result: Path) -> EpisodeResult:
    try:
        return msgspec.json.decode(result.read_bytes(), type=EpisodeResult)
    except msgspec.DecodeError as error:
        raise InputError(f"{result} is damaged ({error}). Delete it to drive that route again.") from error


@lru_cache(maxsize=1)
def _planner(weights: str, version: str, device: str, cruise_speed: float | None) -> Planner:
    return Planner(load_weights(weights), device, threads=1, cruise_speed=cruise_speed)


@lru_cache(maxsize=1)
def _advisor(weights: str, version: str, device: str) -> "Advisor":
    from emplan_ros.behavior.advisor import Advisor
    from emplan_ros.behavior.checkpoint import BehaviorCheckpoint

    return Advisor(BehaviorCheckpoint.load(weights), device, threads=1)


def _decision_source(episode: Episode, settings: DriveSettings, version: str, device: str) -> DecisionSource | None:
    if settings.model:
        return ModelSource(episode, settings.say or "", _advisor(settings.model, version, device))
    return ExpertSource(episode, settings.say or "", settings.intent) if settings.behavior else None


def _drive(
    course: Course,
    settings: DriveSettings,
    version: str,
    device: str,
    result: Path,
    film: Path | None,
    bag: Path | None,
) -> None:
    # The arrays here are too small to gain from threads, and each core has a route of its own.
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    planner = _planner(settings.weights, version, device, settings.cruise_speed) if settings.weights else None
    cameras = load_cameras(settings.rig) if settings.rig else ()
    cameras = cameras or mounted(planner.checkpoint.rig if planner else sim_rig())
    if settings.behavior:
        cameras += (rear_camera(),)
    extra, vehicle = settings.scenarios == "all", Calibration.load(settings.rig).vehicle
    conditions = settings.blocked_after_s, settings.look, extra, settings.intent, vehicle
    intent = settings.intent if extra or settings.say else None
    with (
        Episode(course, cameras, film, *conditions) as episode,
        recording(episode, bag, self_driven=planner is not None) if bag else nullcontext() as record,
    ):
        if planner:
            source, limit = _decision_source(episode, settings, version, device), settings.speed_limit or math.inf
            driver = policy_driver(episode, planner, source, settings.lidar, limit, settings.rate)
        else:
            driver = expert_driver(episode, intent)
        follow(episode, driver, record)
    outcome = episode.outcome()
    if planner:  # Its score shows what no careful driver could have avoided.
        with Episode(course, cameras, None, *conditions) as yardstick:
            follow(yardstick, expert_driver(yardstick, intent))
        outcome = replace(outcome, expert=yardstick.referee.score())
    # A worker outlives a command that is killed, and another may have taken the folder since.
    require_same_settings(result.parent, read_json(result.with_name("settings.json")), json.loads(version))
    outcome.save(result)
