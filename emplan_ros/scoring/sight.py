"""Which scores can be trusted in a scene that was only partly observed.

Such a scene is free wherever nothing was seen. So a fault that the scorer finds is real, and the lack of one counts
only if the trajectory stays within what was seen.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from emplan_ros.core.vehicle import Vehicle
from emplan_ros.scoring.areas import Outlines
from emplan_ros.scoring.batch import upload
from emplan_ros.scoring.motion import Motion
from emplan_ros.scoring.rules import STANDING_SPEED
from emplan_ros.scoring.scene import SECTORS, SIGHT_STRIDE, SIGHT_UNIT_M, Area, Scene, Sight
from emplan_ros.scoring.scores import Scores

BLINK = 3  # looks in a row that a car must be hidden for; fewer are the shadow of a post or of passing traffic


class Known(NamedTuple):
    """Whether each of the [scenes, trajectories] scores of the same name is known."""

    nc: Tensor
    dac: Tensor
    ep: Tensor
    ttc: Tensor
    comfort: Tensor
    pdms: Tensor
    ddc: Tensor
    red_light: Tensor


def known_scores(scenes: Sequence[Scene], scores: Scores, vehicle: Vehicle = Vehicle()) -> Known:
    """All scores are known in a scene without a `sight`."""
    always = torch.ones_like(scores.nc, dtype=torch.bool)
    sights = {row: scene.sight for row, scene in enumerate(scenes) if scene.sight is not None}
    if not sights:
        return Known(*[always] * len(Known._fields))
    rows = upload(np.array(list(sights)), always.device)
    x, y, heading, speed = scores.states[rows, :, ::SIGHT_STRIDE].permute(3, 2, 0, 1).contiguous()
    motion = Motion(x, y, heading.cos(), heading.sin(), speed.abs())
    x, y = motion.corners_and(vehicle, motion.ahead(vehicle.front))

    road = Outlines([(scenes[row].polygons, Area.SEEN) for row in sights], always.device)
    on_seen_road = road.cover(torch.arange(len(rows), device=rows.device)[:, None], x[:4], y[:4]).flatten(0, 1).all(0)
    bumper = upload(np.array([0, 1, 4]), always.device)
    hidden = _hidden(list(sights.values()), x[bumper], y[bumper]).any(0) & (motion.speed > STANDING_SPEED)
    in_sight = always.index_put((rows,), ~hidden.unfold(0, BLINK, 1).all(-1).any(0))

    nc, ttc = in_sight | (scores.nc < 1), in_sight | (scores.ttc < 1)
    dac = always.index_put((rows,), on_seen_road) | (scores.dac < 1)
    product = (nc & dac) | (scores.nc * scores.dac == 0)
    mapped = always.index_fill(0, rows, False)  # a LiDAR sees neither lanes nor lights
    return Known(nc, dac, product, ttc, always, product, mapped, mapped)


def _hidden(sights: list[Sight], x: Tensor, y: Tensor) -> Tensor:
    """For [points, looks, scenes, cars] places."""
    poses = upload(np.stack([sight.poses for sight in sights], 1), x.device)
    ranges = upload(np.stack([sight.ranges for sight in sights], 1), x.device)
    dx, dy = x - poses[..., :1], y - poses[..., 1:2]
    sector = ((torch.atan2(dy, dx) - poses[..., 2:] + math.pi) * (SECTORS / math.tau)).floor().long() % SECTORS
    return torch.hypot(dx, dy) > ranges.expand(len(x), -1, -1, -1).gather(3, sector) * SIGHT_UNIT_M
