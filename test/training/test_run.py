import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from emplan_ros.core.plan import HEADS
from emplan_ros.dataset import write_dataset
from emplan_ros.policy.checkpoint import Checkpoint
from emplan_ros.policy.proposer import Proposer
from emplan_ros.policy.reward import RewardWeights
from emplan_ros.training import monitor
from emplan_ros.training.batches import Passes, Samples
from emplan_ros.training.objective import PolicyObjective, allowed_terms
from emplan_ros.training.recipe import load_recipe
from emplan_ros.training.start import starting_point
from test.dataset.samples import manifest, road_sample
from test.training.tiny import AUGMENT, TINY

SCRATCH = ["--recipe", "stage1", "--weights", "scratch", *TINY]


def summary(run):
    return json.loads((run / "summary.json").read_text())


def weights(run):
    return Checkpoint.load(run / "weights.safetensors").policy.state_dict()


@pytest.fixture(scope="module")
def stage1(emplan, roads, tmp_path_factory):
    run = tmp_path_factory.mktemp("runs") / "stage é 1"
    assert (
        emplan("train", roads, *SCRATCH, "-o", run, "max_steps=80", "learning_rate=1e-2", "labels.candidates=12") == 0
    )
    return run


def stage2(stage1):
    machine = ["machine.device=cpu", "machine.precision=fp32"]
    return ["--recipe", "stage2", "--weights", stage1 / "weights.safetensors", *machine]


def test_stage_one_learns_to_stop_for_what_only_the_camera_shows(stage1):
    checkpoint = Checkpoint.load(stage1 / "weights.safetensors")
    unseen = [road_sample(seed) for seed in (100, 101)]
    inputs = (torch.tensor(np.array([getattr(sample, name) for sample in unseen])) for name in ("strip", "status"))
    poses, _, rewards = Proposer(checkpoint)(*inputs)
    assert poses[[0, 1], rewards.argmax(1), -1, 0].tolist() == pytest.approx([20, 7.5], abs=2)
    assert summary(stage1)["validation"]["pdms"] > 90
    assert checkpoint.heads == HEADS
    assert 0 < checkpoint.unsafe_threshold < 1
    (run,) = checkpoint.trained_on
    assert (run.source, run.samples, run.steps, run.logs) == ("sim", 20, 80, tuple(f"train log {i}" for i in range(5)))


def test_a_run_leaves_its_speed_curves_and_pictures(stage1):
    assert summary(stage1)["ms_per_step"] > 0 < summary(stage1)["label_share"] < 1
    tags = EventAccumulator(str(stage1 / "tensorboard")).Reload().Tags()
    assert {"train/loss", "train/dac", "validation/pdms"} <= set(tags["scalars"])
    assert tags["images"] == ["validation/plans"]


def test_the_total_is_the_papers_weighted_sum(stage1):
    terms = summary(stage1)["losses"]
    rules = 5 * terms["nc"] + 6 * terms["dac"] + 3 * terms["ep"] + 3 * terms["ttc"] + terms["comfort"]
    assert terms["loss"] == pytest.approx(
        10 * terms["map"] + terms["trajectory"] + terms["imitation"] + rules, rel=1e-5
    )


def test_stage_two_starts_level_with_its_reference_and_keeps_the_norms(emplan, roads, stage1, tmp_path):
    assert emplan("train", roads, *stage2(stage1), "-o", tmp_path, "max_steps=1", "batch_size=8") == 0
    terms = summary(tmp_path)["losses"]
    assert terms["kto"] == pytest.approx(0.5, abs=1e-6)
    assert terms["desirable_set"] + terms["undesirable_set"] + terms["reference_set"] == 16 / 4
    before, after = weights(stage1), weights(tmp_path)
    assert all(before[name].equal(after[name]) for name in before if "running" in name or name == "anchors")
    assert not before["score_head.layers.2.weight"].equal(after["score_head.layers.2.weight"])
    checkpoint = Checkpoint.load(tmp_path / "weights.safetensors")
    assert (len(checkpoint.trained_on), checkpoint.heads, checkpoint.unsafe_threshold) == (2, HEADS, None)


def test_training_on_keeps_a_tuned_reward_unless_the_recipe_sets_one(emplan, roads, stage1, tmp_path):
    tuned = RewardWeights(0.02, 0.25, 0.5, 1)
    replace(Checkpoint.load(stage1 / "weights.safetensors"), reward_weights=tuned).save(
        tmp_path / "weights.safetensors"
    )
    for name, overrides, expected in [("kept", [], tuned), ("set", ["reward.nc=2"], RewardWeights(nc=2))]:
        short = ["max_steps=1", "batch_size=2", "validation.samples=0", *overrides]
        assert emplan("train", roads, *stage2(tmp_path), "-o", tmp_path / name, *short) == 0
        assert Checkpoint.load(tmp_path / name / "weights.safetensors").reward_weights == expected


