"""Every setting of a training run. The defaults are the paper's stage I."""

import math
from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from msgspec import Meta
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from emplan_ros.core.errors import InputError
from emplan_ros.core.settings import require_known, typed, unreadable
from emplan_ros.policy.config import PolicyConfig
from emplan_ros.policy.reward import RewardWeights

RECIPES = Path(__file__).with_name("recipes")

Count = Annotated[int, Meta(ge=1)]
Whole = Annotated[int, Meta(ge=0)]
Positive = Annotated[float, Meta(gt=0, le=1e9)]
Amount = Annotated[float, Meta(ge=0, le=1e9)]
Fraction = Annotated[float, Meta(ge=0, le=1)]


@dataclass(frozen=True)
class Losses:
    """The weight of each term. 0 turns it off."""

    map: Amount = 10.0  # the bird's-eye-view map, which bags cannot teach
    trajectory: Amount = 1.0  # the distance from the expert's path
    high_scoring: Amount = 0.0  # each of the best candidates that scores 90 pulls the nearest one that does not
    imitation: Amount = 1.0  # this and the next five are the predicted scores; docs/glossary.md names them
    nc: Amount = 5.0
    dac: Amount = 6.0
    ep: Amount = 3.0
    ttc: Amount = 3.0
    comfort: Amount = 1.0
    scores: Amount = 1.0  # multiplies the six above
    reward: Amount = 0.0  # stage II: the predicted reward against the true one
    kto: Amount = 0.0  # stage II: Kahneman-Tversky optimisation, which prefers good candidates to bad ones


@dataclass(frozen=True)
class Targets:
    focal_gamma: Amount = 2.0  # of the rule scores; 0 is plain cross-entropy
    map_people: Amount = 1.0  # how many cells of the map one with a person counts for
    temperature_m: Positive = 1.0  # the imitation target is softmax(-distance / this); it shifts true rewards too
    nearest_anchors: Count = 1  # how many are regressed towards the expert
    heading_m: Amount = 1.0  # the metres that a radian of heading counts for, in `losses.trajectory`
    high_scoring: Count = 4  # how many well-scoring candidates `losses.high_scoring` regresses towards

    def __post_init__(self) -> None:
        if 0 < self.focal_gamma < 1:
            raise ValueError("focal_gamma must be 0, or 1 or more: in between its gradient is infinite")


@dataclass(frozen=True)
class Labelling:
    candidates: Count | None = None  # scored in each scene at each step; by default all
    red_lights: bool = True  # running one fails NC in simulator data; in bags, passing where the driver waited
    wrong_way: bool = True  # it fails DAC in simulator data; in bags, leaving the driven lane does
    # NAVSIM v2's rules in place of v1's, on NAVSIM's data only. A red light then fails NC, the wrong way lowers DAC,
    # and poor lane keeping fails comfort.
    epdms: bool = False


@dataclass(frozen=True)
class Kto:
    beta: Positive = 0.1  # the larger, the closer the policy stays to the starting weights
    nearest: Annotated[float, Meta(gt=0, le=1)] = 0.25  # the share of the candidates, by distance from the expert
    desirable_above: float = -0.6  # a true reward. The run says when a set stays empty
    undesirable_below: float = -1.0  # candidates between the two are neither
    desirable_weight: Amount = 1.0  # of that set's part of the loss
    undesirable_weight: Amount = 1.0

    def __post_init__(self) -> None:
        if not self.undesirable_below <= self.desirable_above:
            raise ValueError("undesirable_below must not exceed desirable_above")


@dataclass(frozen=True)
class Augment:
    """The largest change of each kind, and the chance of each drop."""

    colour: Fraction = 0.0  # brightness, contrast and saturation, as a share
    height_m: Fraction = 0.0  # of the cameras; all below the horizon is taken as flat road
    pitch_degrees: Annotated[float, Meta(ge=0, le=10)] = 0.0
    drop_side_camera: Fraction = 0.0  # it is then black
    drop_acceleration: Fraction = 0.0
    drop_motion: Fraction = 0.0  # velocity and acceleration
    mirror: Fraction = 0.0  # left for right, so that the traffic changes sides; the rig must be about symmetric


