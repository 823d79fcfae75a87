"""A whole run for the behaviour model, from datasets and a recipe to `weights.safetensors`."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import cast

import numpy as np
import torch

from emplan_ros.behavior.checkpoint import BehaviorCheckpoint
from emplan_ros.behavior.config import BehaviorConfig
from emplan_ros.behavior.encoder import ImageEncoder
from emplan_ros.behavior.language import LanguageModel
from emplan_ros.behavior.pretrained import pinned
from emplan_ros.behavior.reasons import MOST_REASONS
from emplan_ros.behavior.tokenizer import Tokenizer
from emplan_ros.core.errors import InputError
from emplan_ros.core.files import write_summary
from emplan_ros.core.settings import flatten
from emplan_ros.policy.checkpoint import TrainingRun
from emplan_ros.policy.model import digest
from emplan_ros.training.behavior.features import Features, fit_whitening
from emplan_ros.training.behavior.fit import require_fit
from emplan_ros.training.behavior.lessons import Lessons, percept_of
from emplan_ros.training.behavior.mirror import is_symmetric
from emplan_ros.training.behavior.objectives import (
    BehaviorObjective,
    LanguageObjective,
    LidarObjective,
    TokenizerObjective,
)
from emplan_ros.training.behavior.phase import PhaseTask
from emplan_ros.training.behavior.recipe import BehaviorRecipe
from emplan_ros.training.folder import RunFolder
from emplan_ros.training.loop import fit
from emplan_ros.training.machine import Hardware
from emplan_ros.training.passes import require_apart

_log = logging.getLogger(__name__)


def train(datasets: Sequence[Path], recipe: BehaviorRecipe, output: Path) -> None:
    """Begin the run in `output`, or resume it. Each process of a distributed run calls this."""
    hardware = Hardware.find(recipe.machine)
    lessons, held_out = Lessons(datasets, "train"), Lessons(datasets, "val")
    if not len(lessons):
        raise InputError(f"{datasets[0]} has no training sample. Prepare a training split.")
    if not (recipe.lidar.steps or recipe.tokenizer.steps or recipe.language.steps):
        raise InputError("The recipe trains nothing. Set tokenizer.steps and language.steps, as the bundled ones do.")
    require_apart(lessons.datasets, held_out.datasets)
    start = BehaviorCheckpoint.load(recipe.weights) if recipe.weights and recipe.weights != "scratch" else None
    config = _sized(recipe.behavior, lessons)
    if start:
        config = _continued(start, config, recipe.system_message)
    else:
        encoder_name = config.encoder and pinned(config.encoder)
        config = replace(config, encoder=encoder_name, language_model=pinned(config.language_model))
    rig = start.rig if start else lessons.datasets[0].manifest.rig
    for dataset in (*lessons.datasets, *held_out.datasets):
        require_fit(dataset, config, rig)
    if recipe.mirror and not is_symmetric(rig):
        raise InputError("The views to the left and to the right are not alike, so set mirror=false.")

    folder = RunFolder(output)
    flat = flatten(asdict(replace(recipe, behavior=config)))
    settings = {key: value for key, value in flat if not key.startswith(("machine.", "weights"))}
    began = start and digest(start.tokenizer) + digest(torch.nn.ParameterList(start.adapters.values()))
    folder.claim(settings | {"datasets": [dataset.digest() for dataset in lessons.datasets], "weights": began})
    if folder.finished:
        _log.info(f"{folder.weights} is already trained.")
        return

    torch.manual_seed(recipe.seed)
    encoder = ImageEncoder(config, hardware.local_device) if config.encoder else None
    cache = Path(recipe.machine.cache).expanduser() if recipe.machine.cache else folder.phases / "features"
    if start is None:
        tokenizer = Tokenizer(config, encoder.patches, encoder.channels) if encoder else Tokenizer(config)
        start = BehaviorCheckpoint(tokenizer, rig, recipe.system_message)
        if encoder:
            fit_whitening(tokenizer.whitening, encoder, lessons.datasets[0], cache)
    reasons = tuple(sorted({*start.reasons, *lessons.reasons()}))
    start = replace(start, reasons=reasons if len(reasons) <= MOST_REASONS else ())
    tokenizer, adapters = start.tokenizer, start.adapters
    features, validation = (Features(each, tokenizer, encoder, hardware.local_device) for each in (lessons, held_out))
    if recipe.machine.cache_features:
        for each in (features, validation):
            each.cache(cache)

    def learn(name: str, objective: BehaviorObjective) -> None:
        phase = PhaseTask(name, objective, recipe, hardware, folder)
        if (step := phase.folder.saved_step()) < phase.steps:
            _log.info(f"Training the {name}, from step {step} to {phase.steps} ({hardware}).")
        fit(phase, hardware)

    summary: dict[str, object] = {"samples": len(lessons), "hardware": str(hardware)}
    if tokenizer.lidar and encoder:  # without an encoder to learn from, it learns with the tokenizer
        if recipe.lidar.steps:
            learn("lidar", LidarObjective(features, tokenizer, rig))
        tokenizer.lidar.encoder.requires_grad_(False)
    if recipe.tokenizer.steps:
        learn("tokenizer", objective := TokenizerObjective(features, tokenizer, recipe))
        if len(held_out):
            summary["head_accuracy"] = accuracy = _head_accuracy(objective, validation)
            _log.info(f"The small head has both states right in {accuracy:.1f}% of the balanced validation answers.")
    if recipe.language.steps:
        torch.manual_seed(recipe.seed)
        language = LanguageModel(config, hardware.local_device)
        if adapters:
            language.restore(adapters)
        elif recipe.tokenizer.steps:
            objective.hand_over(cast(torch.nn.Linear, language.projector[0]))
        learn("language", LanguageObjective(features, start, language, recipe))
        adapters = dict(language.trained())
    elif recipe.tokenizer.steps:
        adapters = {}  # they read other tokens
    if not hardware.fabric.is_global_zero:
        return

    steps = recipe.tokenizer.steps + recipe.language.steps
    runs = [
        TrainingRun(each.manifest.kind, tuple(sorted(set(each.logs))), len(each), steps, settings)
        for each in lessons.datasets
    ]
    replace(start, adapters=adapters, trained_on=(*start.trained_on, *runs)).save(folder.weights)
    write_summary(output, summary)
    shutil.rmtree(folder.phases, ignore_errors=True)
    _log.info(f"Wrote {folder.weights}.")


def _sized(config: BehaviorConfig, lessons: Lessons) -> BehaviorConfig:
    manifest = lessons.datasets[0].manifest
    panels, frames = len(manifest.rig.panels), len(percept_of(lessons[0]).strips)
    if config.views is not None and not 0 <= max(config.views, default=-1) < panels:
        raise InputError(f"behavior.views must name some of the dataset's views, 0 to {panels - 1}.")
    period = manifest.settings["frame_period_s"]
    sizes = {"strip_size": manifest.strip_size, "panels": panels, "frames": frames, "frame_period_s": period}
    for name, size in sizes.items():
        if getattr(config, name) not in (size, getattr(BehaviorConfig(), name)):
            raise InputError(f"behavior.{name} is the dataset's, which is {size}. Leave it out of the recipe.")
    return replace(config, **sizes)


def _continued(start: BehaviorCheckpoint, config: BehaviorConfig, system_message: str) -> BehaviorConfig:
    own, asked = (dict(flatten(asdict(each))) for each in (start.config, config))
    changed = [key for key in own if asked[key] not in (own[key], str(own[key]).rpartition("@")[0])]
    if changed := changed + ["system_message"] * (system_message != start.system_message):
        raise InputError(f"The weights differ from the recipe or the data in {', '.join(changed)}. Make them agree.")
    return start.config


@torch.no_grad()
def _head_accuracy(objective: TokenizerObjective, features: Features) -> float:
    """Percent, with the true intent in place of any words, and each common pair of states weighing the same."""
    lessons, right = features.lessons, []
    for indices in np.array_split(np.arange(len(lessons)), -(-len(lessons) // 64)):
        tokens = objective.tokenizer.eval()(*features(features.loader.batch(indices)))
        paths, speeds, *_ = (logits.argmax(-1).cpu().numpy() for logits in objective.logits(tokens))
        right.append((paths == lessons.paths[indices]) & (speeds == lessons.speeds[indices]))
    return 100 * float(np.average(np.concatenate(right), weights=lessons.weights(1.0)))
