"""Random textures."""

import cv2
import numpy as np

from emplan_ros.core.geometry import Array


def smooth_noise(
    random: np.random.Generator, shape: tuple[int, ...], across: float, down: float | None = None
) -> Array:
    """float32 [height, width] of about unit spread, with blobs of so many pixels."""
    coarse = random.standard_normal((int(shape[0] / (down or across)) + 2, int(shape[1] / across) + 2), np.float32)
    return cv2.resize(coarse, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC)


def fractal_noise(random: np.random.Generator, shape: tuple[int, ...], largest: float, roughness: float) -> Array:
    """Blobs of every size from a pixel up. At a `roughness` of 1 all are as strong; below it the large lead."""
    sizes = 2.0 ** np.arange(int(np.log2(largest)) + 1)
    weights = roughness ** np.arange(len(sizes))[::-1]
    weights /= np.linalg.norm(weights)
    return np.asarray(sum(float(w) * smooth_noise(random, shape, size) for w, size in zip(weights, sizes, strict=True)))
