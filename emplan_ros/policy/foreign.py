"""Backbone weights that other people trained."""

import pickle
import re
from pathlib import Path

import torch

from emplan_ros.core.errors import InputError
from emplan_ros.policy.backbone import TimmBackbone
from emplan_ros.policy.model import Policy

DD3D_NAMES = {
    r"stem\.stem_(\d)/(.+)": lambda unit, rest: f"stem.{int(unit) - 1}.{rest}",
    r"stage(\d)\.OSA\d_(\d+)\.(.+)": lambda stage, block, rest: f"stages.{int(stage) - 2}.{int(block) - 1}.{rest}",
    r"(.+)\.layers\.(\d)\.OSA[\d_]+/(.+)": lambda block, unit, rest: f"{block}.chain.{unit}.{rest}",
    r"(.+)\.concat\.OSA[\d_]+concat/(.+)": lambda block, rest: f"{block}.mix.{rest}",
    r"(.+)\.ese\.fc\.(.+)": lambda block, rest: f"{block}.gate.{rest}",
}


def load_dd3d(policy: Policy, path: Path) -> None:
    """Fill the whole backbone from the DD3D depth checkpoint of V2-99, or fail without touching it."""
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)
        saved = saved.get("state_dict", saved)
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, IndexError, AttributeError) as error:
        raise InputError(f"{path} is not a torch file of plain tensors. Download the DD3D checkpoint again.") from error
    prefix = "img_backbone."
    given = {_our_name(name.removeprefix(prefix)): value for name, value in saved.items() if name.startswith(prefix)}
    ours = policy.backbone.state_dict()
    given = {name: ours[name] for name in ours if name.startswith("normalise.") or "num_batches" in name} | given
    misfits = sorted(ours.keys() ^ given.keys()) or [name for name in ours if ours[name].shape != given[name].shape]
    if misfits:
        raise InputError(
            f"{path} does not fit the backbone: {len(misfits)} tensors are missing, extra or of another shape, such as "
            f"{misfits[0]}. It needs DD3D's V2-99 (`{prefix}*`) and the `paper` preset."
        )
    # DD3D reads BGR. Reversing its first filters once spares every frame the swap.
    given["stem.0.conv.weight"] = given["stem.0.conv.weight"].flip(1)
    policy.backbone.load_state_dict(given)


def load_timm(policy: Policy) -> None:
    """Download the pretrained weights of the policy's `timm_backbone`."""
    assert policy.config.timm_backbone
    policy.backbone = TimmBackbone(policy.config.timm_backbone, pretrained=True)


def _our_name(name: str) -> str:
    for pattern, rename in DD3D_NAMES.items():
        if match := re.fullmatch(pattern, name):
            name = rename(*match.groups())  # type: ignore[operator]
    return name
