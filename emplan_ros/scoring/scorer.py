"""The entry points: check the input, cut it into pieces of bounded size, and have the compiled rules judge it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, overload

import numpy as np
import torch
from torch import Tensor

from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import Array
from emplan_ros.core.plan import WAYPOINTS
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.scoring.metric import Metric
from emplan_ros.scoring.rules import INDICES, NUMBERS, Verdicts
from emplan_ros.scoring.scene import MAX_NUMBER, STEPS, Extended, Scene
from emplan_ros.scoring.scores import ExtendedScores, Scores
from emplan_ros.scoring.tracker import MOVES, to_plans
from emplan_ros.scoring.transfer import upload

POSE_COUNTS = (WAYPOINTS, MOVES)
PIECE = {"cpu": 1 << 14, "cuda": 1 << 18}  # trajectories at a time
PIECE_SCENES = 128


@overload
def score(scenes: Sequence[Scene], trajectories: Array | Tensor, vehicle: Vehicle = ...) -> Scores: ...
@overload
def score(
    scenes: Sequence[Scene],
    trajectories: Array | Tensor,
    vehicle: Vehicle = ...,
    *,
    metric: Literal["epdms"],
    traffic: str = ...,
) -> ExtendedScores: ...
@overload
def score(
    scenes: Sequence[Scene], trajectories: Array | Tensor, vehicle: Vehicle = ..., *, metric: str, traffic: str = ...
) -> Scores | ExtendedScores: ...
def score(
    scenes: Sequence[Scene],
    trajectories: Array | Tensor,
    vehicle: Vehicle = Vehicle(),
    *,
    metric: str = "pdms",
    traffic: str = "replay",
) -> Scores | ExtendedScores:
    """Score [scenes, N, 8 or 40, 3] rear-axle poses in the ego frame, evenly spaced up to 4 s, on their device."""
    asked = Metric(metric, traffic)
    poses = _checked(trajectories, len(scenes), POSE_COUNTS)
    if asked.is_v2:
        return extended_unchecked(scenes, poses, vehicle, asked.is_reactive)
    return score_unchecked(scenes, poses, vehicle)


def score_plans(scenes: Sequence[Scene], plans: Array | Tensor, vehicle: Vehicle = Vehicle()) -> Scores:
    """v1's scores of [scenes, N, 41, 3] poses at 0, 0.1, ..., 4 s. A plan need not start at the car."""
    return score_unchecked(scenes, _checked(plans, len(scenes), (STEPS,)), vehicle)


def score_unchecked(scenes: Sequence[Scene], poses: Tensor, vehicle: Vehicle) -> Scores:
    """For trajectories or plans that are known to be finite and near. The check would wait for the device."""
    return _scores(scenes, _judged(scenes, poses, vehicle, v2=False))


def extended_unchecked(scenes: Sequence[Scene], poses: Tensor, vehicle: Vehicle, reactive: bool) -> ExtendedScores:
    """The same for EPDMS. Each scene's reference and human are judged along with the poses."""
    extras = [_extended(scene, number, reactive) for number, scene in enumerate(scenes)]
    given = np.array([[each.reference is not None, each.human is not None, len(each.history) > 0] for each in extras])
    plans = np.array([[_or_standing(extra.reference), _or_standing(extra.human)] for extra in extras])
    has_reference, has_human, has_history = upload(given, poses.device).T[..., None]

    verdicts = _judged(scenes, poses, vehicle, True, upload(plans, poses.device), reactive)
    scores = _scores(scenes, verdicts)
    own, reference, human = scores[:, 2:], scores[:, :1], scores[:, 1:2]
    reference_nc = verdicts.numbers[-1, :, 2:] if reactive else reference.nc
    made = reference_nc * reference.dac * reference.ddc * reference.tlc * reference.progress
    own = replace(own, reference_progress=torch.where(has_reference, made, own.reference_progress))
    failed = torch.stack([getattr(human, name) for name in ExtendedScores.FORGIVABLE], -1) == 0
    forgiven = (failed & has_human[..., None]).expand(*own.nc.shape, -1)
    return ExtendedScores(replace(own, comfort=own.comfort.where(has_history, 1.0)), forgiven)


def _extended(scene: Scene, number: int, reactive: bool) -> Extended:
    if scene.extended is None or (reactive and scene.extended.traffic is None):
        lack = "`extended`, which EPDMS needs" if scene.extended is None else "`extended.traffic`, to react with"
        raise InputError(f"Scene {number} has no {lack}. Give the `scene_v2` of a NAVSIM sample, or see scorer.md.")
    return scene.extended


