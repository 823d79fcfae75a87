"""The entry points: check the input, cut it into pieces of bounded size, and have the compiled rules judge it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import Array
from emplan_ros.core.plan import WAYPOINTS
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.scoring.arrays import Values, as_type, beside, library, to_array
from emplan_ros.scoring.metric import Metric
from emplan_ros.scoring.rules import INDICES, NUMBERS, Verdicts
from emplan_ros.scoring.scene import MAX_NUMBER, STEPS, Extended, Scene, disputed
from emplan_ros.scoring.scores import ExtendedScores, Scores
from emplan_ros.scoring.tracker import MOVES, as_plans

if TYPE_CHECKING:
    from torch import Tensor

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
    return score_in_kind(scenes, _tensor(trajectories, len(scenes), POSE_COUNTS), asked, vehicle)


def score_in_kind(
    scenes: Sequence[Scene], poses: Values, metric: Metric, vehicle: Vehicle = Vehicle()
) -> Scores | ExtendedScores:
    """Of trajectories or plans whose shape is right. The scores of arrays are arrays, and need no torch."""
    require_finite(poses)
    if metric.is_v2:
        return extended_unchecked(scenes, poses, vehicle, metric.is_reactive)
    return score_unchecked(scenes, poses, vehicle)


def score_plans(scenes: Sequence[Scene], plans: Array | Tensor, vehicle: Vehicle = Vehicle()) -> Scores:
    """v1's scores of [scenes, N, 41, 3] poses at 0, 0.1, ..., 4 s. A plan need not start at the car."""
    require_finite(poses := _tensor(plans, len(scenes), (STEPS,)))
    return score_unchecked(scenes, poses, vehicle)


def score_unchecked(scenes: Sequence[Scene], poses: Values, vehicle: Vehicle) -> Scores:
    """For trajectories or plans that are known to be finite and near. The check would wait for the device."""
    scores = _scores(scenes, _judged(scenes, poses, vehicle, v2=False))
    if not (forgiven := disputed(scenes)).any():
        return scores
    where, forgiven = library(poses).where, beside(forgiven, poses)
    return replace(scores, **{name: where(forgiven, -1, getattr(scores, name)) for name in ("ttc_step", "ttc_object")})


def extended_unchecked(scenes: Sequence[Scene], poses: Values, vehicle: Vehicle, reactive: bool) -> ExtendedScores:
    """The same for EPDMS. Each scene's reference and human are judged along with the poses."""
    extras = [_extended(scene, number, reactive) for number, scene in enumerate(scenes)]
    given = np.array([[each.reference is not None, each.human is not None, len(each.history) > 0] for each in extras])
    plans = np.array([[_or_standing(extra.reference), _or_standing(extra.human)] for extra in extras])
    has_reference, has_human, has_history = beside(given, poses).T[..., None]

    xp = library(poses)
    verdicts = _judged(scenes, poses, vehicle, True, beside(plans, poses), reactive)
    scores = _scores(scenes, verdicts)
    own, reference, human = scores[:, 2:], scores[:, :1], scores[:, 1:2]
    reference_nc = verdicts.numbers[-1, :, 2:] if reactive else reference.nc
    made = reference_nc * reference.dac * reference.ddc * reference.tlc * reference.progress
    own = replace(own, reference_progress=xp.where(has_reference, made, own.reference_progress))
    failed = xp.stack([getattr(human, name) for name in ExtendedScores.FORGIVABLE], -1) == 0
    forgiven = xp.broadcast_to(failed & has_human[..., None], (*own.nc.shape, failed.shape[-1]))
    return ExtendedScores(replace(own, comfort=xp.where(has_history, own.comfort, 1.0)), forgiven)


def _extended(scene: Scene, number: int, reactive: bool) -> Extended:
    if scene.extended is None or (reactive and scene.extended.traffic is None):
        lack = "`extended`, which EPDMS needs" if scene.extended is None else "`extended.traffic`, to react with"
        raise InputError(f"Scene {number} has no {lack}. Give the `scene_v2` of a NAVSIM sample, or see scorer.md.")
    return scene.extended


def _or_standing(plan: Array | None) -> Array:
    return np.zeros((STEPS, 3)) if plan is None else plan


