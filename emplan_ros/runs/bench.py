"""This machine's speed: the tuned path beside the plain one and stock `torch.compile`, in one run."""

import logging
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
from emplan_ros.core.noise import invent_picture
from emplan_ros.core.observation import Command, EgoState, Observation
from emplan_ros.core.plan import Candidates
from emplan_ros.core.progress import progress
from emplan_ros.core.rig import Rig, standard_rig
from emplan_ros.inference.graph import first_line
from emplan_ros.inference.interface import CheckpointInference, Inference
from emplan_ros.planning.planner import Planner, tuned_segmenter
from emplan_ros.policy.checkpoint import Checkpoint
from emplan_ros.policy.proposer import Proposer
from emplan_ros.sensors.picture import Picture
from emplan_ros.sensors.strip import Pixels, StripBuilder

_log = logging.getLogger(__name__)
ROUNDS = 5
EGO = EgoState(np.zeros(3), np.array([8.0, 0.0]), np.zeros(2))
TimedCase = Callable[[], Callable[[], object]]  # does what comes before the clock starts, and returns what is timed


class PlainPath:
    """What one would write first: OpenCV's decoding, TransFuser's stitch, and the eager float32 network."""

    def __init__(self, checkpoint: Checkpoint, device: torch.device) -> None:
        self.rig, self.size, self.device = _cameras(checkpoint), checkpoint.policy.config.strip_size, device
        self.proposer: Callable[..., Sequence[torch.Tensor]] = Proposer(checkpoint).to(device)
        segmenter = checkpoint.policy.segmenter()
        self.segmenter: Callable[..., torch.Tensor] | None = segmenter.to(device) if segmenter else None
        segment = self.segment if segmenter else None
        self.inference = CheckpointInference(device, checkpoint.heads, self.infer, segment, checkpoint.policy.config)

    def stitch(self, frames: Sequence[Array | bytes]) -> Array:
        crops = []
        for frame, panel in zip(frames, self.rig.panels, strict=True):
            bgr: Any = cv2.imdecode(np.frombuffer(frame, np.uint8), cv2.IMREAD_COLOR) if type(frame) is bytes else frame
            crops.append(bgr[panel.top : panel.top + panel.height, panel.left : panel.left + panel.width])
        return cv2.cvtColor(cv2.resize(np.concatenate(crops, axis=1), self.size), cv2.COLOR_BGR2RGB)

    def segment(self, strip: Pixels) -> Array:
        assert self.segmenter is not None
        with torch.inference_mode():
            classes: torch.Tensor = self.segmenter(torch.as_tensor(strip, device=self.device)[None])
        return classes[0].numpy(force=True)

    def infer(self, strip: Pixels, status: Array) -> tuple[Array, Array, Array]:
        with torch.inference_mode():
            outputs = self.proposer(*(torch.as_tensor(each, device=self.device)[None] for each in (strip, status)))
        poses, scores, rewards = (output[0].numpy(force=True) for output in outputs)
        return poses, scores, rewards

    def plan(self, frames: Sequence[Array | bytes]) -> Array:
        candidates = _propose(self.inference, self.stitch(frames))
        return candidates.path(int(candidates.rewards.argmax()))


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

    def tuned(images: Sequence[Any]) -> TimedCase:
        return lambda: lambda: planner.plan(_observe(builder(images)))

    def last_frame() -> Callable[[], object]:
        last = len(pictures) // 2  # the front one, which is the largest part of the strip
        early = [builder.part(index, picture) for index, picture in enumerate(pictures) if index != last]
        for part in early:
            part.start()
        time.sleep(0.01)
        return lambda: planner.plan(_observe(builder.join([*early, builder.part(last, pictures[last])])))

    others = {"plain": plain} | ({"stock_compile": _stock_compile(checkpoint, planner.device)} if stock else {})
    networks: dict[str, Inference] = {name: path.inference for name, path in others.items()}
    networks["tuned"] = planner.inference
    cases: dict[tuple[str, str], TimedCase] = {
        **{("network", name): partial(partial, _propose, inference, strip) for name, inference in networks.items()},
        ("raw_frames_to_plan", "plain"): lambda: partial(plain.plan, raws),
        ("raw_frames_to_plan", "tuned"): tuned(pictures),
        ("last_raw_frame_to_plan", "tuned"): last_frame,
        **{("frames_to_plan", name): partial(partial, path.plan, jpegs) for name, path in others.items()},
        ("frames_to_plan", "tuned"): tuned(jpegs),
    }
    summary["milliseconds"] = times = time_in_turns(cases, seconds)
    for task, paths in times.items():
        for path, name in (("plain", "speedup"), ("stock_compile", "speedup_over_stock")):
            if path in paths:
                summary[f"{task}_{name}"] = round(paths[path]["median"] / paths["tuned"]["median"], 2)
    exact, ours = (_propose(networks[path], strip) for path in ("plain", "tuned"))
    return summary | {
        "compiler": str(planner.inference),
        "candidate_error_m": float(np.linalg.norm((ours.poses - exact.poses)[..., :2], axis=-1).max()),
        "reward_lost": float(exact.rewards.max() - exact.rewards[ours.rewards.argmax()]),
        "jpeg_bytes": [len(jpeg) for jpeg in jpegs],
    }


def _cameras(checkpoint: Checkpoint) -> Rig:
    """Weights behind a segmenter are for any cameras, so they are timed on nuPlan's."""
    return standard_rig() if checkpoint.policy.config.segmenter else checkpoint.rig


def _propose(inference: Inference, strip: Array) -> Candidates:
    picture = inference.read(strip)
    return inference(picture, _observe(strip).status, earlier=picture)


def invent_jpegs(rig: Rig) -> list[bytes]:
    random = np.random.default_rng(0)
    pictures = (invent_picture(random, camera.width, camera.height) for camera in rig.cameras)
    return [cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes() for picture in pictures]


def _observe(strip: Pixels) -> Observation:
    return Observation(0, strip, EGO, Command.FORWARD)


def _stock_compile(checkpoint: Checkpoint, device: torch.device) -> PlainPath:
    """The plain path with each network compiled. On a GPU they are also in half precision, and in a graph."""
    path = PlainPath(checkpoint, device)
    if device.type == "cuda":
        from emplan_ros.inference.cuda import CudaInference

        path.inference.network = CudaInference(checkpoint, device, fused=False)
        path.inference.segment = tuned_segmenter(checkpoint.policy, device)
        return path
    _log.warning("Compiling the network with torch.compile to compare with. That takes a few minutes.")
    path.proposer = torch.compile(Proposer(checkpoint).fold(), dynamic=False)
    path.segmenter = torch.compile(path.segmenter, dynamic=False) if path.segmenter else None
    try:
        _propose(path.inference, np.zeros((*path.size[::-1], 3), np.uint8))
    except RuntimeError as error:
        cure = "Install g++, or pass --no-stock-compile"
        raise InputError(f"torch.compile failed ({first_line(error)}). {cure}.") from error
    return path


def time_in_turns(cases: dict[tuple[str, str], TimedCase], seconds: float) -> dict[str, dict[str, dict[str, float]]]:
    """The paths take turns, so that a change in the machine's load or clock rate falls on all of them."""
    samples: dict[tuple[str, str], list[float]] = {key: [] for key in cases}
    for key in progress([*cases] * ROUNDS, "Timing"):
        if not samples[key]:
            cases[key]()()
        end, first = time.perf_counter() + seconds / ROUNDS, True
        while first or time.perf_counter() < end:
            work, first = cases[key](), False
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