def test_stage_two_learns_the_reward(emplan, roads, stage1, tmp_path):
    for steps in (1, 41):
        settings = [f"max_steps={steps}", "batch_size=20", "learning_rate=2e-3", "validation.samples=0"]
        assert (
            emplan("train", roads, *stage2(stage1), "-o", tmp_path / str(steps), *settings, "machine.micro_batch=20")
            == 0
        )
    first, last = (summary(tmp_path / steps)["losses"] for steps in ("1", "41"))
    assert last["reward"] < first["reward"] / 2


@pytest.mark.parametrize("stage", [1, 2])
def test_a_resumed_run_equals_an_unbroken_one(emplan, roads, stage1, tmp_path, monkeypatch, capsys, stage):
    recipe = [*SCRATCH, "optimizer=muon"] if stage == 1 else [*stage2(stage1), "batch_size=8"]
    command = ["train", roads, *recipe, AUGMENT, "max_steps=7", "labels.candidates=8", "machine.micro_batch=4"]
    command += ["validation.samples=2", "validation.every=2"]
    assert emplan(*command, "-o", tmp_path / "unbroken") == 0
    load = Passes.__getitem__

    def load_until_the_power_fails(self, index):
        if index == 11:
            raise ZeroDivisionError
        return load(self, index)

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(monitor, "SAVE_EVERY_S", 0)
        patch.setattr(monitor, "SAVE_SPACING", 0)
        patch.setattr(Passes, "__getitem__", load_until_the_power_fails)
        emplan(*command, "-o", tmp_path / "broken")
    assert Checkpoint.load(tmp_path / "broken/latest.safetensors").trained_on[-1].steps == 4
    assert emplan(*command, "-o", tmp_path / "broken", "seed=1") == 2
    assert emplan(*command, "-o", tmp_path / "broken") == 0
    printed = capsys.readouterr()
    assert "other settings (seed" in printed.err
    assert "Resuming after step 4" in printed.out  # 32 samples in, the second epoch of 20 is half done
    torch.testing.assert_close(weights(tmp_path / "broken"), weights(tmp_path / "unbroken"), rtol=0, atol=0)


def test_two_processes_equal_one_with_the_doubled_batch(emplan, roads, stage1, tmp_path):
    command = ["train", roads, *stage2(stage1), AUGMENT, "losses.scores=1", "max_steps=3"]
    command += ["batch_size=9", "learning_rate=1e-3", "validation.samples=5"]
    assert emplan(*command, "-o", tmp_path / "one") == 0
    command += ["-o", tmp_path / "two", "machine.processes=2", "machine.micro_batch=3"]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run([sys.executable, "-m", "emplan_ros", *map(str, command)], check=True, timeout=300, env=environment)
    for part in ("losses", "validation"):
        assert summary(tmp_path / "two")[part] == pytest.approx(summary(tmp_path / "one")[part], rel=2e-3)
    start, one, two = (
        torch.cat([tensor.flatten() for tensor in weights(run).values()])
        for run in (stage1, tmp_path / "one", tmp_path / "two")
    )
    # Adam turns rounding noise into whole steps where the true gradient is 0, as for the bias of attention's keys.
    assert (one - start).abs().median() > 1e-4
    assert (one - two).abs().quantile(0.98) < 1e-6


def test_a_non_finite_loss_stops_the_run_and_names_the_batch(emplan, tmp_path, capsys):
    samples = [road_sample(seed) for seed in range(6)]
    samples[3] = replace(samples[3], status=np.full(8, 3e38))
    write_dataset(tmp_path / "data", manifest(), {"all": lambda: samples})
    assert emplan("train", tmp_path / "data", *SCRATCH, "batch_size=1", "max_steps=6", "-o", tmp_path / "run") == 2
    assert "not finite on the batch of token 3 " in capsys.readouterr().err
    assert not list((tmp_path / "run").glob("*.safetensors"))


def test_a_missing_compiler_is_explained(emplan, roads, tmp_path, monkeypatch, capsys):
    def no_compiler(*_):
        raise RuntimeError("Failed to find C compiler.")

    compiled = torch.compile(lambda batch: batch.status + 1, backend=no_compiler)
    monkeypatch.setattr(torch, "compile", lambda *_, **__: compiled)
    assert emplan("train", roads, *SCRATCH, "machine.compile=true", "-o", tmp_path) == 2
    assert "find C compiler.).\nInstall gcc" in capsys.readouterr().err


