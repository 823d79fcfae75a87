"""A whole training run, from datasets and a recipe to `weights.safetensors`."""

import copy
import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from emplan_ros.core.errors import InputError
from emplan_ros.core.files import write_summary
from emplan_ros.core.plan import HEADS
from emplan_ros.core.settings import flatten
from emplan_ros.dataset import Dataset
from emplan_ros.policy.checkpoint import Checkpoint, TrainingRun
from emplan_ros.policy.fitness import objection_to_control
from emplan_ros.policy.model import digest
from emplan_ros.training.batches import Passes, Samples
from emplan_ros.training.calibration import tune_reward, unsafe_threshold
from emplan_ros.training.fitness import Judged, tested_fitness, trained_fitness
from emplan_ros.training.folder import RunFolder
from emplan_ros.training.loop import fit
from emplan_ros.training.machine import Hardware
from emplan_ros.training.objective import KEEP, PolicyObjective, allowed_terms, keeps_its_scores
from emplan_ros.training.passes import require_apart
from emplan_ros.training.policy_task import PolicyTask
from emplan_ros.training.recipe import Recipe
from emplan_ros.training.start import starting_point
from emplan_ros.training.validation import Outcomes, spread

_log = logging.getLogger(__name__)


def train(datasets: Sequence[Path], recipe: Recipe, output: Path) -> None:
    """Begin the run in `output`, or resume it. Each process of a distributed run calls this."""
    hardware = Hardware.find(recipe.machine)
    teaching = [folder for folder in datasets if Dataset(folder, "train").has("expert").any()]
    for unused in (folder for folder in datasets if folder not in teaching):
        if Dataset(unused).has("lesson").any():
            raise InputError(f"{unused} teaches decisions, not paths. Train on it with --recipe small or paper.")
        if not teaching or not Dataset(unused, "val").has("expert").any():
            raise InputError(f"{unused} has no training sample with an expert's path. Prepare a training split.")
    v2 = recipe.labels.epdms
    samples, held_out = Samples(teaching, "train", v2), Samples(list(dict.fromkeys(datasets)), "val", v2)
    require_apart(samples.datasets, held_out.datasets)
    start = starting_point(recipe, samples)
    terms, dropped = allowed_terms(recipe, start.policy.config, samples)
    if keeps := keeps_its_scores(start, samples):
        terms |= KEEP
    policy = start.policy.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    reference = copy.deepcopy(policy).requires_grad_(False) if keeps or "kto" in terms else None
    objective = PolicyObjective(policy, reference, recipe, terms, samples).train()
    if objective.is_stage_two and set(start.heads) != set(HEADS):
        raise InputError(f"Stage II needs all six scores trained, and {recipe.weights} has not. Run stage1 first.")
    processes = hardware.hosts * hardware.processes
    passes = Passes(samples, policy.config, recipe.seed, recipe.batch_size, recipe.machine.micro_batch, processes)
    steps = recipe.max_steps or math.ceil(recipe.epochs * len(samples) / recipe.batch_size)

    folder = RunFolder(output)
    # Paths are left out: files move, and a shared checkpoint should not tell where they were.
    settings = {key: value for key, value in flatten(asdict(recipe)) if not key.startswith(("machine.", "weights"))}
    folder.claim(settings | _inputs(samples, start, recipe))
    if folder.finished:
        _log.info(f"{folder.weights} is already trained.")
        return

    def checkpoint(step: int) -> Checkpoint:
        runs = [
            TrainingRun(dataset.manifest.kind, tuple(sorted(set(dataset.logs))), len(rows), step, settings)
            for dataset, rows in zip(samples.datasets, samples.rows, strict=True)
        ]
        trained_on = (*start.trained_on, *runs)
        fitness = trained_fitness(trained_on, samples.datasets, start)
        threshold = start.unsafe_threshold if keeps else None
        return Checkpoint(policy, samples.rig, objective.heads, trained_on, start.reward_weights, threshold, fitness)

    task = PolicyTask(objective, passes, steps, folder, held_out, checkpoint)
    _log.info(
        f"Training {', '.join(terms)} on {len(samples)} samples, for {steps} steps of {recipe.batch_size} ({hardware})."
    )
    if dropped:
        _log.info(f"Not trained, since the data has no map or scene for them: {', '.join(dropped)}.")
    if saved_step := folder.saved_step():
        _log.info(f"Resuming after step {saved_step}.")
    objective.bf16 = hardware.bf16
    if hardware.compile:
        objective.compile_parts()
    monitor = fit(task, hardware)
    if not hardware.fabric.is_global_zero:
        return

    trained, findings = _calibrated(checkpoint(steps), task.outcomes, objective)
    fitness = tested_fitness(trained, _judged(trained, held_out, task.outcomes))
    replace(trained, fitness=fitness).save(folder.weights)
    findings["fitness"] = asdict(fitness)
    facts = {"steps": steps, "batch_size": recipe.batch_size, "samples": len(samples), "hardware": str(hardware)}
    taught = {"terms": terms, "terms_without_data": dropped, "heads": trained.heads, "losses": monitor.losses}
    write_summary(output, facts | monitor.speed() | taught | findings)
    folder.tidy()
    if trained.unsafe_threshold is None:
        _log.info(
            "These weights cannot tell when every candidate is unsafe: that needs the NC and DAC losses, and "
            "validation scenes. Only a LiDAR's obstacle check would stop the car before a collision."
        )
    if fitness.real_s and (objection := objection_to_control(fitness)):
        _log.info(f"These weights cannot control a vehicle yet: {objection}.")
    _log.info(f"Wrote {folder.weights}.")


def _inputs(samples: Samples, start: Checkpoint, recipe: Recipe) -> dict[str, Any]:
    """What a resumed run must find unchanged, wherever the files now lie."""
    digests = [dataset.digest() for dataset in samples.datasets]
    return {"datasets": digests, "weights": digest(start.policy) if start.heads else Path(str(recipe.weights)).name}


def _judged(trained: Checkpoint, held_out: Samples, outcomes: Outcomes | None) -> Iterator[Judged]:
    if outcomes is None:
        return
    errors = outcomes.chosen(outcomes.errors_m, trained.reward_weights, trained.heads).numpy()
    indices, first = spread(held_out, len(errors)), 0
    for dataset, rows in zip(held_out.datasets, held_out.rows, strict=True):
        own = (first <= indices) & (indices < first + len(rows))
        yield Judged(dataset, rows[indices[own] - first], errors[own], len(held_out) / len(errors))
        first += len(rows)


def _calibrated(
    trained: Checkpoint, outcomes: Outcomes | None, objective: PolicyObjective
) -> tuple[Checkpoint, dict[str, Any]]:
    if outcomes is None:
        return trained, {"validation": None, "unsafe_threshold": trained.unsafe_threshold}
    findings: dict[str, Any] = {"validation": outcomes.metrics(trained.reward_weights, trained.heads)}
    scenes, weights, threshold = outcomes.select(outcomes.scored), trained.reward_weights, trained.unsafe_threshold
    if objective.recipe.validation.tune_reward:
        weights, findings["reward_tuning"] = tune_reward(scenes, weights, trained.heads)
    # One reward does not pin six scores, so without their own losses they say nothing about safety.
    if {"nc", "dac"} <= objective.terms.keys():
        threshold, findings["stop_guard"] = unsafe_threshold(scenes, weights, trained.heads)
    findings |= {"reward_weights": asdict(weights), "unsafe_threshold": threshold}
    return replace(trained, reward_weights=weights, unsafe_threshold=threshold), findings
