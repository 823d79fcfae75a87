"""What evaluation measures in each scene, and its mean over a dataset."""

from collections.abc import Sequence
from typing import Any, TypeAlias, cast

import numpy as np
import torch

from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import Array
from emplan_ros.core.plan import WAYPOINT_TIMES
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.dataset import Dataset, Sample
from emplan_ros.scoring import aggregation, explain, known_scores, score
from emplan_ros.scoring.metric import Metric
from emplan_ros.training.evaluated_policy import EvaluatedPolicy

Measures: TypeAlias = dict[str, Array]  # by "driver.measure", with a row for each scene

SCORES = {
    "nc": "NC",
    "dac": "DAC",
    "ep": "EP",
    "ttc": "TTC",
    "comfort": "Comfort",
    "pdms": "PDMS",
    "ddc": "DDC",
    "red_light": "Red light",
}
SCORES_V2 = {name: name.upper() for name in aggregation.COLUMNS}
HORIZONS_S = (1, 2, 3, 4)
ERRORS = {**{f"error_{seconds}s_m": f"{seconds} s" for seconds in HORIZONS_S}, "ade_m": "Mean"}


def measure(
    policy: EvaluatedPolicy,
    samples: Sequence[Sample],
    baselines: Sequence[str],
    vehicle: Vehicle,
    metric: Metric | None,
) -> Measures:
    """Scores from 0 to 100, NaN where a sample's scene does not tell, and errors where they have an expert.

    The drivers are `planner`, `best` (of its candidates, in hindsight), `constant_velocity`, and the `baselines`,
    which are fields of a sample. EPDMS depends on other scenes too, so it is left as an `outcome` for `finish_epdms`.
    """
    device, every = policy.device, np.arange(len(samples))
    strips, status = (np.stack([getattr(sample, part) for sample in samples]) for part in ("strip", "status"))
    candidates, rewards = policy(strips, status)
    finite = np.isfinite(candidates).all((1, 2, 3)) & np.isfinite(rewards).all(1)
    if not finite.all():
        token = samples[int(finite.argmin())].token
        raise InputError(f"The policy's output for {token} is not finite. Train it again.")

    # Baselines follow the candidates, so that all are scored in one call, and a driver is an index.
    count = candidates.shape[1]
    others = {name: np.stack([getattr(sample, name) for sample in samples]) for name in baselines}
    if metric and metric.is_v2:  # by its rules PDM-Closed chooses another plan
        scenes_v2 = [sample.scene_v2 for sample in samples if sample.scene_v2]
        others["reference"] = np.array([cast(Any, scene).extended.reference[5::5] for scene in scenes_v2])
    others["constant_velocity"] = np.hypot(*status.T[4:6])[:, None, None] * np.outer(WAYPOINT_TIMES, [1, 0, 0])
    paths = np.concatenate([candidates, np.stack(list(others.values()), 1)], 1, dtype=np.float32)
    drivers = {"planner": rewards.argmax(1)} | {name: np.full_like(every, count + i) for i, name in enumerate(others)}
    found: Measures = {"planner.poses": paths[every, drivers["planner"]]}

    def record(values: Measures, best: Array, among: Sequence[str]) -> None:
        found["best.poses"] = paths[every, best]
        for driver, index in ({name: drivers[name] for name in among} | {"best": best}).items():
            found.update({f"{driver}.{name}": value[every, index] for name, value in values.items()})

    if "expert" in others:
        errors = np.linalg.norm(paths[..., :2] - others["expert"][:, None, :, :2], axis=-1)
        at_horizons = np.moveaxis(errors[..., np.isin(WAYPOINT_TIMES, HORIZONS_S)], -1, 0)
        mean = np.nanmean(errors, -1)  # a recording's last samples have only part of a future
        planners = [name for name in drivers if name != "expert"]
        record(dict(zip(ERRORS, [*at_horizons, mean], strict=True)), mean[:, :count].argmin(1), planners)
    if metric and metric.is_v2:
        extended = score(scenes_v2, torch.from_numpy(paths).to(device), vehicle, metric="epdms", traffic=metric.traffic)
        best, origins = extended.epdms[:, :count].argmax(1).cpu().numpy(), np.array([each.origin for each in samples])
        for driver, index in (drivers | {"best": best}).items():
            chosen = extended[every, index]
            found[f"{driver}.outcome"] = aggregation.outcomes(scenes_v2, chosen, paths[every, index], origins)
        chosen = extended[every, drivers["planner"]]
        found["planner.cause"] = np.array([" ".join(explain(scene, chosen[i])) for i, scene in enumerate(scenes_v2)])
        found["best.poses"] = paths[every, best]
    elif metric:
        values, causes = {name: np.full(paths.shape[:2], np.nan, np.float32) for name in SCORES}, [""] * len(samples)
        if scenes := {row: sample.scene for row, sample in enumerate(samples) if sample.scene is not None}:
            scores = score(list(scenes.values()), torch.from_numpy(paths[list(scenes)]).to(device), vehicle)
            for name, known in known_scores(list(scenes.values()), scores)._asdict().items():
                values[name][list(scenes)] = 100 * getattr(scores, name).where(known, np.nan).cpu().numpy()
            for index, (row, scene) in enumerate(scenes.items()):
                causes[row] = " ".join(explain(scene, scores[index, int(drivers["planner"][row])]))
        pdms = np.nan_to_num(values["pdms"][:, :count], nan=-1)
        record(values, pdms.argmax(1), list(drivers))
        found["planner.cause"] = np.array(causes)
    return found


def finish_epdms(measures: Measures, dataset: Dataset) -> dict[str, aggregation.TwoStages]:
    """Replace each driver's outcomes by its scores. Of a two-stage split, returns each driver's stages."""
    groups, stages = [aggregation.Group(*each) for each in dataset.manifest.settings.get("groups", ())], {}
    for driver in [key.partition(".")[0] for key in measures if key.endswith(".outcome")]:
        outcomes = measures.pop(f"{driver}.outcome")
        if groups:
            stages[driver] = aggregation.two_stages(outcomes, dataset.tokens, groups)
        table = stages[driver].scenes if groups else aggregation.one_stage(outcomes, dataset.logs)
        measures |= {f"{driver}.{name}": 100 * column for name, column in zip(SCORES_V2, table.T, strict=True)}
    if "planner.ec" in measures:
        jerky = " EC: the plan's motion differs from that of the plan half a second away."
        causes = np.char.add(measures["planner.cause"], np.where(measures["planner.ec"] == 0, jerky, ""))
        measures["planner.cause"] = np.char.strip(causes)
    return stages