def _tensor(poses: Array | Tensor, scenes: int, counts: tuple[int, ...]) -> Tensor:
    import torch

    shape = f"[{scenes}, N, {counts[0]}, 3]" + "".join(f" or [{scenes}, N, {count}, 3]" for count in counts[1:])
    try:
        poses = (
            poses.detach() if isinstance(poses, torch.Tensor) else torch.from_numpy(np.array(poses, dtype=np.float64))
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"Trajectories must be numbers of shape {shape}, with one N.") from error
    if poses.device.type not in PIECE:
        raise InputError(f"Trajectories are on the device {poses.device}. Move them to the CPU or to CUDA.")
    if poses.shape[2:] not in [(count, 3) for count in counts] or len(poses) != scenes or not poses.numel():
        raise InputError(
            f"Trajectories have shape {list(poses.shape)}; for {scenes} scene(s) they must be "
            f"{shape}, with at least one scene and N at least 1."
        )
    return poses


def require_finite(poses: Values) -> None:
    """Of [scenes, N, poses, 3], before they are scored unchecked."""
    if not abs(poses).max() < MAX_NUMBER:
        bad = np.argwhere(~(abs(to_array(as_type(poses, "float64"))) < MAX_NUMBER).all((2, 3)))
        raise InputError(
            f"{len(bad)} trajectories hold NaN, infinity or a number beyond {MAX_NUMBER:.0f}, the first being "
            f"number {bad[0][1]} of scene {bad[0][0]}. Poses must be finite and in the ego frame."
        )


def _judged(
    scenes: Sequence[Scene],
    poses: Values,
    vehicle: Vehicle,
    v2: bool,
    leading: Values = None,
    reactive: bool = False,
) -> Verdicts:
    """For the `leading` plans of each scene and then its poses. In reactive traffic the reference leads."""
    from emplan_ros.scoring import cpu, packing  # Numba is slow to import, and the nodes do without it

    xp, cuda = library(poses), None if reactive else _cuda_for(poses)
    count = min(max(PIECE["cuda" if cuda else "cpu"] // poses.shape[1], 1), PIECE_SCENES)
    parts = []
    for first in range(0, len(scenes), count):
        some, plans = scenes[first : first + count], poses[first : first + count]
        plans = plans if xp is np else plans.detach()
        plans = as_type(plans, "float64") if plans.shape[2] == STEPS else as_plans(plans)
        if leading is not None:
            plans = xp.concatenate([leading[first : first + count], plans], 1)
        traffic = [each.extended.traffic for each in some if reactive and each.extended and each.extended.traffic]
        batch = packing.pack(some, vehicle, v2, traffic)
        if cuda:
            cuda.judge_all(batch, plans.contiguous(), out := _blank(plans))
        else:
            out = _blank(plans := np.ascontiguousarray(to_array(plans)))
            if reactive:
                cpu.judge_reactive(batch, packing.pack_traffic(traffic), plans, out)
            else:
                cpu.judge_all(batch, plans, out)
        parts.append(out)
    joined = (
        library(each[0]).concatenate(each, axis) if len(parts) > 1 else each[0]
        for each, axis in zip(zip(*parts, strict=True), (1, 1, 0, 0), strict=True)
    )
    return Verdicts(*(each if cuda else beside(each, poses) for each in joined))


def _cuda_for(poses: Values) -> Any:
    """The module, if the poses are on a GPU that can score them."""
    if library(poses) is np or poses.device.type == "cpu":
        return None
    from emplan_ros.scoring import cuda

    return cuda if cuda.available() else None


def _blank(plans: Values) -> Verdicts:
    xp, shape = library(plans), plans.shape[:2]
    empty = np.empty if xp is np else plans.new_empty
    return Verdicts(
        empty((len(NUMBERS) + 1, *shape), dtype=xp.float32),
        empty((len(INDICES), *shape), dtype=xp.int64),
        empty((*shape, 6, 2), dtype=xp.float32),
        empty((*shape, STEPS, 4), dtype=xp.float32),
    )


def _scores(scenes: Sequence[Scene], verdicts: Verdicts) -> Scores:
    made = beside(np.array([[scene.reference_progress] for scene in scenes], np.float32), verdicts.states)
    return Scores(
        **dict(zip(NUMBERS, verdicts.numbers, strict=False)),
        **dict(zip(INDICES, verdicts.indices, strict=True)),
        reference_progress=library(made).broadcast_to(made, verdicts.states.shape[:2]),
        comfort_range=verdicts.comfort_range,
        states=verdicts.states,
    )