def test_only_what_the_data_allows_is_trained(emplan, roads, stage1, tmp_path, capsys):
    samples = [replace(road_sample(seed), scene=None, bev=None, log="bag") for seed in range(200, 208)]
    samples[0].expert[3:] = np.nan
    bag = tmp_path / "bag"
    write_dataset(bag, manifest("bag"), {"all": lambda: samples})
    tune = ["--recipe", "bags", "--weights", stage1 / "weights.safetensors", "max_steps=1", "batch_size=8"]
    tune += ["machine.device=cpu"]
    assert emplan("train", bag, *tune, "-o", tmp_path / "alone", "policy.blind=true") == 0
    assert "no map or scene for them: map, nc, dac, ep, ttc, comfort" in capsys.readouterr().out
    checkpoint = Checkpoint.load(tmp_path / "alone/weights.safetensors")
    assert (checkpoint.heads, checkpoint.unsafe_threshold, checkpoint.policy.config.blind) == (
        ("imitation",),
        None,
        True,
    )
    assert emplan("train", bag, roads, *tune, "-o", tmp_path / "mixed") == 0
    checkpoint = Checkpoint.load(tmp_path / "mixed/weights.safetensors")
    assert (checkpoint.heads, [run.source for run in checkpoint.trained_on]) == (HEADS, ["sim", "bag", "sim"])
    assert emplan("train", bag, *stage2(stage1), "-o", tmp_path / "second") == 2
    assert "Stage II needs scenes" in capsys.readouterr().err


@pytest.mark.parametrize(
    "overrides",
    [
        ["policy.offsets=false", "targets.focal_gamma=0"],
        ["policy.rescoring_layers=1", "losses.high_scoring=1", "machine.precision=bf16"],
        ["policy.rescoring_layers=1", "policy.offsets=false", "losses.map=0"],
    ],
)
def test_every_trainable_weight_gets_a_gradient_as_ddp_needs(roads, overrides):
    recipe, samples = load_recipe("stage1", ["weights=scratch", *TINY, *overrides]), Samples([roads], "train")
    policy = starting_point(recipe, samples).policy
    objective = PolicyObjective(policy, None, recipe, allowed_terms(recipe, policy.config, samples)[0], samples)
    objective.bf16 = recipe.machine.precision == "bf16"
    objective(*samples.batch(np.arange(2), policy.config))["loss"].backward()
    assert all(weight.grad.isfinite().all() for weight in policy.parameters() if weight.requires_grad)


def test_nothing_trained_is_overwritten(emplan, roads, stage1, capsys):
    before = (stage1 / "weights.safetensors").read_bytes()
    command = ["train", roads, *SCRATCH, "-o", stage1, "learning_rate=1e-2", "labels.candidates=12"]
    assert emplan(*command, "max_steps=80") == 0
    assert emplan(*command, "max_steps=81") == 2
    assert emplan("train", roads, *SCRATCH, "-o", roads) == 2
    assert (stage1 / "weights.safetensors").read_bytes() == before
    assert "already trained" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--recipe", "stage1"], "Say what to start from"),
        (["--recipe", "stage1", "--weights", "scratch"], "64x32 strips, but the model takes 1024x256"),
        (["--recipe", "stage1", "--weights", "missing.pth", *TINY], "missing.pth"),
        (["--recipe", "stage2", "--weights", "scratch", *TINY], "Run stage1 first"),
        (["--recipe", "stage1", "--weights", "STAGE1", "policy.anchors=8"], "another anchors"),
        (["--recipe", "stage3"], "stage1, stage1_v2, stage2"),
        ([*SCRATCH, "policy.width=wide"], "policy.width"),
        ([*SCRATCH, "losses.scores=0"], "no score is trained"),
    ],
)
def test_refusals(emplan, roads, stage1, tmp_path, capsys, arguments, message):
    arguments = [stage1 / "weights.safetensors" if text == "STAGE1" else text for text in arguments]
    assert emplan("train", roads, *arguments, "-o", tmp_path / "run") == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


@pytest.mark.cuda
@pytest.mark.parametrize("stage", [1, 2])
def test_the_compiled_bf16_step_on_cuda_agrees_with_the_cpus(emplan, roads, stage1, tmp_path, stage):
    command = ["train", roads, "--recipe", f"stage{stage}", "--weights", stage1 / "weights.safetensors", AUGMENT]
    for device in ("cpu", "cuda:0"):
        assert emplan(*command, "max_steps=3", f"machine.device={device}", "-o", tmp_path / device) == 0
    cpu, cuda = (summary(tmp_path / device) for device in ("cpu", "cuda:0"))
    assert cuda["losses"]["loss"] == pytest.approx(cpu["losses"]["loss"], rel=0.1)
    assert 0 < cuda["label_share"] < 1
