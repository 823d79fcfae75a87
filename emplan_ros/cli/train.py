import logging
import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from emplan_ros.core.errors import InputError
from emplan_ros.core.log import logging_to
from emplan_ros.core.spelling import refuse_misspelt


def train(
    arguments: Annotated[list[str], Argument(metavar="DATASET... [KEY=VALUE...]", show_default=False)],
    recipe: Annotated[
        str,
        Option(
            help="adapt, bags, stage1, stage1_v2, stage2, sim, road, sim2, fit; "
            "small, siglip, paper for behaviour; or a file."
        ),
    ],
    output: Annotated[Path, Option("--output", "-o", help="The run's folder.")],
    weights: Annotated[
        str | None,
        Option(help="What to start from: a checkpoint, DD3D's .pth file, timm:NAME, segmenter:FILE or `scratch`."),
    ] = None,
) -> None:
    """Train a policy or a behaviour model on prepared datasets, and write OUTPUT/weights.safetensors.

    KEY=VALUE changes a setting of the recipe, as in `max_steps=100 batch_size=8`.
    The same command resumes a run that was stopped.
    """
    overrides = [text for text in arguments if re.match(r"[\w.-]+=", text) and not Path(text).is_dir()]
    datasets = [Path(text) for text in arguments if text not in overrides]
    if not datasets:
        raise InputError("Name at least one dataset, as `emplan prepare` makes them.")
    from emplan_ros.dataset import Manifest
    from emplan_ros.training.behavior.recipe import BehaviorRecipe, load_behavior_recipe
    from emplan_ros.training.recipe import load_recipe, read_recipe

    # A `run` takes seconds to import, so a misspelt setting or folder is named first.
    sections = [str(key) for key in read_recipe(recipe, [])]
    refuse_misspelt(sections, ["behavior"], f"Recipe {recipe}: a recipe")
    settings = (load_behavior_recipe if "behavior" in sections else load_recipe)(recipe, overrides)
    settings = replace(settings, weights=weights or settings.weights)
    for folder in datasets:
        Manifest.load(folder)
    with logging_to(logging.StreamHandler(sys.stdout), "emplan_ros.training"):
        if isinstance(settings, BehaviorRecipe):
            from emplan_ros.training.behavior.run import train as train_behavior

            train_behavior(datasets, settings, output)
        else:
            from emplan_ros.training.run import train as train_policy

            train_policy(datasets, settings, output)
