"""Pictures for where there is no camera."""

import cv2
import numpy as np

from emplan_ros.core.geometry import Array


def invent_picture(random: np.random.Generator, width: int, height: int) -> Array:
    """uint8 [height, width, 3] noise at every scale, which compresses about as a street does."""
    image = np.full((height, width, 3), 110, np.float32)
    for cell, channels in [(2, 1), (8, 1), (32, 3), (128, 3)]:
        noise = random.normal(size=(height // cell + 1, width // cell + 1, channels)).astype("f4")
        image += 3 * cell**0.5 * np.atleast_3d(cv2.resize(noise, (width, height)))
    return image.clip(0, 255).astype(np.uint8)
