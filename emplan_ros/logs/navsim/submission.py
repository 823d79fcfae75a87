"""The leaderboard's `submission.pkl`, read and written without the devkit."""

import pickle
from collections.abc import Mapping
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


class _Record:
    """Stands in for the devkit's dataclasses."""


def read_submission(path: Path) -> dict[str, Any]:
    """Each token's poses: [8, 3], or a list of them where the submission has several seeds."""
    submission = load_plain(path, {_TRAJECTORY: _Record, _SAMPLING: _Record})
    try:
        seeds = submission["predictions"]
        timings = {
            token: vars(getattr(trajectory, "trajectory_sampling", _Record())).get("interval_length", 0.5)
            for seed in seeds
            for token, trajectory in seed.items()
        }
        poses = {token: [seed[token].poses for seed in seeds] for token in timings if all(token in s for s in seeds)}
    except (KeyError, TypeError, AttributeError, IndexError) as error:
        raise InputError(f"{path} is not a NAVSIM v1 submission: it needs `predictions` of Trajectory.") from error
    for token, interval in timings.items():
        if interval != _TIMING["interval_length"]:
            raise InputError(f"{path}: the poses of {token} are {interval} s apart. Resample them at 0.5 s.")
        if token not in poses:
            raise InputError(f"{path}: token {token} is in only some of the {len(seeds)} seeds.")
    return {token: each if len(seeds) > 1 else each[0] for token, each in poses.items()}


def write_submission(path: Path, trajectories: Mapping[str, Array], team: Team) -> None:
    """Write each token's [8, 3] poses.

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
    document = _dict({**fields, "predictions": pickle.EMPTY_LIST + _dict(predictions) + pickle.APPEND})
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
