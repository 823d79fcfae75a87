"""A checkpoint on a prepared dataset, in open loop."""

import shutil
from dataclasses import asdict, replace
from pathlib import Path
from typing import cast, get_args

import numpy as np

from emplan_ros.core.errors import InputError
from emplan_ros.core.files import read_json, write_summary
from emplan_ros.core.folder import claim_folder
from emplan_ros.dataset import Dataset
from emplan_ros.dataset.sample import NO_ROUTE, Sample, Split
from emplan_ros.logs.navsim.submission import Team, write_submission
from emplan_ros.policy.checkpoint import Checkpoint
from emplan_ros.policy.fitness import objection_to_control
from emplan_ros.policy.onnx_policy import OnnxPolicy, PlanningWeights, load_weights
from emplan_ros.scoring.metric import Metric
from emplan_ros.training.batches import same_view
from emplan_ros.training.evaluated_policy import EvaluatedPolicy
from emplan_ros.training.evaluation_measures import Measures, finish_epdms, measure
from emplan_ros.training.evaluation_report import PolicyEvaluation
from emplan_ros.training.fitness import Judged, made_for_training, seen_in_training, tested_fitness
from emplan_ros.training.resumable import UNFINISHED, in_batches

TESTED = "weights.safetensors"  # a copy that records what real, unseen drives have shown


def evaluate(
    folder: Path,
    weights: str,
    output: Path,
    split: str | None = None,
    device: str = "auto",
    team: Team | None = None,
    metric: str | None = None,
    traffic: str | None = None,
) -> PolicyEvaluation:
    """Write summary.json, scenes.csv and report.html; with a `team`, submission.pkl too."""
    dataset = open_split(folder, split or ("all" if team else None))
    checkpoint = load_weights(weights)
    own = checkpoint if isinstance(checkpoint, Checkpoint) else None  # only one of ours can be given a record
    dataset.require_strip_size(own.policy.config.input_size if own else checkpoint.strip_size)
    if dataset.manifest.kind == "bag" and not same_view(dataset.manifest.rig, checkpoint.rig):
        raise InputError(f"{folder} holds the view of other cameras. Prepare it again with --weights {weights}.")
    second_stage = dataset.manifest.settings.get("second_stage", ())
    baselines = [] if second_stage else _baselines(dataset)  # nobody drove the second stage
    rules = _metric(dataset, Metric.chosen(metric, traffic, bool(second_stage)))
    labelled = "expert" in baselines or rules is not None
    if team and dataset.manifest.kind != "navsim":
        raise InputError(f"{folder} is not NAVSIM's data, so it gives no submission. Use `emplan prepare navsim`.")
    if not team and not labelled:
        raise InputError(f"{folder} has no labels, so only the leaderboard can score it. Add --submission.")
    seen = seen_in_training(dataset, checkpoint)
    notes = left_out(dataset, must_be_whole=team is not None) + _caveats(dataset, checkpoint, int(seen.sum()))

    if count := int(made_for_training(dataset).sum()):
        notes.append(
            f"{count} samples were prepared for training, so they may be turned or told the speed to come, and do "
            "not count for `control`. Prepare bags for a test with --validation 1."
        )

    claim_folder(output, "evaluate", ("scenes.csv", "report.html", "submission.pkl", TESTED))
    policy = EvaluatedPolicy(checkpoint, device)
    measures = _measure_all(policy, dataset, baselines, rules, output / UNFINISHED)
    stages = finish_epdms(measures, dataset)
    if rules and rules.is_reactive:
        notes.append("The report draws other vehicles as they were logged, not as they reacted.")
    if dataset.manifest.kind == "bag" and "planner.pdms" in measures:
        notes.append(
            f"The LiDAR judges {np.isfinite(measures['planner.pdms']).sum()} of the {len(dataset)} plans. Each "
            "score is a mean over the plans for which it is known, and a fault is more often known than a pass."
        )
    judged = [Judged(dataset, np.arange(len(dataset)), measures["planner.ade_m"])] if "expert" in baselines else []
    fitness = tested_fitness(own, judged) if own else None
    if tested := bool(fitness and fitness.held_out and fitness.held_out.real):
        objection = objection_to_control(fitness)
        verdict = f"They cannot control a vehicle: {objection}" if objection else "They qualify for `control:=true`"
        notes.append(f"{output / TESTED} holds the weights with a record of this test. {verdict}.")
    evaluation = PolicyEvaluation(dataset, weights, policy.candidates, measures, seen, notes, rules, stages)
    (output / "summary.json").unlink(missing_ok=True)  # an earlier one must not vouch for a part of these files
    if labelled:
        evaluation.write_scenes(output / "scenes.csv")
        evaluation.write_page(output / "report.html")
    if tested:
        replace(Checkpoint.load(weights), fitness=fitness).save(output / TESTED)
    if team:
        poses = dict(zip(dataset.tokens, measures["planner.poses"], strict=True))
        write_submission(output / "submission.pkl", poses, team, second_stage)
    written = {"scenes.csv": labelled, "report.html": labelled, "submission.pkl": team, TESTED: tested}
    notes += earlier_files(output, [name for name, is_written in written.items() if is_written])
    write_summary(output, evaluation.summary() | {"fitness": fitness and asdict(fitness)})
    shutil.rmtree(output / UNFINISHED)
    return evaluation


