"""Every setting of a behaviour model's training; docs/behavior.md explains each."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Annotated

from msgspec import Meta

from emplan_ros.behavior.config import BehaviorConfig
from emplan_ros.behavior.prompt import SYSTEM_MESSAGE
from emplan_ros.core.settings import require_known, typed
from emplan_ros.training.recipe import Amount, Count, Fraction, Machine, Positive, Whole, read_recipe


@dataclass(frozen=True)
class PhaseSchedule:
    steps: Whole = 0
    batch_size: Count = 256
    learning_rate: Positive = 1e-4
    weight_decay: Fraction = 0.01


@dataclass(frozen=True)
class CachingMachine(Machine):
    cache_features: bool = False  # decode, encode and measure each lesson once, and keep the result on disk
    cache: str | None = None  # a folder in which runs share that; by default in the run's, until it ends


@dataclass(frozen=True)
class BehaviorRecipe:
    behavior: BehaviorConfig = field(default_factory=BehaviorConfig)
    system_message: str = SYSTEM_MESSAGE
    weights: str | None = None  # a behaviour model to train on from
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    lidar: PhaseSchedule = PhaseSchedule()  # distilling the image encoder into the sparse transformer
    tokenizer: PhaseSchedule = PhaseSchedule()  # teaching the tokens through a small head
    language: PhaseSchedule = PhaseSchedule()  # LoRA and the projector, on next tokens
    feature_noise: Amount = 0.0  # the standard deviation of what is added to the whitened features
    balance: Fraction = 0.5  # 0 draws answers as they occur; more lifts rare pairs of states and rare causes
    mirror: bool = False  # show the tokenizer half of the lessons with left and right swapped
    requests: Count = 1  # that the language model answers for each lesson of a batch
    explained: Fraction = 0.25  # the share of the answers that are followed by the question why
    machine: CachingMachine = CachingMachine()

    def __post_init__(self) -> None:
        if self.mirror and self.behavior.encoder:
            raise ValueError("a frozen encoder's features cannot be mirrored, so set mirror=false")


def load_behavior_recipe(name: str, overrides: Sequence[str] = ()) -> BehaviorRecipe:
    settings, where = read_recipe(name, overrides), f"Recipe {name}"
    require_known(settings, asdict(BehaviorRecipe()), where)
    return typed(settings, BehaviorRecipe, where, "docs/behavior.md describes the settings.")
