"""This machine's speed: the tuned path beside the plain one and stock `torch.compile`, in one run."""

import platform
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import Array
from emplan_ros.core.observation import Command, EgoState, Observation
from emplan_ros.core.pace import TOWN_SPEED
from emplan_ros.core.progress import progress
from emplan_ros.core.rig import Rig, standard_rig
from emplan_ros.inference.onnx_model import OnnxInference
from emplan_ros.planning.planner import Inference, Planner, Segment, announce
from emplan_ros.policy.checkpoint import Checkpoint
from emplan_ros.policy.proposer import Proposer
from emplan_ros.sensors.picture import Picture
from emplan_ros.sensors.strip import Pixels, StripBuilder

ROUNDS = 5
EGO = EgoState(np.zeros(3), np.array([8.0, 0.0]), np.zeros(2))
Trial = Callable[[], Callable[[], object]]  # does what comes before the clock starts, and returns what is timed


class PlainPath:
    """What one would write first: OpenCV's decoding, TransFuser's stitch, and the eager float32 network."""

    def __init__(self, checkpoint: Checkpoint, device: torch.device) -> None:
        self.rig, self.size, self.device = _cameras(checkpoint), checkpoint.policy.config.strip_size, device
        self.segmenter = checkpoint.policy.segmenter()
        self.whole = _behind(self.segment if self.segmenter else None, self.infer)
        self.network: Callable[..., Sequence[torch.Tensor]] = Proposer(checkpoint).to(device)

    def stitch(self, frames: Sequence[Array | bytes]) -> Array:
        crops = []
        for frame, panel in zip(frames, self.rig.panels, strict=True):
            bgr: Any = cv2.imdecode(np.frombuffer(frame, np.uint8), cv2.IMREAD_COLOR) if type(frame) is bytes else frame
            crops.append(bgr[panel.top : panel.top + panel.height, panel.left : panel.left + panel.width])
        return cv2.cvtColor(cv2.resize(np.concatenate(crops, axis=1), self.size), cv2.COLOR_BGR2RGB)

    def segment(self, strip: Pixels) -> Array:
        assert self.segmenter
        with torch.inference_mode():
            classes: torch.Tensor = self.segmenter.to(self.device)(torch.as_tensor(strip, device=self.device)[None])
        return classes[0].numpy(force=True)

    def infer(self, strip: Pixels, status: Array) -> tuple[Array, Array, Array]:
        # Channels first in memory, as torchvision's ToTensor leaves an image.
        image = torch.as_tensor(strip, device=self.device).permute(2, 0, 1)[None].contiguous().permute(0, 2, 3, 1)
        with torch.inference_mode():
            outputs = self.network(image, torch.as_tensor(status[None], device=self.device))
        poses, scores, rewards = (output[0].numpy(force=True) for output in outputs)
        return poses, scores, rewards

    def plan(self, frames: Sequence[Array | bytes]) -> Array:
        poses, _, rewards = self.whole(self.stitch(frames), _observe(np.empty(0)).status)
        best: Array = poses[rewards.argmax()]
        return best


def bench_planner(
    checkpoint: Checkpoint, device: str, frames: Sequence[Path], seconds: float, stock: bool
) -> dict[str, Any]:
    """Milliseconds from host memory to host memory, by task and path, and how far the tuned path's output differs."""
    rig, size = _cameras(checkpoint), checkpoint.policy.config.strip_size
    jpegs = [path.read_bytes() for path in frames] or invent_jpegs(rig)
    if len(jpegs) != len(rig.cameras):
        raise InputError(f"Give one --frame for each of the rig's {len(rig.cameras)} cameras, from left to right.")
    planner = Planner(checkpoint, device)
    builder = StripBuilder(checkpoint.rig, size, rig.cameras, str(planner.device), rig.road_z)
    planner.plan(_observe(builder(jpegs)))
    summary = machine_facts(planner.device)  # before the other paths take memory
    raws = [np.ascontiguousarray(Picture.from_file_bytes(jpeg).rgb()[..., ::-1]) for jpeg in jpegs]
    pictures = [Picture(raw, raw.shape[1], raw.shape[0], "bgr") for raw in raws]
    plain = PlainPath(checkpoint, planner.device)
    strip = plain.stitch(raws)
    status = _observe(strip).status

    def tuned(images: Sequence[Any]) -> Trial:
        return lambda: lambda: planner.plan(_observe(builder(images)))

    def last_frame() -> Callable[[], object]:
        last = len(pictures) // 2  # the front one, which is the largest part of the strip
        early = [builder.part(index, picture) for index, picture in enumerate(pictures) if index != last]
        for part in early:
            part.start()
        time.sleep(0.01)
        return lambda: planner.plan(_observe(builder.join([*early, builder.part(last, pictures[last])])))

    assert not isinstance(planner.infer, OnnxInference)
    networks = {"plain": plain.whole, "tuned": _behind(planner.segment, planner.infer)}
    networks |= {"stock_compile": _stock_compile(checkpoint, planner.device)} if stock and not planner.segment else {}
    trials: dict[tuple[str, str], Trial] = {
        **{("network", path): partial(partial, infer, strip, status) for path, infer in networks.items()},
        ("raw_frames_to_plan", "plain"): lambda: partial(plain.plan, raws),
        ("raw_frames_to_plan", "tuned"): tuned(pictures),
        ("last_raw_frame_to_plan", "tuned"): last_frame,
        ("frames_to_plan", "plain"): lambda: partial(plain.plan, jpegs),
        ("frames_to_plan", "tuned"): tuned(jpegs),
    }
    summary["milliseconds"] = times = time_in_turns(trials, seconds)
    for task, paths in times.items():
        if "plain" in paths:
            summary[f"{task}_speedup"] = round(paths["plain"]["median"] / paths["tuned"]["median"], 2)
    (exact, _, exact_rewards), (poses, _, rewards) = (networks[path](strip, status) for path in ("plain", "tuned"))
    return summary | {
        "candidate_error_m": float(np.linalg.norm((poses - exact)[..., :2], axis=-1).max()),
        "reward_lost": float(exact_rewards.max() - exact_rewards[rewards.argmax()]),
        "jpeg_bytes": [len(jpeg) for jpeg in jpegs],
    }


