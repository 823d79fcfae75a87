"""Any ONNX policy, under the fastest of ONNX Runtime's providers that is installed."""

import hashlib
import logging
import re
from contextlib import suppress
from typing import Any

import numpy as np
import onnxruntime
import torch

from emplan_ros.core.device import choose_device, why_no_gpu
from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import Array
from emplan_ros.core.pace import TOWN_SPEED
from emplan_ros.core.plan import HEADS, WAYPOINTS, Candidates
from emplan_ros.inference.cache import cache_folder
from emplan_ros.inference.cpu import session_options
from emplan_ros.inference.interface import Strip, on_host
from emplan_ros.policy.onnx_policy import MANUAL, OnnxPolicy, Port
from emplan_ros.policy.reward import reward

_log = logging.getLogger(__name__)
TENSORRT, CUDA, CPU = "TensorrtExecutionProvider", "CUDAExecutionProvider", "CPUExecutionProvider"
_REMOTE = "AzureExecutionProvider"
_RANK_STEP = 0.05  # of reward, for candidates that are only ranked: more than the planner takes for a near tie


class OnnxInference:
    def __init__(self, policy: OnnxPolicy, device: str, threads: int | None) -> None:
        self._policy, providers = policy, choose_providers(device, policy)
        if providers[0][0] == TENSORRT:
            _log.warning("TensorRT builds its engine for this GPU. That takes minutes the first time, and is cached.")
        try:
            self._session = onnxruntime.InferenceSession(str(policy.path), session_options(threads), providers)
            self._session.disable_fallback()  # or an error in a run would move it to the CPU without a word
            black, forward = np.zeros((*policy.strip_size[::-1], 3), np.uint8), np.eye(8, dtype=np.float32)[1]
            self.candidates = len(self(black, forward).poses)
        except InputError:
            raise
        except Exception as error:  # ONNX Runtime's errors have no common class
            cause = " ".join(str(error).split())[:300]
            raise InputError(f"{policy.path}: ONNX Runtime {onnxruntime.__version__} cannot run it: {cause}") from error
        self.provider: str = self._session.get_providers()[0]
        self.on_gpu = self.provider in (TENSORRT, CUDA)
        self._passed_over = (
            None if self.provider == providers[0][0] else f"{providers[0][0]} is installed but did not start"
        )
        if device.startswith("cuda") and not self.on_gpu:
            raise InputError(f"{self._passed_over}. Check its CUDA and cuDNN libraries, or use the device cpu.")
        if self._passed_over:
            _log.warning(f"{self._passed_over}, so {self.provider} runs the policy. Check its libraries.")
        elif device == "auto" and not self.on_gpu and (torch.cuda.is_available() or why_no_gpu()):
            self._passed_over = "the GPU is idle, as this ONNX Runtime has no CUDA: install onnxruntime-gpu instead"
            _log.warning(f"{self.provider} runs the policy; {self._passed_over}.")
        # For decoding and scoring. ONNX Runtime may have a GPU that torch has not.
        self.device = choose_device(device if self.on_gpu and torch.cuda.is_available() else "cpu")

    def __str__(self) -> str:
        return "; ".join(filter(None, [f"ONNX Runtime {onnxruntime.__version__}, {self.provider}", self._passed_over]))

    @property
    def takes_set_speed(self) -> bool:
        return "set_speed" in self._policy.inputs

    def read(self, strip: Strip) -> Array:
        return on_host(strip)

    def __call__(
        self,
        picture: Strip,
        status: Array,
        earlier: Strip | None = None,
        set_speed: float = TOWN_SPEED,
        target_point: Array | None = None,
    ) -> Candidates:
        policy = self._policy
        given = {"strip": picture, "status": status, "earlier_strip": earlier, "set_speed": np.array([set_speed])}
        given["target_point"] = np.zeros(2) if target_point is None else target_point
        feeds = {
            port.name: _fed(port, np.zeros_like(picture) if (value := given[name]) is None else on_host(value))
            for name, port in policy.inputs.items()
        }
        values = self._session.run([port.name for port in policy.outputs.values()], feeds)
        outputs = dict(zip(policy.outputs, values, strict=True))
        poses = outputs["poses"].astype(np.float32, copy=False)
        if poses.ndim not in (3, 4) or poses.shape[-2:] != (WAYPOINTS, 3) or len(poses) != 1 or not poses.size:
            raise self._misfit("poses", poses, "[1, 8, 3] or [1, N, 8, 3]: x, y and heading, 0.5 s apart")
        poses = poses.reshape(-1, WAYPOINTS, 3)
        classes = outputs["classes"][0] if "classes" in outputs else None
        is_picture = classes is not None and classes.dtype == np.uint8 and classes.shape[2:] == (3,)
        return Candidates(poses, *self._judged(outputs, len(poses)), classes if is_picture else None)

    def _judged(self, outputs: dict[str, Array], count: int) -> tuple[Array, Array]:
        """The scores, NaN where there are none, and the rewards."""
        policy, scores, rewards = self._policy, outputs.get("scores"), outputs.get("rewards")
        if scores is not None and scores.shape not in [(1, count), (1, count, len(HEADS))]:
            raise self._misfit("scores", scores, f"[1, {count}] or [1, {count}, {len(HEADS)}]")
        if rewards is not None and rewards.shape != (1, count):
            raise self._misfit("rewards", rewards, f"[1, {count}]")
        table = np.full((count, len(HEADS)), np.nan, np.float32)
        if scores is not None and scores.ndim == 3:
            trained = np.isin(HEADS, policy.heads)
            table[:, trained] = scores[0][:, trained]
            if not np.isfinite(table[:, trained]).all():
                raise FloatingPointError("the policy's scores are not finite")
            if ((table < -1e-3) | (table > 1 + 1e-3)).any():
                raise InputError(f"{policy.path}: its `scores` must lie from 0 to 1, and not be logits. {MANUAL}.")
        if rewards is not None:
            return table, rewards[0].astype(np.float32)
        if scores is not None and scores.ndim == 3:
            logs = torch.from_numpy(np.log(np.nan_to_num(table, nan=1).clip(1e-12)))
            return table, reward(logs, policy.reward_weights, policy.heads).numpy()
        worth = -np.arange(count) if scores is None else scores[0].astype(float)
        return table, np.where(np.isnan(worth), np.nan, -_RANK_STEP * np.argsort(np.argsort(-worth, kind="stable")))

    def _misfit(self, name: str, value: Array, wanted: str) -> InputError:
        name = self._policy.outputs[name].name
        return InputError(f"{self._policy.path}: its `{name}` is {list(value.shape)}, and must be {wanted}. {MANUAL}.")


