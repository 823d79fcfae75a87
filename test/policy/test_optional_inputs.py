"""The earlier picture and the target point: inputs that weights gain and lose with their data."""

from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch

from emplan_ros.core.errors import InputError
from emplan_ros.core.observation import Command, EgoState, Observation
from emplan_ros.core.plan import HEADS
from emplan_ros.dataset import write_dataset
from emplan_ros.planning.planner import Planner
from emplan_ros.policy.checkpoint import Checkpoint
from emplan_ros.policy.config import PRESETS
from emplan_ros.policy.model import Policy
from emplan_ros.policy.onnx_policy import load_weights
from emplan_ros.sim.rig import sim_rig
from emplan_ros.training.augment import Augmenter, mirror
from emplan_ros.training.batches import Samples
from emplan_ros.training.evaluated_policy import EvaluatedPolicy
from emplan_ros.training.recipe import Augment, Recipe
from emplan_ros.training.start import starting_point
from test.dataset.samples import manifest, road_sample

SIZE = PRESETS["small"].strip_size
EARLIER, NOW = np.random.default_rng(0).integers(1, 256, (2, *SIZE[::-1], 3), np.uint8)
EGO, TARGET = EgoState(np.zeros(3), np.array([5.0, 0]), np.zeros(2)), np.array([17.0, 8])
STATUS = Observation(0, NOW, EGO, Command.LEFT).status


def saved(folder, both):
    torch.manual_seed(0)
    policy = Policy(replace(PRESETS["small"], motion=both, target_point=both))
    Checkpoint(policy, sim_rig(), HEADS).save(folder / "weights.safetensors")
    return folder / "weights.safetensors"


def samples(folder, both):
    sample = replace(road_sample(0, size=SIZE), strip=NOW, status=STATUS)
    if both:
        sample = replace(sample, strip=np.dstack([NOW, EARLIER]), status=np.append(STATUS, TARGET))
    write_dataset(folder, manifest(strip_size=SIZE), {"all": lambda: [sample]})
    return Samples([folder], "train")


def poses(policy, earlier=0 * EARLIER, target=0 * TARGET):
    strip = np.dstack([NOW, earlier])[..., : policy.config.input_channels]
    status = np.append(STATUS, target)[: policy.config.status_size]
    with torch.no_grad():
        return policy.eval()(torch.tensor(strip[None]), torch.tensor(status[None]).float()).poses[0].numpy()


@pytest.mark.parametrize("gains", [True, False])
def test_weights_take_the_inputs_of_their_data_and_plan_as_before(tmp_path, gains):
    weights = saved(tmp_path, both=not gains)
    policy = starting_point(Recipe(weights=str(weights)), samples(tmp_path / "data", both=gains)).policy
    assert (policy.config.motion, policy.config.target_point) == (gains, gains)
    np.testing.assert_allclose(poses(policy, EARLIER, TARGET), poses(Checkpoint.load(weights).policy), atol=1e-4)


def test_an_input_that_is_asked_for_and_that_the_data_lacks_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"policy\.motion needs"):
        starting_point(Recipe(weights="scratch", policy={"motion": True}), samples(tmp_path, both=False))


@pytest.mark.parametrize(("weights_have", "data_has"), [(True, True), (True, False), (False, True)])
def test_an_evaluation_gives_what_both_have(tmp_path, weights_have, data_has):
    checkpoint = Checkpoint.load(saved(tmp_path, weights_have))
    sample = samples(tmp_path / "data", data_has).datasets[0][0]
    (found,), _ = EvaluatedPolicy(checkpoint, "cpu")(sample.strip[None], sample.status[None])
    np.testing.assert_allclose(found, poses(checkpoint.policy, EARLIER * data_has, TARGET * data_has), atol=1e-4)


def test_both_pictures_are_recoloured_alike_and_a_missing_one_stays_black():
    strips = torch.tensor(np.array([np.dstack([NOW, NOW]), np.dstack([NOW, 0 * NOW])]))
    changed, _ = Augmenter(Augment(colour=0.3), sim_rig(), SIZE)(strips, torch.zeros(2, 10), torch.full((2, 13), 0.1))
    assert (changed[0, ..., :3] - strips[0, ..., :3]).abs().mean() > 5
    assert torch.equal(changed[0, ..., :3], changed[0, ..., 3:]) and not changed[1, ..., 3:].any()


def test_a_mirrored_sample_has_its_target_point_on_the_other_side(tmp_path):
    config = replace(PRESETS["small"], motion=True, target_point=True)
    batch, _ = samples(tmp_path / "data", both=True).batch(np.array([0]), config)
    assert mirror(batch, torch.tensor([True])).status[0, 8:].tolist() == [17, -8]


def test_the_planner_and_an_export_give_both_and_the_export_needs_neither(emplan, tmp_path):
    weights, exported = saved(tmp_path, both=True), tmp_path / "policy.onnx"
    assert emplan("export", "--weights", weights, "-o", exported) == 0
    policy = Checkpoint.load(weights).policy
    alone, with_both = poses(policy), poses(policy, EARLIER, TARGET)
    assert min(np.abs(with_both - each).max() for each in (poses(policy, EARLIER), poses(policy, target=TARGET))) > 1e-3
    for file in (weights, exported):
        planner = Planner(load_weights(file), "cpu")
        planner.propose(Observation(0, EARLIER, EGO, Command.LEFT))
        candidates = planner.propose(Observation(500_000_000, NOW, EGO, Command.LEFT, TARGET))
        np.testing.assert_allclose(candidates.poses, with_both, atol=1e-4)
    pair, status = np.dstack([NOW, EARLIER])[None], np.append(STATUS, TARGET)[None]
    np.testing.assert_allclose(EvaluatedPolicy(load_weights(exported), "cpu")(pair, status)[0][0], with_both, atol=1e-4)
    (found,) = onnxruntime.InferenceSession(exported).run(["poses"], {"strip": NOW[None], "status": STATUS[None]})
    np.testing.assert_allclose(found[0], alone, atol=1e-4)
