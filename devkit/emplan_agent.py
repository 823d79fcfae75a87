"""An exported EMPlan policy as an agent of the NAVSIM devkit, v1.1 or v2.

This runs in the devkit's own environment (Python 3.9, NumPy 1.23), so it imports nothing of emplan_ros.
"""

import inspect
from dataclasses import fields
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
from navsim.agents.abstract_agent import AbstractAgent
from navsim.common.dataclasses import AgentInput, SensorConfig, Trajectory
from nuplan.planning.simulation.trajectory.trajectory_sampling import TrajectorySampling

# TransFuser's crops, from left to right: (camera, first column, columns) of rows 28 to 1051.
PANELS = (("cam_l0", 416, 1088), ("cam_f0", 0, 1920), ("cam_r0", 416, 1088))
TOP, HEIGHT, WIDTH = 28, 1024, 4096
CURRENT_FRAME = 3


class EMPlanAgent(AbstractAgent):
    def __init__(self, model_path: str, threads: int = 1) -> None:
        """`model_path` is what `emplan export` wrote. The devkit starts a worker for each core, hence one thread."""
        self._sampling = TrajectorySampling(time_horizon=4, interval_length=0.5)
        is_v2 = "trajectory_sampling" in inspect.signature(AbstractAgent.__init__).parameters
        super().__init__(*([self._sampling] if is_v2 else []))
        self._model_path, self._threads = Path(model_path).expanduser(), threads

    def name(self) -> str:
        return "EMPlan"

    def initialize(self) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self._threads
        available = onnxruntime.get_available_providers()
        providers = [name for name in ("CUDAExecutionProvider", "CPUExecutionProvider") if name in available]
        self._session = onnxruntime.InferenceSession(str(self._model_path), options, providers)

    def get_sensor_config(self) -> SensorConfig:
        sensors = {field.name: False for field in fields(SensorConfig)}
        return SensorConfig(**{**sensors, **{name: [CURRENT_FRAME] for name, _, _ in PANELS}})

    def compute_trajectory(self, agent_input: AgentInput) -> Trajectory:
        ego, cameras = agent_input.ego_statuses[-1], agent_input.cameras[-1]
        _, height, width, _ = self._session.get_inputs()[0].shape
        strip = stitch([getattr(cameras, name).image for name, _, _ in PANELS], width, height)
        status = np.concatenate([ego.driving_command, ego.ego_velocity, ego.ego_acceleration]).astype(np.float32)
        poses, rewards = self._session.run(["poses", "rewards"], {"strip": strip[None], "status": status[None]})
        if not np.isfinite(poses).all() or np.isnan(rewards).any():
            raise FloatingPointError(f"{self._model_path} gave a plan that is not finite.")
        return Trajectory(poses[0, rewards[0].argmax()], self._sampling)


def stitch(images: list[np.ndarray], width: int, height: int) -> np.ndarray:
    """The strip that `emplan prepare navsim` makes: TransFuser's at its size, and box-filtered when smaller."""
    reduction = 1 if width >= 1024 else next(factor for factor in (8, 4, 2, 1) if 0.9 * factor < HEIGHT / height)
    across = (np.arange(width) + 0.5) * WIDTH / width
    rows = (np.arange(height) + 0.5) * HEIGHT / height + TOP
    parts, edge = [], 0
    for image, (_, first, count) in zip(images, PANELS):  # noqa: B905 (Python 3.9)
        columns = across[(edge <= across) & (across < edge + count)] - edge + first
        pixels = np.stack(np.meshgrid(columns, rows), -1) / reduction - 0.5
        maps = cv2.convertMaps(pixels.astype(np.float32), None, cv2.CV_16SC2)  # fixed point rounds alike everywhere
        image = cv2.resize(image, None, fx=1 / reduction, fy=1 / reduction, interpolation=cv2.INTER_AREA)
        parts.append(cv2.remap(image, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))
        edge += count
    return np.concatenate(parts, axis=1)
