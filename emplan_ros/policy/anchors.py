"""Anchors for a policy that has no data to cluster yet."""

import math

import torch
from torch import Tensor

from emplan_ros.core.plan import WAYPOINT_TIMES


def arcs(count: int) -> Tensor:
    """[count, 8, 3] arcs at steady speeds of 0 to 15 m/s, spread evenly over the turns that a car can make."""
    index = torch.arange(count)
    speed = 15 * index / max(count - 1, 1)
    turn = 2 * ((index * (math.sqrt(5) - 1) / 2 + 0.5) % 1) - 1
    # At most a 7 m radius and 2.5 m/s² sideways; the cube crowds them towards straight ahead.
    yaw_rate = turn**3 * torch.minimum(speed / 7, 2.5 / speed)
    times = torch.tensor(WAYPOINT_TIMES, dtype=torch.float32)
    heading = yaw_rate[:, None] * times
    chord = speed[:, None] * times * torch.sinc(heading / (2 * math.pi))
    return torch.stack([chord * torch.cos(heading / 2), chord * torch.sin(heading / 2), heading], -1)
