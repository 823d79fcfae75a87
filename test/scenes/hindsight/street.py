"""A straight street with kerbs, scanned by stepping along each ray: slow, and unlike the simulator's LiDAR."""

import numpy as np

ORIGIN = np.array([1.0, 0, 1.9])
KERB_Y = 5.0
_ELEVATION, _AZIMUTH = np.meshgrid(np.radians(np.linspace(-24, 2, 32)), np.radians(np.arange(0.5, 360)))
_RAYS = np.stack([np.cos(_AZIMUTH), np.sin(_AZIMUTH), np.tan(_ELEVATION)], -1).reshape(-1, 3).astype(np.float32)


def scan(boxes=(), profile=lambda x, y: 0 * x):
    """[N, 3] returns in the ego frame. Boxes are (x from, x to, y from, y to, height)."""
    (dx, dy, dz), found = _RAYS.T, np.full(len(_RAYS), np.nan)
    active = np.arange(len(found))
    for distance in np.geomspace(2, 60, 500, dtype=np.float32):
        x, y = float(ORIGIN[0]) + distance * dx[active], distance * dy[active]
        top = np.float32(0.12) * (abs(y) > KERB_Y)
        for near, far, right, left, height in boxes:
            top[(near < x) & (x < far) & (right < y) & (y < left)] = height
        hit = ORIGIN[2] + distance * dz[active] < top + profile(x, y)
        found[active[hit]], active = distance, active[~hit]
    return (ORIGIN + found[:, None] * _RAYS)[np.isfinite(found)]
