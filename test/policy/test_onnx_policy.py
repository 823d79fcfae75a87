"""`--weights policy.onnx`: our own export, and other people's models."""

import base64
import json
import re
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
import simplejpeg
import torch
from torch import nn

from emplan_ros.core.errors import InputError
from emplan_ros.core.observation import Command, EgoState, Observation
from emplan_ros.core.plan import WAYPOINT_TIMES
from emplan_ros.core.rig import standard_rig
from emplan_ros.inference import onnx_model
from emplan_ros.inference.onnx_model import CPU, CUDA, TENSORRT, choose_providers
from emplan_ros.planning.planner import Planner
from emplan_ros.policy.checkpoint import Checkpoint, TrainingRun
from emplan_ros.policy.fitness import Fitness, HeldOutError
from emplan_ros.policy.onnx import to_onnx
from emplan_ros.policy.onnx_policy import load_weights
from emplan_ros.policy.onnx_trace import trace
from test.logs.bags.drives import drive, straight, write_bag
from test.sensors.messages import tiles
from test.sim.short_drive import write_map

AHEAD = torch.tensor(np.outer(WAYPOINT_TIMES, [1, 0, 0]), dtype=torch.float32)
LEFT = AHEAD.roll(1, -1)
SMALL = {"strip": torch.zeros(1, 24, 96, 3, dtype=torch.uint8), "status": torch.zeros(1, 8)}


