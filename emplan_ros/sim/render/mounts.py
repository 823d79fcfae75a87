"""What the cameras of some real vehicle would leave of the `road` view."""

from typing import NamedTuple

import numpy as np

from emplan_ros.core.geometry import Array
from emplan_ros.sim.render.faces import CORNERS
from emplan_ros.sim.rig import POSITION

HEIGHTS_M = 1.15, 2.6
_ONE_CAMERA, _BONNET = 0.45, 0.25


class Mount(NamedTuple):
    stretch: float  # of all heights, which is what matching a camera's height to the rig's does to the picture
    seen: Array  # bool [height, width]
    bonnet: Array  # bool [height, width]

    def stretched(self, faces: Array) -> Array:
        faces = faces.copy()
        faces[:, CORNERS.start + 2 : CORNERS.stop : 3] *= self.stretch
        return faces


def any_mount(rays: Array, random: np.random.Generator) -> Mount:
    """`rays` is the [height, width, 3] direction of each pixel."""
    stretch = POSITION[2] / float(np.clip(random.normal(1.6, 0.35), *HEIGHTS_M))
    x, y, z = np.moveaxis(rays, -1, 0)
    down = -z / stretch
    if random.random() < _ONE_CAMERA:
        half = np.tan(np.radians(random.uniform(25, 60)))
        seen = (np.abs(y) < half * x) & (down < x * min(half * random.uniform(0.28, 0.7), 0.5))
    else:
        seen = (down < np.hypot(x, y) * random.uniform(0.27, 0.6)) & (np.abs(np.arctan2(y, x)) < random.uniform(1.1, 2))
    edge = random.uniform(0.2, 0.36) + random.uniform(0, 0.25) * (y / np.maximum(x, 0.1)) ** 2
    return Mount(stretch, seen, seen & (-z > x * max(stretch, 1) * edge) & (x > 0.5) & (random.random() < _BONNET))
