"""Looks that `emplan prepare sim` never shows, for trying how weights adapt. Each recolours the finished image."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from emplan_ros.core.geometry import Array

_LAMP_CHROMA = 190  # only what gives its own light is more colourful


@dataclass(frozen=True)
class Grade:
    """Lamps keep their colours."""

    gamma: float
    black: tuple[int, int, int]
    white: tuple[int, int, int]
    vignette: float  # the light that is lost in the corners

    def __call__(self, image: Array) -> Array:
        table, falloff = _tables(self, *image.shape[:2])
        red, green, blue = cv2.split(image)
        lamps = cv2.max(cv2.max(red, green), blue) - cv2.min(cv2.min(red, green), blue) > _LAMP_CHROMA
        graded = cv2.multiply(cv2.LUT(image, table), falloff, scale=1 / 255)
        return cv2.copyTo(image, lamps.view(np.uint8), graded)


LOOKS = {
    "day": None,
    "dusk": Grade(1.2, (12, 4, 22), (235, 170, 160), 0.15),
    "haze": Grade(0.8, (120, 112, 90), (235, 225, 190), 0.1),
    "night": Grade(1.3, (0, 2, 10), (85, 105, 150), 0.2),
}


@lru_cache(maxsize=8)
def _tables(grade: Grade, height: int, width: int) -> tuple[Array, Array]:
    levels = np.linspace(0, 1, 256)[:, None, None] ** grade.gamma
    table = grade.black + levels * np.subtract(grade.white, grade.black)
    off_centre = (np.linspace(-1, 1, height)[:, None] ** 2 + np.linspace(-1, 1, width) ** 2) / 2
    falloff = np.dstack([255 * (1 - grade.vignette * off_centre)] * 3)
    return table.round().astype(np.uint8), falloff.round().astype(np.uint8)
