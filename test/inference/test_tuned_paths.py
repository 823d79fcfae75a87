"""The tuned paths against eager float32, with trained weights on real frames."""

import numpy as np
import pytest
import torch

from emplan_ros.core.device import capturing
from emplan_ros.dataset import Dataset
from emplan_ros.dataset.sample import cut_or_padded
from emplan_ros.inference import cuda, graph
from emplan_ros.planning.planner import Planner
from emplan_ros.policy.checkpoint import Checkpoint
from emplan_ros.policy.reward import log_scores, reward


@pytest.fixture(scope="module", params=["fitted to the frames", "sim"])
def trained(request, emplan, shared, tmp_path_factory):
    folder, weights = tmp_path_factory.mktemp("tuned"), request.param
    assert emplan("prepare", "bag", shared("data/bags"), "-o", folder / "data", "--workers", 1) == 0
    if weights != "sim":
        assert emplan("train", folder / "data", "--recipe", "fit", "-o", folder / "run") == 0
        weights = folder / "run/weights.safetensors"
    return Checkpoint.load(weights), list(Dataset(folder / "data"))[::2]


def half_precision_on_the_cpu(checkpoint):
    """The arithmetic of the CUDA path, for machines without a GPU."""
    model = cuda.HalfProposer(checkpoint, fused=True)
    return lambda strip, status: cuda.unpack(model(torch.tensor(strip[None]), torch.tensor(status[None])).numpy())


def cuda_from_a_strip_on_the_device(checkpoint):
    infer = Planner(checkpoint, "cuda").inference.network
    return lambda strip, status: infer(torch.tensor(strip, device="cuda"), status)


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(lambda checkpoint: Planner(checkpoint, "cpu").inference.network, id="cpu"),
        half_precision_on_the_cpu,
        pytest.param(lambda weights: Planner(weights, "cuda").inference.network, id="cuda", marks=pytest.mark.cuda),
        pytest.param(cuda_from_a_strip_on_the_device, marks=pytest.mark.cuda),
    ],
)
def test_candidates_are_within_5_cm_and_the_choice_within_two_hundredths(trained, path, record_property):
    checkpoint, samples = trained
    infer, errors, losses = path(checkpoint), [], []
    for sample in samples:
        strip = cut_or_padded(sample.strip, checkpoint.policy.config.input_channels)
        status = cut_or_padded(sample.status, checkpoint.policy.config.status_size)
        with torch.no_grad():
            exact = checkpoint.policy(torch.tensor(strip[None]), torch.tensor(status[None]))
        exact_rewards = reward(log_scores(exact.logits[0]), checkpoint.reward_weights, checkpoint.heads).numpy()
        poses, _, rewards = infer(strip, status)
        errors.append(np.linalg.norm(poses[..., :2] - exact.poses[0, ..., :2].numpy(), axis=-1).max())
        losses.append(exact_rewards.max() - exact_rewards[rewards.argmax()])
    record_property("worst", (float(max(errors)), float(max(losses))))
    assert max(errors) < 0.05
    assert max(losses) < 0.02


def test_the_half_precision_model_compiles_as_one_graph(untrained_weights):
    model = cuda.HalfProposer(Checkpoint.load(untrained_weights), fused=True)
    inputs = torch.randint(0, 256, (1, 96, 384, 3), dtype=torch.uint8), torch.randn(1, 8)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(*inputs), model(*inputs), atol=0.01, rtol=0)


def test_where_the_fused_convolution_fails_the_network_runs_without_it_and_says_so(
    untrained_weights, monkeypatch, caplog
):
    def refuse(*_):
        raise RuntimeError("FIND was unable to find an engine")

    checkpoint = Checkpoint.load(untrained_weights)
    fused = cuda.fused_if_it_works(checkpoint, torch.device("cpu"))
    inputs = fused.proposer.example()
    expected = fused(*inputs)
    assert not caplog.messages
    monkeypatch.setattr(cuda, "conv_relu", refuse)
    plain = cuda.fused_if_it_works(checkpoint, torch.device("cpu"))
    torch.testing.assert_close(plain(*inputs), expected, atol=0.02, rtol=0)
    assert "unable to find an engine" in caplog.text


@pytest.mark.cuda
def test_an_old_graph_in_a_reference_cycle_does_not_break_a_capture():
    def graph_of(work):
        captured = torch.cuda.CUDAGraph()
        with capturing(captured):
            work()
        return captured

    count = torch.zeros(1, device="cuda")
    cycle = [graph_of(lambda: count.add_(1))]
    cycle.append(cycle)
    del cycle
    graph_of(lambda: (count.add_(1), [[] for _ in range(10**6)])).replay()
    assert count.item() == 1


@pytest.mark.cuda
def test_without_triton_it_is_a_plain_graph_and_says_so(untrained_weights, monkeypatch, caplog):
    checkpoint = Checkpoint.load(untrained_weights)
    monkeypatch.setattr(graph, "find_spec", lambda name: None)
    inputs = np.full((96, 384, 3), 90, np.uint8), np.ones(8, np.float32)
    poses = Planner(checkpoint, "cuda").inference.network(*inputs)[0]
    np.testing.assert_allclose(poses, Planner(checkpoint, "cpu").inference.network(*inputs)[0], atol=0.05)
    assert "plain CUDA graph" in caplog.text
