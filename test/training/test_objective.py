import copy
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from emplan_ros.core.errors import InputError
from emplan_ros.training.batches import Samples
from emplan_ros.training.objective import PolicyObjective, allowed_terms
from emplan_ros.training.recipe import Augment, load_recipe
from emplan_ros.training.start import starting_point
from test.training.tiny import AUGMENT, TINY


def test_with_everything_on_the_step_traces_without_a_graph_break(roads, monkeypatch):
    """What CUDA compiles, short of generating its kernels."""
    overrides = ["weights=scratch", *TINY, AUGMENT, "losses={scores: 1, high_scoring: 1}", "labels.candidates=8"]
    recipe, samples = load_recipe("stage2", overrides), Samples([roads], "train")
    policy = starting_point(recipe, samples).policy
    terms, _ = allowed_terms(recipe, policy.config, samples)
    objective = PolicyObjective(policy, copy.deepcopy(policy).requires_grad_(False), recipe, terms, samples).train()
    objective.bf16 = True
    batch = samples.batch(np.arange(2), policy.config)
    eager = objective(*batch)
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="eager", fullgraph=True))
    objective.compile_parts()
    torch.testing.assert_close(objective(*batch), eager)


@pytest.mark.parametrize(("weights", "learning"), [("dd3d_det_final.pth", False), ("scratch", True)])
def test_stage_one_keeps_the_batch_norm_statistics_that_it_starts_from(roads, weights, learning):
    recipe, samples = load_recipe("stage1", ["weights=scratch", *TINY]), Samples([roads], "train")
    policy = starting_point(recipe, samples).policy
    terms, _ = allowed_terms(recipe, policy.config, samples)
    before = copy.deepcopy(dict(policy.named_buffers()))
    PolicyObjective(policy, None, replace(recipe, weights=weights), terms, samples).train()(
        *samples.batch(np.arange(2), policy.config)
    )
    assert any(not torch.equal(buffer, before[name]) for name, buffer in policy.named_buffers()) == learning


def test_a_mirrored_sample_judges_mirrored_plans_as_the_true_one_judges_the_true_plans(roads, monkeypatch):
    samples, seen, sums = Samples([roads], "train"), [], []
    recipe = load_recipe("stage1", ["weights=scratch", *TINY])
    policy = starting_point(recipe, samples).policy.eval()
    batch, scenes = samples.batch(np.arange(8), policy.config)
    batch = batch._replace(status=torch.tensor([1.0, 0, 0, 0, 5, 0.1, 1, 2]).expand(8, -1))
    batch.expert[..., 1] += 0.5
    output = policy(batch.strip, batch.status, with_map=True)
    poses = output.poses + torch.tensor([0, 1.5, 0])  # so that some leave the road on one side only
    mirrored = output._replace(poses=poses * torch.tensor([1, -1, -1]), map_logits=output.map_logits.flip(3))
    terms = allowed_terms(recipe, policy.config, samples)[0]
    del terms["trajectory"]  # the anchors are not mirrored
    for mirror, given in [(0, output._replace(poses=poses)), (1, mirrored)]:
        monkeypatch.setattr(policy, "forward", lambda *inputs, given=given, **_: seen.append(inputs) or given)
        varied = replace(recipe, augment=Augment(mirror=mirror))
        sums.append(PolicyObjective(policy, None, varied, terms, samples)(batch, scenes))
    torch.testing.assert_close(*sums)
    assert seen[1][0].equal(seen[0][0].flip(2))
    assert seen[1][1][0].tolist() == pytest.approx([0, 0, 1, 0, 5, -0.1, 1, -2])


def test_v2_labels_are_refused_for_scenes_that_have_none(roads):
    with pytest.raises(InputError, match="no v2 scenes"):
        Samples([roads], "train", v2=True)
