"""Which scores can be trusted in a scene that was only partly observed.

Such a scene is free wherever nothing was seen. So a fault that the scorer finds is real, and the lack of one counts
only if the trajectory stays within what was seen.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from emplan_ros.core.geometry import Array
from emplan_ros.scoring.arrays import beside, library
from emplan_ros.scoring.bicycle import Body
from emplan_ros.scoring.boxes import corner
from emplan_ros.scoring.compiled import compiled
from emplan_ros.scoring.contacts import STANDING_SPEED, car_box
from emplan_ros.scoring.scene import SECTORS, SIGHT_STRIDE, SIGHT_UNIT_M, Scene, disputed
from emplan_ros.scoring.scores import Scores
from emplan_ros.scoring.tracker import SPEED

if TYPE_CHECKING:
    from torch import Tensor

BLINK = 3  # looks in a row that a car must be hidden for; fewer are the shadow of a post or of passing traffic
_TURN = math.tau


class Known(NamedTuple):
    """Whether each of the [scenes, trajectories] scores of the same name is known."""

    nc: "Tensor"
    dac: "Tensor"
    ep: "Tensor"
    ttc: "Tensor"
    comfort: "Tensor"
    pdms: "Tensor"
    ddc: "Tensor"
    red_light: "Tensor"


def known_scores(scenes: Sequence[Scene], scores: Scores) -> Known:
    """All scores are known in a scene without a `sight`."""
    always = library(scores.nc).ones_like(scores.nc, dtype=bool)
    if all(scene.sight is None for scene in scenes):
        return Known(*[always] * len(Known._fields))
    in_sight, left_road = scores.hidden_step < 0, scores.off_road_step >= 0
    nc, ttc = in_sight | (scores.nc < 1), in_sight | (scores.ttc_step >= 0)
    dac = (scores.unseen_road_step < 0) | left_road
    product = (nc & dac) | (scores.nc == 0) | left_road
    # A LiDAR sees neither lanes nor lights.
    mapped = always & beside(np.array([[scene.sight is None] for scene in scenes]), always)
    return Known(nc, dac, product, ttc & ~beside(disputed(scenes), always), always, product, mapped, mapped)


@compiled
def hidden_step(poses: Array, ranges: Array, motion: Array, body: Body) -> int:
    """The step at which the moving car's bumper has been out of a `Sight` for BLINK looks, or -1."""
    looks = 0
    for look in range(len(poses)):
        step, hidden = look * SIGHT_STRIDE, False
        box = car_box(motion, step, body, 0.0)
        left, right = corner(box, 0), corner(box, 1)
        for x, y in (left, right, ((left[0] + right[0]) / 2, (left[1] + right[1]) / 2)):
            dx, dy = x - poses[look, 0], y - poses[look, 1]
            sector = int((math.atan2(dy, dx) - poses[look, 2] + math.pi) % _TURN * (SECTORS / _TURN)) % SECTORS
            hidden |= math.sqrt(dx * dx + dy * dy) > ranges[look, sector] * SIGHT_UNIT_M
        looks = looks + 1 if hidden and motion[SPEED, step] > STANDING_SPEED else 0
        if looks == BLINK:
            return step
    return -1