def choose_providers(device: str, policy: OnnxPolicy) -> list[tuple[str, dict[str, Any]]]:
    """With their options, the fastest first. Each later one takes the operators that those before it lack."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
        raise InputError(f"Unknown device {device!r}. Use auto, cpu, cuda or cuda:N.")
    names = [name for name in onnxruntime.get_available_providers() if name not in (_REMOTE, CPU) and device != "cpu"]
    if device.startswith("cuda") and not (names := [name for name in (TENSORRT, CUDA) if name in names]):
        raise InputError(
            f"There is no device {device} for an ONNX policy: this ONNX Runtime has no CUDA. "
            "Install onnxruntime-gpu in place of onnxruntime, or use the device cpu."
        )
    options: dict[str, dict[str, Any]] = {name: {"device_id": int(device[5:] or 0)} for name in (TENSORRT, CUDA)}
    if TENSORRT in names:
        # TensorRT's cache does not notice new weights under an old name.
        folder = cache_folder() / f"tensorrt-{hashlib.sha256(policy.path.read_bytes()).hexdigest()[:16]}"
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            options[TENSORRT] |= {"trt_engine_cache_enable": True, "trt_engine_cache_path": str(folder)}
    return [(name, options.get(name, {})) for name in [*names, CPU]]


def _fed(port: Port, value: Array) -> Array:
    if value.ndim == 1:
        return value.astype(port.dtype).reshape(-1 if len(port.shape) == 1 else (1, -1))
    pixels = np.ascontiguousarray(value.transpose(2, 0, 1) if port.channels_first else value, port.dtype)[None]
    return pixels if port.dtype == np.uint8 else pixels / port.dtype.type(255)
