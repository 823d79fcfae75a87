"""The tuned path on a CPU: ONNX Runtime, in float32."""

import hashlib
from pathlib import Path

import onnxruntime
import torch

from emplan_ros.core.geometry import Array
from emplan_ros.inference import winograd
from emplan_ros.inference.cache import cached
from emplan_ros.policy.checkpoint import Checkpoint
from emplan_ros.policy.model import digest
from emplan_ros.policy.onnx import INPUTS, OUTPUTS, trace
from emplan_ros.policy.proposer import Proposer


class CpuInference:
    def __init__(self, checkpoint: Checkpoint, threads: int | None = None) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or torch.get_num_threads()
        # Otherwise its threads spin on after a run, on the cores that the next frames are decoded on.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.log_severity_level = 3  # The release for Humble's NumPy warns of each constant that it leaves unfolded.
        model = cached(_identity(checkpoint), lambda: _export(checkpoint))
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])

    def __call__(self, strip: Array | torch.Tensor, status: Array) -> tuple[Array, Array, Array]:
        """One observation's poses, scores and rewards."""
        pixels = strip.numpy(force=True) if isinstance(strip, torch.Tensor) else strip
        inputs = dict(zip(INPUTS, (pixels[None], status[None]), strict=True))
        poses, scores, rewards = self._session.run(OUTPUTS, inputs)
        return poses[0], scores[0], rewards[0]


def _export(checkpoint: Checkpoint) -> bytes:
    proposer = Proposer(checkpoint).fold()
    winograd.use_winograd(proposer.policy)
    return trace(proposer)


def _identity(checkpoint: Checkpoint) -> str:
    """Of all that the exported model depends on. That includes our source, which people edit between releases."""
    package, policy = Path(__file__).parents[1], checkpoint.policy
    sources = [*sorted(package.glob("policy/*.py")), package / "core/plan.py", Path(winograd.__file__), Path(__file__)]
    facts = digest(policy), policy.config, checkpoint.heads, checkpoint.reward_weights, torch.__version__
    return hashlib.sha256(b"".join([repr(facts).encode(), *map(Path.read_bytes, sources)])).hexdigest()[:32]