@dataclass(frozen=True)
class Validation:
    samples: Whole = 1024  # at most, spread evenly over the validation split
    every: Count | None = None  # steps; by default ten times a run
    tune_reward: bool = False  # search the reward's weights on half of the scenes; keep them if they win on the rest


@dataclass(frozen=True)
class Machine:
    """How the work is done. These may change when a run is resumed."""

    device: str = "auto"  # or cpu, cuda, cuda:N
    processes: Count | None = None  # on this host; by default one for each GPU
    micro_batch: Count = 16  # samples in one pass of one process; a larger share is accumulated
    precision: Literal["auto", "bf16", "fp32"] = "auto"  # bf16 where the hardware has it; never for heads and losses
    compile: bool | None = None  # by default on CUDA. On a CPU it needs a C++ compiler, and has not paid off
    workers: Whole | None = None  # that load data for each process; by default up to 8 on CUDA, else none


@dataclass(frozen=True)
class Recipe:
    weights: str | None = None  # the default of --weights: a checkpoint, a DD3D .pth file, timm:NAME or scratch
    preset: str | None = None  # by default the one whose strip the dataset holds; a checkpoint brings its own
    policy: dict[str, Any] = field(default_factory=dict)  # changes to the PolicyConfig
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    epochs: Positive = 35.0
    max_steps: Count | None = None  # replaces `epochs`
    batch_size: Count = 32  # over all processes
    optimizer: Literal["adamw", "muon"] = "adamw"  # muon learns more from each sample when starting from scratch
    learning_rate: Positive = 1e-4
    decoder_rate: Fraction = 1.0  # times the learning rate, for all that comes after the bird's-eye view
    weight_decay: Amount = 1e-4
    warmup: Fraction = 0.03  # of the steps; a cosine decay follows
    gradient_clip: Positive = 5.0  # the largest norm
    freeze_batch_norm: bool = False  # keeps its statistics; from scratch there are none, and it has no effect
    losses: Losses = Losses()
    targets: Targets = Targets()
    labels: Labelling = Labelling()
    # What selects a candidate. While these are at their defaults, a starting checkpoint keeps its own for selection.
    reward: RewardWeights = field(default_factory=RewardWeights)
    kto: Kto = Kto()
    augment: Augment = Augment()
    validation: Validation = Validation()
    machine: Machine = Machine()

    def __post_init__(self) -> None:
        if not all(0 <= weight < math.inf for weight in astuple(self.reward)):
            raise ValueError("each weight of the reward must be a number of 0 or more")


def load_recipe(name: str, overrides: Sequence[str] = ()) -> Recipe:
    """A bundled recipe or a YAML file, changed by `key=value` overrides."""
    settings, where = read_recipe(name, overrides), f"Recipe {name}"
    require_known(settings, asdict(Recipe()) | {"policy": asdict(PolicyConfig())}, where)
    return typed(settings, Recipe, where, "docs/training.md describes the settings.")


def read_recipe(name: str, overrides: Sequence[str]) -> dict[str, Any]:
    """The nested settings, not yet checked."""
    bundled = {path.stem: path for path in RECIPES.glob("*.yaml")}
    path, where = bundled.get(name, Path(name)), f"Recipe {name}"
    if not path.is_file():
        raise InputError(f"There is no recipe {name}. Give a YAML file, or one of {', '.join(sorted(bundled))}.")
    if not path.stat().st_size:
        raise InputError(f"{where} is empty. Copy a bundled one from {RECIPES}.")
    try:
        with path.open("rb") as file:  # as bytes, so that the parser heeds a byte-order mark
            written = OmegaConf.load(file)
    except (yaml.YAMLError, OmegaConfBaseException, ValueError, OSError) as error:
        raise unreadable(where, error) from error
    try:
        settings: Any = OmegaConf.to_container(OmegaConf.merge(written, OmegaConf.from_dotlist([*overrides])))
    except (yaml.YAMLError, OmegaConfBaseException, ValueError, TypeError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{where}, with its overrides, is not a YAML mapping of settings: {cause}") from error
    return dict(settings)
