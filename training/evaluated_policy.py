"""Either kind of weights, as an evaluation runs them: on a batch of a dataset's samples."""

import hashlib

import numpy as np
import torch

from emplan_ros.core.device import choose_device
from emplan_ros.core.geometry import Array
from emplan_ros.dataset.sample import cut_or_padded
from emplan_ros.inference.onnx_model import OnnxInference
from emplan_ros.policy.model import digest
from emplan_ros.policy.onnx_policy import OnnxPolicy, PlanningWeights
from emplan_ros.policy.proposer import Proposer


class EvaluatedPolicy:
    def __init__(self, weights: PlanningWeights, device: str) -> None:
        self._model: Proposer | OnnxInference
        if isinstance(weights, OnnxPolicy):
            self._model = OnnxInference(weights, device, None)
            self.device, self.candidates = self._model.device, self._model.candidates
            self.identity = hashlib.sha256(weights.path.read_bytes()).hexdigest()
        else:
            self.device, self.candidates = choose_device(device), weights.policy.config.anchors
            self._model = Proposer(weights).fold().to(self.device)
            self.identity = repr((digest(self._model), weights.heads, weights.reward_weights))

    def __call__(self, strips: Array, status: Array) -> tuple[Array, Array]:
        """[B, N, 8, 3] poses and [B, N] rewards."""
        if isinstance(self._model, OnnxInference):
            proposed = [
                self._model(strip[..., :3], each[:8], strip[..., 3:], target_point=each[8:])
                for strip, each in zip(cut_or_padded(strips, 6), cut_or_padded(status, 10), strict=True)
            ]
            return np.stack([each.poses for each in proposed]), np.stack([each.rewards for each in proposed])
        config = self._model.policy.config
        strips, status = cut_or_padded(strips, config.input_channels), cut_or_padded(status, config.status_size)
        with torch.no_grad():
            poses, _, rewards = self._model(*(torch.from_numpy(each).to(self.device) for each in (strips, status)))
        return poses.cpu().numpy(), rewards.cpu().numpy()
