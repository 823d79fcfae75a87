"""The tuned paths on a CPU: ONNX Runtime, or for the large networks torch's bfloat16 where the processor has it."""

import logging
from functools import partial

import msgspec
import numpy as np
import onnxruntime
import torch

from emplan_ros.core.device import cpu_has
from emplan_ros.core.geometry import Array
from emplan_ros.inference import winograd
from emplan_ros.inference.bfloat16 import MOST_PROBE_ERROR_M, Bfloat16Inference, Bfloat16Segmenter
from emplan_ros.inference.cache import cached, identity
from emplan_ros.inference.interface import Network, Segment, on_host
from emplan_ros.policy.checkpoint import Checkpoint
from emplan_ros.policy.model import Policy, digest
from emplan_ros.policy.proposer import INPUTS, Proposer
from emplan_ros.policy.reward import log_scores, reward

_OUTPUTS = ["poses", "log_scores"]
_EXPORTING = "Exporting the %s for this CPU. That takes up to a minute the first time, and is cached."
_log = logging.getLogger(__name__)


def cpu_network(checkpoint: Checkpoint, threads: int | None) -> Network:
    policy = checkpoint.policy
    if not (winograd.wide_stages(policy) and cpu_has("avx512_bf16")):
        return CpuInference(checkpoint, threads)
    rounded = Bfloat16Inference(checkpoint, threads)
    error_m = float(cached(identity(digest(policy), policy.config), lambda: b"%f" % rounded.probe_error_m(checkpoint)))
    if error_m <= MOST_PROBE_ERROR_M:
        return rounded
    note = f"bfloat16 would be faster, but moves these weights' candidates by {100 * error_m:.0f} cm"
    return CpuInference(checkpoint, threads, note)


def cpu_segmenter(policy: Policy, threads: int | None) -> Segment:
    return Bfloat16Segmenter(policy, threads) if cpu_has("avx512_bf16") else CpuSegmenter(policy, threads)


class _PosesAndLogScores(Proposer):
    def forward(self, strip: torch.Tensor, status: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:  # type: ignore[override]
        output = self.policy(strip, status)
        return output.poses, log_scores(output.logits)


class CpuInference:
    """In float32. The graph holds no weights and no reward, so one export serves every checkpoint of its shape."""

    def __init__(self, checkpoint: Checkpoint, threads: int | None = None, note: str = "") -> None:
        proposer, self._note = _PosesAndLogScores(checkpoint).fold(), note
        self._reward = partial(reward, weights=checkpoint.reward_weights, heads=checkpoint.heads)
        winograd.use_winograd(proposer.policy)

        def export() -> bytes:
            from emplan_ros.policy.onnx_trace import trace_without_weights

            _log.warning(_EXPORTING, "network")
            model = trace_without_weights(proposer, dict(zip(INPUTS, proposer.example(), strict=True)), _OUTPUTS)
            names = [each.name for each in model.graph.initializer if each.external_data]
            return msgspec.msgpack.encode((model.SerializeToString(), names))

        model, names = msgspec.msgpack.decode(cached(identity(checkpoint.policy.config), export))
        weights, options = proposer.state_dict(), session_options(threads)
        # The session may go on reading them where they are.
        self._weights = [onnxruntime.OrtValue.ortvalue_from_numpy(weights[name].contiguous().numpy()) for name in names]
        options.add_external_initializers(names, self._weights)
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])

    def __str__(self) -> str:
        threads = self._session.get_session_options().intra_op_num_threads
        runtime = f"ONNX Runtime {onnxruntime.__version__}, float32, threads: {threads}"
        return "; ".join(filter(None, [runtime, self._note]))

    def __call__(self, strip: Array | torch.Tensor, status: Array) -> tuple[Array, Array, Array]:
        """One observation's poses, scores and rewards."""
        inputs = dict(zip(INPUTS, (on_host(strip)[None], status[None]), strict=True))
        (poses,), (logs,) = self._session.run(_OUTPUTS, inputs)
        return poses, np.exp(logs), self._reward(torch.from_numpy(logs)).numpy()


class CpuSegmenter:
    """In float32. int8 would take half the time, but moves candidates by decimetres, even when scaled in blocks."""

    def __init__(self, policy: Policy, threads: int | None = None) -> None:
        def export() -> bytes:
            from emplan_ros.policy.onnx_trace import trace

            segmenter = policy.segmenter()
            assert segmenter
            _log.warning(_EXPORTING, "segmenter")
            return bytes(trace(segmenter, {"strip": segmenter.example()}, ["classes"]).SerializeToString())

        assert policy.segmenter_head
        model = cached(identity(digest(policy.segmenter_head), policy.config.strip_size), export)
        self._session = onnxruntime.InferenceSession(model, session_options(threads), ["CPUExecutionProvider"])

    def __str__(self) -> str:
        return "ONNX Runtime, float32, as this CPU has no bfloat16"

    def __call__(self, strip: Array | torch.Tensor) -> Array:
        """One strip's class picture."""
        classes: Array = self._session.run(None, {"strip": on_host(strip)[None]})[0][0]
        return classes


def session_options(threads: int | None) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or torch.get_num_threads()
    # Otherwise its threads spin on after a run, on the cores that the next frames are decoded on.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.log_severity_level = 3  # The release for Humble's NumPy warns of each constant that it leaves unfolded.
    return options
