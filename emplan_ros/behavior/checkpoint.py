"""The trained parts of a behaviour model as one safetensors file. Its base models are only named."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import torch
from torch import Tensor

from emplan_ros.behavior.config import BehaviorConfig
from emplan_ros.behavior.reasons import Reason
from emplan_ros.behavior.tokenizer import Tokenizer
from emplan_ros.core.rig import Rig
from emplan_ros.policy.checkpoint import TrainingRun
from emplan_ros.policy.weights_file import BEHAVIOR, misfit

BUNDLED = {"sim": Path(__file__).with_name("sim.safetensors")}
_DESCRIBED: dict[str, Any] = {"rig": Rig, "system_message": str, "trained_on": tuple[TrainingRun, ...]}


@dataclass
class BehaviorCheckpoint:
    tokenizer: Tokenizer
    rig: Rig  # its panels are the views
    system_message: str
    adapters: dict[str, Tensor] = field(default_factory=dict)  # LoRA, the projector and the states' tokens
    trained_on: tuple[TrainingRun, ...] = ()
    reasons: tuple[Reason, ...] = ()  # without them, an explanation is free text

    @property
    def config(self) -> BehaviorConfig:
        return self.tokenizer.config

    def save(self, path: Path) -> None:
        """What was learnt is kept in half precision."""
        learnt = {name: value.half() for name, value in self.tokenizer.named_parameters()}
        parts = {"tokenizer": self.tokenizer.state_dict() | learnt}
        parts["language"] = {name: value.half() for name, value in self.adapters.items()}
        tensors = {f"{part}/{name}": value for part, values in parts.items() for name, value in values.items()}
        BEHAVIOR.write(path, tensors, {name: getattr(self, name) for name in ("config", "reasons", *_DESCRIBED)})

    @classmethod
    def load(cls, weights: str | Path) -> "BehaviorCheckpoint":
        """Read a file, or the bundled `sim`."""
        path = BUNDLED.get(str(weights), Path(weights).expanduser())
        metadata, tensors = BEHAVIOR.read(path)

        def part(prefix: str) -> dict[str, Tensor]:
            return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}

        try:
            config = msgspec.json.decode(metadata["config"], type=BehaviorConfig)
            described = {name: msgspec.json.decode(metadata[name], type=kind) for name, kind in _DESCRIBED.items()}
            described["reasons"] = msgspec.json.decode(metadata.get("reasons", "[]"), type=tuple[Reason, ...])
            sizes = tensors["tokenizer/whitening.mean"].shape if config.encoder else ()
            with torch.random.fork_rng(devices=[]):
                tokenizer = Tokenizer(config, *sizes).eval()
            tokenizer.load_state_dict(part("tokenizer/"))
        except (KeyError, msgspec.DecodeError, RuntimeError) as error:
            raise misfit(path, error) from error
        return cls(tokenizer, adapters=part("language/"), **described)