def _cameras(checkpoint: Checkpoint) -> Rig:
    """Weights behind a segmenter are for any cameras, so they are timed on nuPlan's."""
    return standard_rig() if checkpoint.policy.config.segmenter else checkpoint.rig


def _behind(segment: Segment | None, infer: Inference) -> Inference:
    def whole(strip: Pixels, status: Array) -> tuple[Array, Array, Array]:
        assert segment
        return infer(np.tile(segment(strip), 2), np.append(status, np.float32(TOWN_SPEED)))

    return whole if segment else infer


def invent_jpegs(rig: Rig) -> list[bytes]:
    """Noise at every scale, which compresses about as a street does."""
    random, jpegs = np.random.default_rng(0), []
    for camera in rig.cameras:
        image = np.full((camera.height, camera.width, 3), 110, np.float32)
        for cell, channels in [(2, 1), (8, 1), (32, 3), (128, 3)]:
            noise = random.normal(size=(camera.height // cell + 1, camera.width // cell + 1, channels)).astype("f4")
            image += 3 * cell**0.5 * np.atleast_3d(cv2.resize(noise, (camera.width, camera.height)))
        jpegs.append(cv2.imencode(".jpg", image.clip(0, 255).astype("u1"), [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes())
    return jpegs


def _observe(strip: Pixels) -> Observation:
    return Observation(0, strip, EGO, Command.FORWARD)


def _stock_compile(checkpoint: Checkpoint, device: torch.device) -> Inference:
    if device.type == "cuda":
        from emplan_ros.inference.cuda import CudaInference

        return CudaInference(checkpoint, device, announce, fused=False)
    announce("Compiling the network with torch.compile to compare with. That takes a few minutes.")
    path = PlainPath(checkpoint, device)
    path.network = torch.compile(Proposer(checkpoint).fold(), dynamic=False)
    width, height = path.size
    try:
        path.infer(np.zeros((height, width, 3), np.uint8), np.zeros(8, np.float32))
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(f"torch.compile failed ({cause}). Install g++, or pass --no-stock-compile.") from error
    return path.infer


def time_in_turns(trials: dict[tuple[str, str], Trial], seconds: float) -> dict[str, dict[str, dict[str, float]]]:
    """The paths take turns, so that a change in the machine's load or clock rate falls on all of them."""
    samples: dict[tuple[str, str], list[float]] = {key: [] for key in trials}
    for key in progress([*trials] * ROUNDS, "Timing"):
        if not samples[key]:
            trials[key]()()
        end, first = time.perf_counter() + seconds / ROUNDS, True
        while first or time.perf_counter() < end:
            work, first = trials[key](), False
            start = time.perf_counter()
            work()
            samples[key].append(1e3 * (time.perf_counter() - start))
    times: dict[str, dict[str, dict[str, float]]] = {}
    for (task, path), values in samples.items():
        median, slowest = np.percentile(values, [50, 99]).round(3).tolist()
        times.setdefault(task, {})[path] = {"median": median, "p99": slowest, "runs": len(values)}
    return times


def machine_facts(device: torch.device) -> dict[str, Any]:
    facts = {"device": str(device), "processor": platform.machine(), "threads": torch.get_num_threads()}
    if device.type == "cuda":
        facts["processor"] = torch.cuda.get_device_name(device)
        facts["gpu_tensor_memory_mb"] = round(torch.cuda.max_memory_reserved(device) / 1e6)
    return facts | {"torch": torch.__version__}
