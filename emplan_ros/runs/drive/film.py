"""One picture of a drive: the chase view with a few figures, above what the cameras see."""

from collections.abc import Sequence

import cv2
import numpy as np

from emplan_ros.core.geometry import Array
from emplan_ros.sim.render.chase import CAMERA

_WHITE, _AMBER = (255, 255, 255), (255, 190, 60)
_LINE = 26  # pixels


def compose(chase: Array, images: Sequence[Array], figures: str, alert: str, caption: Sequence[str] = ()) -> Array:
    tallest = max(len(image) for image in images)
    strip = np.hstack([np.pad(image, ((0, tallest - len(image)), (0, 0), (0, 0))) for image in images])
    scale = CAMERA.width / strip.shape[1]
    method = cv2.INTER_NEAREST if scale > 1 else cv2.INTER_AREA
    picture = np.vstack([chase, cv2.resize(strip, (CAMERA.width, round(tallest * scale)), interpolation=method)])
    picture[len(chase) - 1 : len(chase) + 1] = 0
    _label(picture, figures, len(chase) - 34, _WHITE)
    _label(picture, "the car's cameras", len(picture) - 34, _WHITE)
    for row, line in enumerate(caption):
        _label(picture, line, 8 + _LINE * row, _WHITE)
    if alert:
        _label(picture, alert[:80], 8 + _LINE * len(caption), _AMBER)
    return picture


def _label(picture: Array, text: str, top: int, colour: tuple[int, int, int]) -> None:
    font, size = cv2.FONT_HERSHEY_SIMPLEX, 0.5
    width = cv2.getTextSize(text, font, size, 1)[0][0]
    picture[top : top + _LINE, 8 : width + 24] //= 3
    cv2.putText(picture, text, (16, top + 18), font, size, colour, 1, cv2.LINE_AA)