def earlier_files(output: Path, written: list[str]) -> list[str]:
    """A note for each result in the folder that this evaluation does not replace."""
    others = (
        name for name in ("scenes.csv", "questions.csv", "report.html", "submission.pkl", TESTED) if name not in written
    )
    return [f"{output / name} is from an earlier evaluation." for name in others if (output / name).exists()]


def open_split(folder: Path, split: str | None) -> Dataset:
    """By default, the split that is furthest from training."""
    splits = [name for name in get_args(Split) if len(Dataset(folder, name))]
    if split == "all":
        return Dataset(folder)
    if split is not None and split not in splits:
        raise InputError(f"{folder} has no split {split!r}. Give --split one of {', '.join(splits)}, all.")
    return Dataset(folder, cast(Split, split or splits[-1]))


def _metric(dataset: Dataset, metric: Metric) -> Metric | None:
    """None for a dataset without scenes."""
    if not metric.is_v2:
        if not dataset.has("scene").any() and dataset.has("scene_v2").any():
            raise InputError(f"{dataset.folder} has too little of the future for PDMS. Give --metric epdms.")
        return metric if dataset.has("scene").any() else None
    if dataset.manifest.kind != "navsim":
        raise InputError(f"{dataset.folder} is not NAVSIM's data, so it has no EPDMS. Leave out that option.")
    if not dataset.has("scene_v2").all():
        if dataset.has("scene").any():
            raise InputError(f"{dataset.folder} lacks what EPDMS needs. Prepare it again, in a new folder.")
        return None
    if metric.is_reactive and dataset.split in (None, "train") and len(Dataset(dataset.folder, "train")):
        raise InputError(f"The training samples of {dataset.folder} hold no reactive traffic. Give --split val.")
    return metric


def _baselines(dataset: Dataset) -> list[str]:
    """The stored drivers that every sample has. Only of bags is a score an average over some of the samples."""
    scenes, experts = dataset.has("scene") & (dataset.manifest.kind != "bag"), dataset.has("expert")
    short = np.zeros_like(experts)
    short[experts] = np.isnan(dataset.experts()).any((1, 2)) & scenes.all()
    for part, lacking in (
        ("a scene", ~scenes & scenes.any()),
        ("a whole expert path", ~experts & experts.any() | short),
    ):
        if lacking.any():
            raise InputError(
                f"{dataset.folder}: {lacking.sum()} of {len(dataset)} samples lack {part}, the first being "
                f"{dataset.tokens[lacking.argmax()]}. Prepare the dataset again, from labelled logs only."
            )
    return [part for part in ("expert", "reference") if dataset.has(part).all()]


def left_out(dataset: Dataset, must_be_whole: bool) -> list[str]:
    path = dataset.folder / "summary.json"
    problems = read_json(path).get("problems")
    if problems is None:
        raise InputError(f"{path} is missing or damaged. Run the same `emplan prepare` command again.")
    mendable = [problem for problem in problems if problem["cause"] != NO_ROUTE]
    if mendable and dataset.manifest.kind == "navsim" and (must_be_whole or len(Dataset(dataset.folder, "test"))):
        raise InputError(
            f"{dataset.folder} is not whole: {len(mendable)} left out, all listed in {path}. "
            "Download their files, and run the same `emplan prepare` command again."
        )
    return [f"Some input was left out of the dataset, and so of these figures: see {path}."] if problems else []


def _lacking_inputs(sample: Sample, weights: PlanningWeights) -> list[str]:
    if isinstance(weights, OnnxPolicy):
        taken = [name in weights.inputs for name in ("earlier_strip", "target_point", "set_speed")]
    else:
        taken = [weights.policy.config.motion, weights.policy.config.target_point, False]
    given = {"earlier strips": sample.strip.shape[-1] == 6, "target points": len(sample.status) == 10}
    given["set speeds"] = False
    return [name for name, takes in zip(given, taken, strict=True) if takes and not given[name]]


def _caveats(dataset: Dataset, checkpoint: PlanningWeights, seen: int) -> list[str]:
    kind, sources = dataset.manifest.kind, {run.source for run in checkpoint.trained_on}
    notes = []
    if seen:
        notes.append(
            f"The weights were trained on the logs of {seen} of these {len(dataset)} scenes, "
            "so the figures are better than they would be on new data."
        )
    if lacking := _lacking_inputs(dataset[0], checkpoint):
        notes.append(f"This dataset has no {' and no '.join(lacking)}, which the weights would use in a vehicle.")
    if kind == "sim":
        notes.append("These are the simulator's scenes. Their scores cannot be compared with NAVSIM's.")
    if sources and kind not in sources:
        notes.append(f"The weights were trained on {' and '.join(sorted(sources))} data only, and this is {kind} data.")
    if not same_view(dataset.manifest.rig, checkpoint.rig):
        notes.append("The weights were trained on other cameras than these strips show.")
    if dataset.has("expert").all() and not (dataset.has("scene") | dataset.has("scene_v2")).any():
        notes.append("This dataset has no maps or traffic, so there is no PDMS. Distance says nothing about safety.")
    return notes


def _measure_all(
    policy: EvaluatedPolicy, dataset: Dataset, baselines: list[str], metric: Metric | None, unfinished: Path
) -> Measures:
    manifest = dataset.manifest

    def measure_rows(rows: range) -> Measures:
        return measure(policy, [dataset[row] for row in rows], baselines, manifest.vehicle, metric)

    return in_batches(measure_rows, len(dataset), unfinished, f"{dataset.digest()} {policy.identity} {metric}")