def _or_standing(plan: Array | None) -> Array:
    return np.zeros((STEPS, 3)) if plan is None else plan


def _checked(poses: Array | Tensor, scenes: int, counts: tuple[int, ...]) -> Tensor:
    shape = f"[{scenes}, N, {counts[0]}, 3]" + "".join(f" or [{scenes}, N, {count}, 3]" for count in counts[1:])
    try:
        poses = poses.detach() if isinstance(poses, Tensor) else torch.from_numpy(np.array(poses, dtype=np.float64))
    except (TypeError, ValueError) as error:
        raise InputError(f"Trajectories must be numbers of shape {shape}, with one N.") from error
    if poses.device.type not in PIECE:
        raise InputError(f"Trajectories are on the device {poses.device}. Move them to the CPU or to CUDA.")
    if poses.shape[2:] not in [(count, 3) for count in counts] or len(poses) != scenes or not poses.numel():
        raise InputError(
            f"Trajectories have shape {list(poses.shape)}; for {scenes} scene(s) they must be "
            f"{shape}, with at least one scene and N at least 1."
        )
    if not poses.abs().max() < MAX_NUMBER:
        bad = (~(poses.abs() < MAX_NUMBER)).flatten(2).any(2).nonzero().tolist()
        raise InputError(
            f"{len(bad)} trajectories hold NaN, infinity or a number beyond {MAX_NUMBER:.0f}, the first being "
            f"number {bad[0][1]} of scene {bad[0][0]}. Poses must be finite and in the ego frame."
        )
    return poses


def _judged(
    scenes: Sequence[Scene],
    poses: Tensor,
    vehicle: Vehicle,
    v2: bool,
    leading: Tensor | None = None,
    reactive: bool = False,
) -> Verdicts:
    """Tensors, for the `leading` plans of each scene and then its poses. In reactive traffic the reference leads."""
    from emplan_ros.scoring import cpu, cuda, packing  # Numba is slow to import, and the nodes do without it

    device = poses.device
    on_gpu = device.type != "cpu" and not reactive and cuda.available()
    count = min(max(PIECE["cuda" if on_gpu else "cpu"] // poses.shape[1], 1), PIECE_SCENES)
    parts = []
    for first in range(0, len(scenes), count):
        some, plans = scenes[first : first + count], poses[first : first + count].detach()
        plans = plans.double() if plans.shape[2] == STEPS else to_plans(plans)
        if leading is not None:
            plans = torch.cat([leading[first : first + count], plans], 1)
        traffic = [each.extended.traffic for each in some if reactive and each.extended and each.extended.traffic]
        batch = packing.pack(some, vehicle, v2, traffic)
        out = _blank(plans.shape[:2], device if on_gpu else torch.device("cpu"))
        if on_gpu:
            cuda.judge_all(batch, plans.contiguous(), out)
        elif reactive:
            cpu.judge_reactive(batch, packing.pack_traffic(traffic), plans.cpu().contiguous().numpy(), _arrays(out))
        else:
            cpu.judge_all(batch, plans.cpu().contiguous().numpy(), _arrays(out))
        parts.append(out)
    joined = (
        torch.cat(each, dim) if len(parts) > 1 else each[0]
        for each, dim in zip(zip(*parts, strict=True), (1, 1, 0, 0), strict=True)
    )
    return Verdicts(*(each if each.device == device else upload(each.numpy(), device) for each in joined))


def _blank(shape: torch.Size, device: torch.device) -> Any:
    return Verdicts(
        torch.empty(len(NUMBERS) + 1, *shape, dtype=torch.float32, device=device),
        torch.empty(len(INDICES), *shape, dtype=torch.int64, device=device),
        torch.empty(*shape, 6, 2, dtype=torch.float32, device=device),
        torch.empty(*shape, STEPS, 4, dtype=torch.float32, device=device),
    )


def _arrays(out: Any) -> Verdicts:
    return Verdicts(*(tensor.numpy() for tensor in out))


def _scores(scenes: Sequence[Scene], verdicts: Verdicts) -> Scores:
    made = upload(np.array([[scene.reference_progress] for scene in scenes], np.float32), verdicts.states.device)
    return Scores(
        **dict(zip(NUMBERS, verdicts.numbers, strict=False)),
        **dict(zip(INDICES, verdicts.indices, strict=True)),
        reference_progress=made.expand(verdicts.states.shape[:2]),
        comfort_range=verdicts.comfort_range,
        states=verdicts.states,
    )
