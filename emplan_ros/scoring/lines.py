"""Progress along the centreline, and crossings of stop lines."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from emplan_ros.core.geometry import Array
from emplan_ros.scoring.batch import NEVER, first_step, least, pick, upload, where
from emplan_ros.scoring.scene import StopLines

RUN = 16  # segments that are ruled out together


def arc_positions(lines: Sequence[Array], x: Tensor, y: Tensor) -> Tensor:
    """`core.geometry.project` for float64 [scenes, points] on a device, each on its scene's line."""
    runs = -(-(max(map(len, lines)) - 1) // RUN)
    padded = np.empty((2, len(lines), runs * RUN + 1), np.float32)
    for scene, line in enumerate(lines):
        padded[:, scene, : len(line)], padded[:, scene, len(line) :] = line.T, line[-1, :, None]
    vertices = upload(padded, x.device).double()
    moves = vertices.diff()
    lengths = moves.square().sum(0).sqrt()
    segments = torch.stack([*vertices[..., :-1], *moves, lengths, lengths.cumsum(1) - lengths]).view(6, -1, RUN)

    # No point of a run is nearer than its middle vertex, less the longer half.
    middle = vertices[:, :, None, RUN // 2 :: RUN]
    distances = (x[..., None] - middle[0]).square_().add_((y[..., None] - middle[1]).square_()).sqrt_()
    radii = lengths.view(len(lines), 1, runs, 2, -1).sum(-1).amax(-1)
    point, run = where((distances - radii <= distances.amin(-1, keepdim=True)).flatten(0, 1))

    from_x, from_y, dx, dy, length, arc = segments.index_select(1, point // x.shape[1] * runs + run)
    px, py = pick(x.flatten(), point)[:, None] - from_x, pick(y.flatten(), point)[:, None] - from_y
    share = (px * dx).addcmul_(py, dy).div_(length.square().clamp_min_(1e-30)).clamp_(0, 1)
    squared, nearest = (
        px.addcmul_(share, dx, value=-1).square_().add_(py.addcmul_(share, dy, value=-1).square_()).min(1)
    )
    arc = arc.addcmul_(share, length).gather(1, nearest[:, None])[:, 0]
    squared.clamp_max_(NEVER)
    arc.masked_fill_(squared > pick(least(squared, point, x.numel()), point), NEVER)
    return least(arc, point, x.numel()).view_as(x)


def red_crossings(scenes: Sequence[StopLines], x: Tensor, y: Tensor) -> Tensor:
    """The first step at which each [41, scenes, cars] point has just crossed a red line forwards, or -1."""
    crossed = torch.full_like(x[0], -1, dtype=torch.long)
    red = np.concatenate([lines.red for lines in scenes], 1)
    if not (lit := red.any(0)).any():
        return crossed
    scene = upload(np.repeat(np.arange(len(scenes)), [len(lines.ends) for lines in scenes])[lit], x.device)
    left, right = upload(np.concatenate([lines.ends for lines in scenes])[lit], x.device).permute(1, 2, 0)[..., None]
    dx, dy = right - left
    px, py = x.index_select(1, scene) - left[0], y.index_select(1, scene) - left[1]
    past = (py * dx).addcmul_(px, dy, value=-1)
    beyond = past > 0
    crossing = beyond[1:] & ~beyond[:-1] & upload(red[1:, lit, None], x.device)

    along = (px * dx).addcmul_(py, dy).div_(dx * dx + dy * dy)
    share = torch.lerp(along[:-1], along[1:], past[:-1] / (past[:-1] - past[1:]))
    step = first_step(crossing & (share >= 0) & (share <= 1))
    car = scene[:, None] * x.shape[2] + torch.arange(x.shape[2], device=x.device)
    first = least(torch.where(step < 0, NEVER, step + 1).flatten(), car.flatten(), crossed.numel()).view_as(crossed)
    return torch.where(first < NEVER, first, crossed)
