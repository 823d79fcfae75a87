"""The tuned path on a CPU: ONNX Runtime. The policy runs in float32, and a segmenter's transformer in int8."""

import hashlib
import logging
import tempfile
from pathlib import Path

import onnxruntime
import torch

from emplan_ros.core.geometry import Array
from emplan_ros.inference import winograd
from emplan_ros.inference.cache import cached
from emplan_ros.policy.checkpoint import Checkpoint
from emplan_ros.policy.model import Policy, digest
from emplan_ros.policy.onnx import INPUTS, OUTPUTS, trace, trace_proposer
from emplan_ros.policy.proposer import Proposer


class CpuInference:
    def __init__(self, checkpoint: Checkpoint, threads: int | None = None) -> None:
        policy = checkpoint.policy
        identity = _identity(digest(policy), policy.config, checkpoint.heads, checkpoint.reward_weights)
        self._session = open_session(cached(identity, lambda: _export(checkpoint)), threads)

    def __str__(self) -> str:
        threads = self._session.get_session_options().intra_op_num_threads
        return f"ONNX Runtime {onnxruntime.__version__}, float32, threads: {threads}"

    def __call__(self, strip: Array | torch.Tensor, status: Array) -> tuple[Array, Array, Array]:
        """One observation's poses, scores and rewards."""
        inputs = dict(zip(INPUTS, (_on_host(strip)[None], status[None]), strict=True))
        poses, scores, rewards = self._session.run(OUTPUTS, inputs)
        return poses[0], scores[0], rewards[0]


class CpuSegmenter:
    def __init__(self, policy: Policy, threads: int | None = None) -> None:
        def export() -> bytes:
            segmenter = policy.segmenter()
            assert segmenter
            return quantised(trace(segmenter, {"strip": segmenter.example()}, ["classes"]))

        assert policy.segmenter_head
        identity = _identity(digest(policy.segmenter_head), policy.config.strip_size, onnxruntime.__version__)
        self._session = open_session(cached(identity, export), threads)

    def __str__(self) -> str:
        return "ONNX Runtime, int8"

    def __call__(self, strip: Array | torch.Tensor) -> Array:
        """One strip's class picture."""
        classes: Array = self._session.run(None, {"strip": _on_host(strip)[None]})[0][0]
        return classes


def open_session(model: bytes, threads: int | None) -> onnxruntime.InferenceSession:
    return onnxruntime.InferenceSession(model, session_options(threads), ["CPUExecutionProvider"])


def session_options(threads: int | None) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or torch.get_num_threads()
    # Otherwise its threads spin on after a run, on the cores that the next frames are decoded on.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.log_severity_level = 3  # The release for Humble's NumPy warns of each constant that it leaves unfolded.
    return options


def quantised(model: bytes) -> bytes:
    """With its linear layers in int8. Weights get seven bits, since sums of eight overflow on a CPU without VNNI."""
    from onnxruntime.quantization import quantize_dynamic

    def not_its_advice(record: logging.LogRecord) -> bool:
        return record.module != "quantize"

    logging.root.addFilter(not_its_advice)
    with tempfile.TemporaryDirectory() as folder:
        exact, rounded = Path(folder, "exact.onnx"), Path(folder, "rounded.onnx")
        exact.write_bytes(model)
        quantize_dynamic(exact, rounded, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)
        logging.root.removeFilter(not_its_advice)
        return rounded.read_bytes()


def _on_host(strip: Array | torch.Tensor) -> Array:
    return strip.numpy(force=True) if isinstance(strip, torch.Tensor) else strip


def _export(checkpoint: Checkpoint) -> bytes:
    proposer = Proposer(checkpoint).fold()
    winograd.use_winograd(proposer.policy)
    return trace_proposer(proposer)


def _identity(*facts: object) -> str:
    """Of all that an exported model depends on. That includes our source, which people edit between releases."""
    package = Path(__file__).parents[1]
    shared = [package / "core/plan.py", package / "core/classes.py", Path(winograd.__file__), Path(__file__)]
    sources = map(Path.read_bytes, [*sorted(package.glob("policy/*.py")), *shared])
    return hashlib.sha256(b"".join([repr((*facts, torch.__version__)).encode(), *sources])).hexdigest()[:32]
