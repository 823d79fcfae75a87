import copy
from functools import partial

import numpy as np
import torch

from emplan_ros.training.batches import Samples
from emplan_ros.training.objective import Objective, allowed_terms
from emplan_ros.training.recipe import load_recipe
from emplan_ros.training.start import starting_point
from test.training.tiny import AUGMENT, TINY


def test_with_everything_on_the_step_traces_without_a_graph_break(roads, monkeypatch):
    """What CUDA compiles, short of generating its kernels."""
    overrides = ["weights=scratch", *TINY, AUGMENT, "losses={scores: 1, high_scoring: 1}", "labels.candidates=8"]
    recipe, samples = load_recipe("stage2", overrides), Samples([roads], "train")
    policy = starting_point(recipe, samples, print).policy
    terms, _ = allowed_terms(recipe, policy.config, samples)
    objective = Objective(policy, copy.deepcopy(policy).requires_grad_(False), recipe, terms, samples).train()
    objective.bf16 = True
    batch = samples.batch(np.arange(2), policy.config)
    eager = objective(*batch)
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="eager", fullgraph=True))
    objective.compile_parts()
    torch.testing.assert_close(objective(*batch), eager)
