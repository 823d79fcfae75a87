"""The leaderboard's `submission.pkl`, read and written without the devkit."""

import pickle
from collections.abc import Collection, Mapping
from dataclasses import asdict, astuple, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from emplan_ros.core.errors import InputError
from emplan_ros.core.files import atomic_path
from emplan_ros.core.geometry import Array
from emplan_ros.core.plan import WAYPOINTS
from emplan_ros.logs.navsim.pickles import load_plain

_TRAJECTORY = "navsim.common.dataclasses.Trajectory"
_SAMPLING = "nuplan.planning.simulation.trajectory.trajectory_sampling.TrajectorySampling"
_TIMING = {"num_poses": WAYPOINTS, "time_horizon": 4.0, "interval_length": 0.5}
_STAGES = ("first_stage_predictions", "second_stage_predictions")
_TEAM_KEYS = ("team_name", "authors", "email", "institution", "country / region")


@dataclass(frozen=True)
class Team:
    """The leaderboard rejects a submission that lacks any of these."""

    team_name: str
    authors: str
    email: str
    institution: str
    country: str

    def __post_init__(self) -> None:
        if blank := [name for name, value in asdict(self).items() if not value.strip()]:
            raise InputError(f"A submission needs the team's details. Missing: {', '.join(blank)}.")


def read_submission(path: Path) -> dict[str, Any]:
    """Each token's poses, of v1's or of both of v2's stages; a list of them where the submission has several seeds."""
    submission = load_plain(path, inert=(_TRAJECTORY, _SAMPLING))
    try:
        stages = [submission[key] for key in (_STAGES if _STAGES[0] in submission else ["predictions"])]
        seeds = [{token: each for stage in seed for token, each in stage.items()} for seed in zip(*stages, strict=True)]
        timings = {
            (token, getattr(getattr(each, "trajectory_sampling", None), "interval_length", 0.5), len(each.poses))
            for seed in seeds
            for token, each in seed.items()
        }
        poses = {token: [seed[token].poses for seed in seeds if token in seed] for token, _, _ in timings}
    except (KeyError, TypeError, AttributeError, IndexError, ValueError) as error:
        needs = f"`predictions`, or `{_STAGES[0]}` and `{_STAGES[1]}`"
        raise InputError(f"{path} is not a NAVSIM submission: it needs {needs}, of Trajectory.") from error
    for token, interval, count in timings:
        if (count, interval) not in ((WAYPOINTS, 0.5), (40, 0.1)):
            cure = "Resample them to 8 poses at 0.5 s, or 40 at 0.1 s."
            raise InputError(f"{path}: the {count} poses of {token} are {interval} s apart. {cure}")
        if len(poses[token]) < len(seeds):
            raise InputError(f"{path}: token {token} is in only some of the {len(seeds)} seeds.")
    return {token: each if len(seeds) > 1 else each[0] for token, each in poses.items()}


def write_submission(
    path: Path, trajectories: Mapping[str, Array], team: Team, second_stage: Collection[str] = ()
) -> None:
    """Write each token's [8, 3] poses: in v1's form, or in v2's if some tokens are of a `second_stage`.

    The opcodes are put together here because `pickle` only names classes that it can import, and names modules
    for NumPy 2's arrays that the devkit's NumPy 1.23 lacks.
    """
    sampling = _instance(_SAMPLING, _plain(_TIMING))
    predictions = {}
    for token, poses in trajectories.items():
        if np.shape(poses) != (WAYPOINTS, 3) or not np.isfinite(poses).all():
            raise InputError(f"{path}: the trajectory of {token} is not {WAYPOINTS} x 3 finite numbers.")
        array = _name("numpy.array") + _plain((np.asarray(poses).tolist(), "float32")) + pickle.REDUCE
        predictions[str(token)] = _instance(_TRAJECTORY, _dict({"poses": array, "trajectory_sampling": sampling}))
    fields = dict(zip(_TEAM_KEYS, map(_plain, astuple(team)), strict=True))
    stages = {"predictions": predictions}
    if later := {token: predictions.pop(token) for token in sorted(second_stage)}:
        stages = dict(zip(_STAGES, (predictions, later), strict=True))
    document = _dict(fields | {key: pickle.EMPTY_LIST + _dict(each) + pickle.APPEND for key, each in stages.items()})
    with atomic_path(path) as partial:
        partial.write_bytes(pickle.PROTO + b"\x02" + document + pickle.STOP)


def _plain(value: object) -> bytes:
    return pickle.dumps(value, protocol=2)[2:-1]


def _name(full_name: str) -> bytes:
    module, _, name = full_name.rpartition(".")
    return pickle.GLOBAL + f"{module}\n{name}\n".encode()


def _dict(items: Mapping[str, bytes]) -> bytes:
    return pickle.MARK + b"".join(_plain(key) + value for key, value in items.items()) + pickle.DICT


def _instance(class_name: str, attributes: bytes) -> bytes:
    return _name(class_name) + pickle.EMPTY_TUPLE + pickle.NEWOBJ + attributes + pickle.BUILD
