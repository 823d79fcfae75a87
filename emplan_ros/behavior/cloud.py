"""A point cloud, as the behaviour model reads and its datasets store it."""

import numpy as np

from emplan_ros.core.geometry import Array

REACH_M, CELL_M = 48.0, 1.0  # so a thinned cloud has at most 96 x 96 = 9,216 points
HEIGHTS_M = (-2.0, 3.0)  # branches and bridges would hide what stands under them


def thin(cloud: Array) -> Array:
    """Float16 [M, 3]: the highest point in each square metre around the car, of [N, 3] points in the ego frame.

    Thinning twice changes nothing, so the encoder, which thins all that it reads, sees stored and live clouds alike.
    """
    with np.errstate(over="ignore"):
        points = cloud.astype(np.float16).astype(np.float32)
    x, y, z = points.T
    points = points[(abs(x) < REACH_M) & (abs(y) < REACH_M) & (z > HEIGHTS_M[0]) & (z < HEIGHTS_M[1])]
    side = round(2 * REACH_M / CELL_M)
    cells = (np.floor(points[:, :2] / CELL_M).astype(int) + side // 2) @ [side, 1]
    tops = np.full(side**2, -np.inf, np.float32)
    np.maximum.at(tops, cells, points[:, 2])
    highest = np.flatnonzero(points[:, 2] == tops[cells])
    return np.asarray(points[highest[np.unique(cells[highest], return_index=True)[1]]], np.float16)
