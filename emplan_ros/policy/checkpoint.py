"""A trained policy and all that is needed to run it, as one safetensors file."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import msgspec
import torch

from emplan_ros.core.bundled import NO_LIGHTS
from emplan_ros.core.errors import InputError
from emplan_ros.core.plan import HEADS, WAYPOINT_TIMES
from emplan_ros.core.rig import Rig
from emplan_ros.policy.config import PolicyConfig
from emplan_ros.policy.fitness import Fitness
from emplan_ros.policy.model import Policy
from emplan_ros.policy.reward import RewardWeights
from emplan_ros.policy.weights_file import POLICY, misfit

BUNDLED = {name: Path(__file__).with_name(f"{name}.safetensors") for name in ("sim", "road")}


@dataclass(frozen=True)
class TrainingRun:
    """One training run that a checkpoint went through, on one dataset."""

    source: str  # navsim, bag or sim
    logs: tuple[str, ...]  # identities of the logs, bags or towns that were trained on
    samples: int
    steps: int
    recipe: dict[str, Any] = field(default_factory=dict)


@dataclass
class Checkpoint:
    policy: Policy
    rig: Rig
    heads: tuple[str, ...]  # those of HEADS that were trained; selection uses no other
    trained_on: tuple[TrainingRun, ...] = ()  # oldest first
    reward_weights: RewardWeights = field(default_factory=RewardWeights)
    # A candidate whose predicted NC x DAC is below this is unsafe. Focal scores are not probabilities, so it is
    # calibrated on validation data; None where that was not possible.
    unsafe_threshold: float | None = None
    fitness: Fitness | None = None  # None in a file of release 0.1

    @property
    def strip_size(self) -> tuple[int, int]:
        return self.policy.config.strip_size

    @property
    def top_speed_mps(self) -> float:
        """Without a record, that of the anchors, which were clustered from the first training data."""
        if self.fitness:
            return self.fitness.top_speed_mps
        return float(self.policy.anchors[:, 0, :2].norm(dim=-1).max() / WAYPOINT_TIMES[0])

    @property
    def sees_lights(self) -> bool:
        """A class picture has no class for them."""
        return not self.policy.config.segmenter

    @property
    def caveat(self) -> str | None:
        """What whoever runs these weights must know."""
        return None if self.sees_lights else NO_LIGHTS

    def save(self, path: Path) -> None:
        described = {item.name: getattr(self, item.name) for item in fields(self)} | {"policy": self.policy.config}
        POLICY.write(path, self.policy.state_dict(), described)

    @classmethod
    def load(cls, weights: str | Path) -> "Checkpoint":
        """Read a file, or the bundled `sim` or `road`. The policy comes on the CPU, in evaluation mode."""
        path = BUNDLED.get(str(weights), Path(weights).expanduser())
        if path.suffix.lower() == ".onnx":
            raise InputError(f"{path} is an ONNX model, which only plans. This needs a checkpoint of `emplan train`.")
        metadata, tensors = POLICY.read(path)
        metadata.setdefault("fitness", "null")
        try:
            types: dict[str, Any] = {item.name: item.type for item in fields(cls)} | {"policy": PolicyConfig}
            values = {name: msgspec.json.decode(metadata[name], type=kind) for name, kind in types.items()}
            with torch.random.fork_rng(devices=[]):
                values["policy"] = Policy(values["policy"]).eval()
            values["policy"].load_state_dict(tensors)
        except (KeyError, msgspec.DecodeError, RuntimeError) as error:
            raise misfit(path, error) from error
        if not values["heads"] or not set(values["heads"]) <= set(HEADS):
            raise InputError(f"{path} names the trained heads {values['heads']}; it needs some of {HEADS}.")
        return cls(**values)


def require_real_data(weights: str, trained_on: tuple[TrainingRun, ...]) -> None:
    """Of a behaviour model that is to direct a vehicle."""
    if all(run.source == "sim" for run in trained_on):
        raise InputError(
            f"The weights {weights} were never trained on real data, so they must not control a vehicle. "
            "Train on your own data, or leave `control` off."
        )
