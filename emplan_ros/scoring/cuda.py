"""The tracker as a CUDA graph. Launched one by one, its 2,000 small operations would take longer than all the rules."""

import importlib.util
import warnings
from collections.abc import Callable
from functools import lru_cache, partial

import torch
from torch import Tensor

from emplan_ros.core.device import capturing
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.scoring.scene import STEPS
from emplan_ros.scoring.tracker import pose_step, speed_step, track

# Cars; a batch is padded to the next. The first holds 16 scenes of 256 candidates, with their experts and baselines.
GRAPH_SIZES = (4352, 32768)


def track_in_graph(plans: Tensor, start: Tensor, vehicle: Vehicle) -> Tensor:
    """`track`, for at most the largest of GRAPH_SIZES."""
    cars = plans.shape[2]
    # A capture in inference mode would leave torch's generator in a state that breaks any later capture outside it.
    with torch.cuda.device(plans.device), torch.inference_mode(False), torch.no_grad():
        size = next(size for size in GRAPH_SIZES if size >= cars)
        graph, all_plans, all_starts, states = _captured(plans.device, size, vehicle)
        all_plans[..., :cars], all_starts[:, :cars] = plans, start
        graph.replay()
    return states[..., :cars].clone()


def fused(run: Callable[..., Tensor]) -> Callable[[], Tensor]:
    """A call of `track` with each step compiled to one kernel, where that is possible."""
    steps = tuple(torch.compile(step, fullgraph=True, dynamic=False) for step in (speed_step, pose_step))
    try:
        run(steps)
    except Exception as error:  # Triton needs a C compiler and a GPU of 2018 or later, and fails in many ways
        warnings.warn(f"The scorer's tracker runs uncompiled: {str(error).strip()[:200]}", stacklevel=1)
        return run
    return partial(run, steps)


@lru_cache(maxsize=8)
def _captured(device: torch.device, size: int, vehicle: Vehicle) -> tuple[torch.cuda.CUDAGraph, Tensor, Tensor, Tensor]:
    plans = torch.zeros(3, STEPS, size, dtype=torch.float64, device=device)
    start = plans.new_zeros(3, size)
    run: Callable[[], Tensor] = partial(track, plans, start, vehicle)
    if importlib.util.find_spec("triton"):
        run = fused(run)
    run()  # uploads the constants and sets cuBLAS up, which a capture does not allow
    graph = torch.cuda.CUDAGraph()
    with capturing(graph):
        states = run()
    return graph, plans, start, states
