"""The tuned path on a CPU: ONNX Runtime, in float32."""

import onnxruntime
import torch

from emplan_ros.core.geometry import Array
from emplan_ros.policy.checkpoint import Checkpoint
from emplan_ros.policy.onnx import INPUTS, OUTPUTS, to_onnx


class CpuInference:
    def __init__(self, checkpoint: Checkpoint, threads: int | None = None) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or torch.get_num_threads()
        # Otherwise its threads spin on after a run, on the cores that the next frames are decoded on.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(to_onnx(checkpoint), options, ["CPUExecutionProvider"])

    def __call__(self, strip: Array | torch.Tensor, status: Array) -> tuple[Array, Array, Array]:
        """One observation's poses, scores and rewards."""
        pixels = strip.numpy(force=True) if isinstance(strip, torch.Tensor) else strip
        inputs = dict(zip(INPUTS, (pixels[None], status[None]), strict=True))
        poses, scores, rewards = self._session.run(OUTPUTS, inputs)
        return poses[0], scores[0], rewards[0]