class Wrapped(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


@pytest.fixture
def model(tmp_path):
    def write(function, outputs, inputs=SMALL):
        (path := tmp_path / "policy.onnx").write_bytes(trace(Wrapped(function), inputs, outputs).SerializeToString())
        return path

    return write


def seen(strip, speed=5.0, stamp_s=0.0):
    ego = EgoState(np.zeros(3), np.array([speed, 0]), np.zeros(2))
    return Observation(round(stamp_s * 1e9), strip, ego, Command.FORWARD)


def fan(strip, status):
    """Three paths, at 1, 2 and 3 m/s."""
    return AHEAD * torch.tensor([1.0, 2, 3])[None, :, None, None] + 0 * (strip.float().mean() + status.sum())


@pytest.fixture(scope="module")
def exported(untrained_weights, tmp_path_factory):
    facts = {"trained_on": (TrainingRun("bag", ("a",), 1, 1),), "unsafe_threshold": 0.1, "heads": ("imitation", "nc")}
    checkpoint = replace(Checkpoint.load(untrained_weights), **facts)
    checkpoint.fitness = Fitness(12.5, 900, HeldOutError(True, 100, 1, 2))
    (path := tmp_path_factory.mktemp("export") / "ours.onnx").write_bytes(to_onnx(checkpoint))
    return checkpoint, path


def test_our_export_knows_all_that_its_checkpoint_did_and_plans_alike(exported):
    checkpoint, policy = exported[0], load_weights(exported[1])
    facts = [
        "rig",
        "heads",
        "trained_on",
        "reward_weights",
        "unsafe_threshold",
        "fitness",
        "top_speed_mps",
        "strip_size",
        "caveat",
    ]
    assert [getattr(policy, name) for name in facts] == [getattr(checkpoint, name) for name in facts]
    own, other = (Planner(each, "cpu").plan(seen(tiles(96, 384, 1))) for each in (checkpoint, policy))
    np.testing.assert_allclose(other.poses, own.poses, atol=1e-3)
    np.testing.assert_allclose(other.candidates.scores, own.candidates.scores, atol=1e-4)


def test_a_model_that_was_changed_since_its_test_is_not_fit_for_control(exported, tmp_path):
    changed = onnx.load(exported[1])
    weights = changed.graph.initializer[0]
    weights.raw_data = bytes([weights.raw_data[0] ^ 1]) + weights.raw_data[1:]
    onnx.save(changed, tmp_path / "changed.onnx")
    assert load_weights(tmp_path / "changed.onnx").fitness is None


def latent_transfuser(camera_feature, status_feature):
    """With the inputs and outputs of NAVSIM's LTF. It keeps its speed, and drifts left by the picture's mean red."""
    trajectory = status_feature[:, 4, None, None] * AHEAD + camera_feature[:, 0].mean() * LEFT
    return camera_feature[:, :, ::2, ::4], trajectory, status_feature.repeat(1, 30)


@pytest.fixture
def ltf(model):
    inputs = {"camera_feature": torch.zeros(1, 3, 256, 1024), "status_feature": torch.zeros(1, 8)}
    return model(latent_transfuser, ["bev_semantic_map", "trajectory", "agent_labels"], inputs)


def test_a_model_of_ltfs_shape_gets_the_papers_strip_from_0_to_1(ltf):
    policy = load_weights(ltf)
    assert (policy.strip_size, policy.rig, policy.heads, policy.fitness) == ((1024, 256), standard_rig(), (), None)
    plan = Planner(policy).plan(seen(np.full((256, 1024, 3), (51, 200, 250), np.uint8)))
    assert plan.poses[-1] == pytest.approx([20, 0.8, 0], abs=1e-3)


def test_it_is_replayed_examined_and_evaluated_but_not_trained(ltf, emplan, tmp_path, capsys):
    def summary(folder):
        return json.loads((tmp_path / folder / "summary.json").read_text())

    bag = write_bag(tmp_path / "bag", drive(5, straight(5)))
    assert emplan("replay", bag, "--weights", ltf, "--no-video", "-o", tmp_path / "replay") == 0
    [found] = summary("replay")["checkpoints"]
    assert (found["plans"], found["stops"], found["errors"]["at_4s"]["along_m"]) == (11, {}, pytest.approx(0, abs=1e-3))
    assert emplan("doctor", bag, "--weights", ltf, "-o", tmp_path / "doctor") == 0
    assert emplan("prepare", "bag", bag, "--weights", ltf, "--rate", 1, "-o", tmp_path / "set") == 0
    assert emplan("evaluate", tmp_path / "set", "--weights", ltf, "-o", tmp_path / "evaluate") == 0
    error_m = summary("evaluate")["error_4s_m"]
    assert error_m == pytest.approx(found["errors"]["at_4s"]["displacement_m"], rel=0.2)
    assert emplan("train", tmp_path / "set", "--recipe", "adapt", "--weights", ltf, "-o", tmp_path / "run") == 2
    assert "only plans" in capsys.readouterr().err


def test_a_models_classes_are_shown_in_the_report(model, emplan, tmp_path):
    def with_vehicles_everywhere(strip, status):
        return fan(strip, status), (0 * strip.float() + torch.tensor([255.0, 0, 0])).byte()

    weights, bag = model(with_vehicles_everywhere, ["poses", "classes"]), write_bag(tmp_path / "bag", drive(0.5))
    assert emplan("replay", bag, "--weights", weights, "-o", tmp_path / "out") == 0
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    plain, tinted = (
        simplejpeg.decode_jpeg(base64.b64decode(re.search(f'"{key}":"(.*?)"', page)[1])).mean((0, 1))
        for key in ("jpeg", "classes")
    )
    assert tinted[0] > plain[0] + 40 and tinted[2] < plain[2] - 40


def test_it_drives_in_the_simulator(model, emplan, tmp_path):
    town, routes = write_map(tmp_path, [8])
    weights = model(lambda *inputs: fan(*inputs)[:, 2], ["poses"])
    options = "--map", town, "--route-file", routes, "--workers", 1, "--videos", 0
    assert emplan("drive", "--weights", weights, *options, "-o", tmp_path / "out") == 0
    assert json.loads((tmp_path / "out" / "summary.json").read_text())["driving_score"] == 100


RULES = torch.tensor([[[0.9, 0.1, 1, 1, 1, 1], [0.05, 0.9, 1, 1, 1, 1], [0.05, 0.9, 0.2, 1, 1, 1]]])


@pytest.mark.parametrize(
    ("more", "speed"),
    [
        ({}, 1),
        ({"scores": torch.tensor([[0.331, 0.332, 0.337]])}, 3),
        ({"scores": torch.tensor([[-7.0, 40, 3]])}, 2),
        ({"scores": RULES}, 2),
        ({"scores": RULES, "rewards": torch.tensor([[-2.0, -2, -1]])}, 3),
    ],
)
def test_of_many_paths_the_best_is_chosen_or_else_the_first(model, more, speed):
    path = model(
        lambda *inputs: (fan(*inputs), *(each + 0 * inputs[1].sum() for each in more.values())), ["poses", *more]
    )
    assert Planner(load_weights(path)).plan(seen(tiles(24, 96, 0), 2)).poses[-1, 0] == pytest.approx(4 * speed)


def test_the_earlier_strip_and_the_set_speed_are_given(model):
    inputs = {"strip": SMALL["strip"], "earlier_strip": SMALL["strip"].clone(), "set_speed": torch.zeros(1, 1)}

    def by_them(strip, earlier, speed):
        return speed[:, :, None] * AHEAD + (earlier.float().mean() + 0 * strip.float().mean()) / 400 * LEFT

    planner = Planner(load_weights(model(by_them, ["poses"], inputs)), cruise_speed=7)
    ends = [planner.plan(seen(np.full((24, 96, 3), 10 + tick, np.uint8), 7, tick / 10)).poses[-1] for tick in range(9)]
    assert (ends[0], ends[8]) == (pytest.approx([28, 0, 0]), pytest.approx([28, 0.13, 0]))


@pytest.mark.parametrize(
    ("function", "outputs", "inputs", "words"),
    [
        (fan, ["path"], SMALL, "an output named `poses`"),
        (fan, ["poses"], {"strip": SMALL["strip"], "lidar_feature": torch.zeros(1)}, "an input `lidar_feature`"),
        (fan, ["poses"], SMALL | {"status": torch.zeros(1, 11)}, r"`status` is float32 \[1, 11\]"),
        (fan, ["poses"], SMALL | {"strip": torch.zeros(1, 6, 24, 96)}, "must be uint8"),
        (lambda *inputs: fan(*inputs)[..., :2], ["trajectory"], SMALL, r"`trajectory` is \[1, 3, 8, 2\]"),
        (lambda *inputs: (fan(*inputs), fan(*inputs)[:, :, :6, 0]), ["poses", "scores"], SMALL, "from 0 to 1"),
    ],
)
def test_a_model_that_breaks_the_contract_is_refused_at_the_start(model, function, outputs, inputs, words):
    with pytest.raises(InputError, match=words):
        Planner(load_weights(model(function, outputs, inputs)))


@pytest.mark.parametrize("content", [b"", b"version https://git-lfs.github.com/spec/v1\n", None])
def test_a_file_that_is_no_model_is_refused(tmp_path, content):
    if content is not None:
        (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(InputError, match=r"m\.onnx"):
        load_weights(tmp_path / "m.onnx")


def test_providers_are_taken_fastest_first_and_none_is_dropped_in_silence(model, monkeypatch, caplog):
    policy = load_weights(model(fan, ["poses"]))
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CPU])
    with pytest.raises(InputError, match="onnxruntime-gpu"):
        choose_providers("cuda", policy)
    with monkeypatch.context() as patch:
        patch.setattr(torch.cuda, "is_available", lambda: True)
        assert "the GPU is idle" in str(Planner(policy).inference) and "onnxruntime-gpu" in caplog.messages[-1]
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [TENSORRT, CUDA, "AzureExecutionProvider", CPU])
    assert choose_providers("cpu", policy) == [(CPU, {})]
    tensorrt, cuda, _ = choose_providers("cuda:1", policy)
    assert (tensorrt[0], tensorrt[1]["trt_engine_cache_enable"], cuda) == (TENSORRT, True, (CUDA, {"device_id": 1}))
    real = onnxruntime.InferenceSession  # which goes on without a provider whose libraries are missing
    monkeypatch.setattr(onnx_model.onnxruntime, "InferenceSession", lambda path, options, _: real(path, options, [CPU]))
    assert "did not start" in str(Planner(policy).inference) and "did not start" in caplog.messages[-1]
    with pytest.raises(InputError, match="did not start"):
        Planner(policy, "cuda")


@pytest.mark.cuda
def test_a_gpus_provider_gives_the_cpus_plan(exported):
    if CUDA not in onnxruntime.get_available_providers():
        pytest.skip("needs onnxruntime-gpu")
    on_cpu, on_gpu = (
        Planner(load_weights(exported[1]), each).propose(seen(tiles(96, 384, 1))) for each in ("cpu", "cuda")
    )
    np.testing.assert_allclose(on_gpu.poses, on_cpu.poses, atol=0.05)
