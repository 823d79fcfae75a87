"""A run's folder: what it was started with, and where it had got to."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import nn

from emplan_ros.core.errors import InputError
from emplan_ros.core.files import atomic_path
from emplan_ros.core.folder import claim_folder, keep_settings

_RANKS = ("RANK", "LOCAL_RANK", "NODE_RANK", "SLURM_PROCID", "OMPI_COMM_WORLD_RANK")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.settings = path / "settings.json"
        self.weights = path / "weights.safetensors"
        self.latest = path / "latest.safetensors"
        self.state = path / "resume.safetensors"
        self.phases = path / "phases"  # of a behaviour model's run, each like a run
        self.curves = path / "tensorboard"
        self.summary = path / "summary.json"

    @property
    def finished(self) -> bool:
        return self.weights.exists() and self.summary.exists()

    def claim(self, settings: Mapping[str, Any]) -> None:
        """Refuse a folder that holds other work than these flat settings make."""
        if any(os.environ.get(name, "0") != "0" for name in _RANKS):
            return  # The first process of a distributed run has the folder for all.
        claim_folder(
            self.path,
            "train",
            [path.name for path in (self.settings, self.weights, self.latest, self.state, self.phases)],
        )
        begun = any(path.exists() for path in (self.weights, self.state, self.summary, *self.phases.glob("*/resume.*")))
        keep_settings(self.path, self.settings, settings, begun)

    def save_state(self, step: int, policy: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        """With the step, this is all that a run depends on: its random numbers come from the seed and the step."""
        tensors = {"step": torch.tensor(step)} | {
            f"policy/{name}": value for name, value in policy.state_dict().items()
        }
        for name, parameter in policy.named_parameters():
            tensors |= {f"{key}/{name}": value for key, value in optimizer.state.get(parameter, {}).items()}
        tensors = {name: value.cpu().contiguous() for name, value in tensors.items()}
        with atomic_path(self.state) as partial:  # not `save_file`, whose error for a full disk is no OSError
            partial.write_bytes(safetensors.torch.save(tensors))

    def saved_step(self) -> int:
        if not self.state.exists():
            return 0
        try:
            with safetensors.safe_open(self.state, "pt") as file:
                return int(file.get_tensor("step"))
        except safetensors.SafetensorError as error:
            raise InputError(f"{self.state} is damaged ({error}). Delete it to train from the start.") from error

    def restore(self, policy: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        saved = safetensors.torch.load_file(self.state)
        policy.load_state_dict({name: saved[f"policy/{name}"] for name in policy.state_dict()})
        for name, parameter in policy.named_parameters():
            for key in ("step", "exp_avg", "exp_avg_sq", "momentum"):
                if (value := saved.get(f"{key}/{name}")) is not None:
                    # Fused AdamW walks raw memory, so its moments must be laid out as the weights are.
                    like = value if key == "step" else parameter
                    optimizer.state[parameter][key] = torch.empty_like(like, device=parameter.device).copy_(value)

    def tidy(self) -> None:
        """Remove what only an unfinished run needs."""
        for path in (self.state, self.latest, self.path / "non_finite.json", *self.path.glob(".partial-*")):
            path.unlink(missing_ok=True)
