"""The entry points: check the input, cut it into pieces of bounded size, simulate and judge."""

from collections.abc import Callable, Sequence
from dataclasses import fields

import numpy as np
import torch
from torch import Tensor

from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import Array
from emplan_ros.core.plan import WAYPOINTS
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.scoring.batch import upload
from emplan_ros.scoring.cuda import GRAPH_SIZES, track_in_graph
from emplan_ros.scoring.rules import judge
from emplan_ros.scoring.scene import MAX_NUMBER, STEPS, Scene
from emplan_ros.scoring.scores import Scores
from emplan_ros.scoring.tracker import to_plans, track

PIECE = {"cpu": 2048, "cuda": GRAPH_SIZES[-1]}  # trajectories at a time
PIECE_SCENES = {"cpu": 32, "cuda": 128}


def score(scenes: Sequence[Scene], trajectories: Array | Tensor, vehicle: Vehicle = Vehicle()) -> Scores:
    """Score [scenes, N, 8, 3] rear-axle poses in the ego frame at 0.5, ..., 4 s, on the device that they are on."""
    return score_unchecked(scenes, _checked(trajectories, len(scenes), WAYPOINTS), vehicle)


def score_unchecked(scenes: Sequence[Scene], trajectories: Tensor, vehicle: Vehicle) -> Scores:
    """For poses that are finite and near. The check waits for the device, which then idles while we prepare."""
    return _score(scenes, trajectories, to_plans, vehicle)


def score_plans(scenes: Sequence[Scene], plans: Array | Tensor, vehicle: Vehicle = Vehicle()) -> Scores:
    """The same for [scenes, N, 41, 3] poses at 0, 0.1, ..., 4 s. A plan need not start at the car."""
    return _score(scenes, _checked(plans, len(scenes), STEPS), Tensor.double, vehicle)


def _checked(poses: Array | Tensor, scenes: int, steps: int) -> Tensor:
    try:
        poses = poses.detach() if isinstance(poses, Tensor) else torch.from_numpy(np.array(poses, dtype=np.float64))
    except (TypeError, ValueError) as error:
        raise InputError(f"Trajectories must be numbers of shape [{scenes}, N, {steps}, 3], with one N.") from error
    if poses.device.type not in PIECE:
        raise InputError(f"Trajectories are on the device {poses.device}. Move them to the CPU or to CUDA.")
    if poses.ndim != 4 or poses.shape[0] != scenes or poses.shape[2:] != (steps, 3) or not poses.numel():
        raise InputError(
            f"Trajectories have shape {list(poses.shape)}; for {scenes} scene(s) they must be "
            f"[{scenes}, N, {steps}, 3], with at least one scene and N at least 1."
        )
    if not poses.abs().max() < MAX_NUMBER:
        bad = (~(poses.abs() < MAX_NUMBER)).flatten(2).any(2).nonzero().tolist()
        raise InputError(
            f"{len(bad)} trajectories hold NaN, infinity or a number beyond {MAX_NUMBER:.0f}, the first being "
            f"number {bad[0][1]} of scene {bad[0][0]}. Poses must be finite and in the ego frame."
        )
    return poses


def _score(scenes: Sequence[Scene], poses: Tensor, as_plans: Callable[[Tensor], Tensor], vehicle: Vehicle) -> Scores:
    piece = PIECE[poses.device.type]
    cars = min(poses.shape[1], piece)
    count = min(piece // cars, PIECE_SCENES[poses.device.type])
    rows = []
    for first in range(0, len(scenes), count):
        some = scenes[first : first + count]
        parts = poses[first : first + count].split(cars, dim=1)
        rows.append(_joined([_score_piece(some, as_plans(part), vehicle) for part in parts], dim=1))
    return _joined(rows, dim=0)


@torch.inference_mode()
def _score_piece(scenes: Sequence[Scene], plans: Tensor, vehicle: Vehicle) -> Scores:
    start = np.array([[scene.velocity[0], scene.acceleration[0], scene.steering] for scene in scenes]).T
    start_by_car = upload(np.repeat(start, plans.shape[1], axis=1), plans.device)
    drive = track_in_graph if plans.is_cuda else track
    states = drive(plans.permute(3, 2, 0, 1).flatten(2).contiguous(), start_by_car, vehicle)
    return judge(scenes, states.unflatten(2, plans.shape[:2]), vehicle)


def _joined(parts: list[Scores], dim: int) -> Scores:
    """Even one part is copied, as autograd refuses tensors made in inference mode, and scores are used as labels."""
    return Scores(*(torch.cat([getattr(part, item.name) for part in parts], dim) for item in fields(Scores)))
