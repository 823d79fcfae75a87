"""The policy that a run starts from. It is never random by accident, and never partly loaded."""

import logging
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import torch
from torch import Tensor

from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import Array, wrap
from emplan_ros.core.settings import typed
from emplan_ros.dataset.rows import BEV_SHAPE
from emplan_ros.dataset.sample import cut_or_padded
from emplan_ros.policy.checkpoint import Checkpoint
from emplan_ros.policy.config import PRESETS, PolicyConfig, preset
from emplan_ros.policy.foreign import load_dd3d, load_timm
from emplan_ros.policy.model import Policy
from emplan_ros.policy.reward import RewardWeights
from emplan_ros.policy.weights_file import SEGMENTER
from emplan_ros.training.batches import Samples, same_view
from emplan_ros.training.recipe import Recipe

_INPUT_LAYERS = "stem.0.conv.weight", "encoder.status.0.weight"
_log = logging.getLogger(__name__)


class _Section(TypedDict):
    """So that an error names a setting as it is typed: `policy.width`."""

    policy: PolicyConfig


def starting_point(recipe: Recipe, samples: Samples) -> Checkpoint:
    """A new policy has no trained heads."""
    weights = recipe.weights
    if not weights:
        raise InputError(
            "Say what to start from with --weights: a checkpoint of `emplan train`, DD3D's V2-99 .pth file, "
            "timm:NAME for a pretrained backbone, or scratch for random weights."
        )
    torch.manual_seed(recipe.seed)
    if (
        weights != "scratch"
        and not weights.startswith(("timm:", "segmenter:"))
        and not weights.endswith((".pth", ".pt"))
    ):
        return _continued(Checkpoint.load(weights), recipe, samples)
    strip_size = samples.datasets[0].manifest.strip_size
    fitting = next((name for name, config in PRESETS.items() if config.input_size == strip_size), "paper")
    backbone = {"timm_backbone": weights.removeprefix("timm:")} if weights.startswith("timm:") else {}
    config = _changed(preset(recipe.preset or fitting), recipe.policy | backbone, samples)
    policy = _built(config)
    if policy.segmenter_head:
        if not weights.startswith("segmenter:"):
            raise InputError("This data holds class pictures. Start from the weights that made them, such as `road`.")
        policy.segmenter_head.load_state_dict(SEGMENTER.read(Path(weights.removeprefix("segmenter:")))[1])
    elif backbone:
        load_timm(policy)
    elif weights != "scratch":
        load_dd3d(policy, Path(weights).expanduser())
    paths = np.concatenate([dataset.experts() for dataset in samples.datasets])
    if (anchors := cluster(paths, config.anchors, recipe.seed)) is None:
        _log.info(f"The data has too few different paths to cluster into {config.anchors} anchors, so they are arcs.")
    else:
        policy.anchors.copy_(anchors)
    return Checkpoint(policy, samples.rig, heads=(), reward_weights=recipe.reward)


def cluster(paths: Array, count: int, seed: int) -> Tensor | None:
    """[count, 8, 3] k-means centres of the whole ones among [n, 8, 3] paths, if there are enough."""
    paths = paths[np.isfinite(paths).all((1, 2))].astype(np.float64)
    paths[..., 2] = np.unwrap(paths[..., 2])
    points = paths.reshape(-1, paths.shape[1] * 3)
    if len(np.unique(points.round(2), axis=0)) < count:
        return None
    from sklearn.cluster import KMeans  # a second to import, which only a new policy needs

    centres = KMeans(count, n_init=1, random_state=seed).fit(points).cluster_centers_.reshape(count, -1, 3)
    centres[..., 2] = wrap(centres[..., 2])
    return torch.tensor(centres, dtype=torch.float32)


def _continued(start: Checkpoint, recipe: Recipe, samples: Samples) -> Checkpoint:
    policy = _built(_changed(start.policy.config, recipe.policy, samples))
    for name in ("motion", "target_point"):
        if (takes := getattr(policy.config, name)) != getattr(start.policy.config, name):
            _log.info(f"The new weights {'gain' if takes else 'lose'} the input policy.{name}.")
    state = start.policy.state_dict()
    for name, own in policy.state_dict().items():  # the inputs that are gained start without effect
        if name in state and name.endswith(_INPUT_LAYERS):
            weight = cut_or_padded(state[name].movedim(1, -1).numpy(), own.shape[1])
            state[name] = torch.from_numpy(weight).movedim(-1, 1)
        elif name.endswith("status_scale"):
            state[name] = own
    try:
        policy.load_state_dict(state)
    except RuntimeError as error:
        changed = [key for key, value in asdict(policy.config).items() if value != getattr(start.policy.config, key)]
        raise InputError(
            f"{recipe.weights} does not fit a policy with another {', '.join(changed)}. "
            "Leave those `policy` settings out, or start from scratch."
        ) from error
    if not same_view(start.rig, samples.rig):
        _log.info(f"{recipe.weights} was trained on another camera rig. The new weights will be for the data's.")
    if recipe.reward != RewardWeights():
        start = replace(start, reward_weights=recipe.reward)
    elif start.reward_weights != recipe.reward:
        _log.info(f"Plans are still chosen by the tuned reward of {recipe.weights}: {asdict(start.reward_weights)}.")
    return replace(start, policy=policy, rig=samples.rig)


def _changed(config: PolicyConfig, changes: dict[str, Any], samples: Samples) -> PolicyConfig:
    config = typed({"policy": asdict(config) | changes}, _Section, "The recipe")["policy"]
    # An input that the data never shows would be untrained when a vehicle gives it.
    sees_colours = not (config.segmenter or config.timm_backbone)
    possible = {"motion": samples.has_earlier and sees_colours, "target_point": samples.has_target_points}
    if lacking := [name for name, can in possible.items() if changes.get(name) and not can]:
        raise InputError(f"policy.{lacking[0]} needs our own backbone, and only data of `emplan prepare sim`.")
    motion, target_point = (getattr(config, name) if name in changes else can for name, can in possible.items())
    config = replace(config, motion=motion, target_point=target_point)
    if any(cells < 1 or whole % cells for whole, cells in zip(BEV_SHAPE, config.map_size, strict=True)):
        raise InputError(f"policy.map_size={list(config.map_size)} must divide the data's map of {list(BEV_SHAPE)}.")
    if config.anchors < 1 or config.attention_heads < 1 or config.width % config.attention_heads:
        raise InputError("policy.anchors must be 1 or more, and policy.width a multiple of policy.attention_heads.")
    for dataset in samples.datasets:
        dataset.require_strip_size(config.input_size)
    return config


def _built(config: PolicyConfig) -> Policy:
    try:
        return Policy(config)
    except (ValueError, RuntimeError, ZeroDivisionError) as error:
        raise InputError(f"The recipe's `policy` settings do not make a network ({error}). Check them.") from error
