"""A replayed moment in the camera: as a picture, and as a frame of the video."""

from typing import NamedTuple

import cv2
import numpy as np

from emplan_ros.core.geometry import Array
from emplan_ros.core.rig import Rig
from emplan_ros.reports.overlay import COMPARED, DRIVEN, PLANNED, Colour, draw_paths

_WIDTH, _BAR = 1024, 28  # pixels
_STOPPED: Colour = (170, 30, 30)


class Shown(NamedTuple):
    """All that a picture of a moment needs. Paths are [9, 3] poses in the ego frame."""

    second: float
    stamp_ns: int
    caption: str
    stop: str
    strip: Array
    rig: Rig
    planned: Array
    driven: Array  # NaN from where it is not known
    compared: Array | None  # a second checkpoint's plan
    displacement: float
    compared_displacement: float

    @property
    def plans(self) -> list[tuple[Array, Colour]]:
        return [*([] if self.compared is None else [(self.compared, COMPARED)]), (self.planned, PLANNED)]

    @property
    def truth(self) -> list[tuple[Array, Colour]]:
        known = self.driven[np.isfinite(self.driven).all(1)]
        return [(known, DRIVEN)] if len(known) else []


def camera_view(moment: Shown) -> Array:
    strip = moment.strip
    height, width = strip.shape[:2]
    if width < _WIDTH:
        strip = cv2.resize(strip, (_WIDTH, round(height * _WIDTH / width)))
    return draw_paths(strip, moment.rig, moment.plans, moment.truth)


def video_frame(moment: Shown) -> Array:
    bar = _STOPPED if moment.stop else (0, 0, 0)
    frame = cv2.copyMakeBorder(camera_view(moment), 0, _BAR, 0, 0, cv2.BORDER_CONSTANT, value=bar)
    texts = [(moment.caption, DRIVEN), *([(f"STOP: {moment.stop}", DRIVEN)] if moment.stop else _legend(moment))]
    left = 8
    for text, colour in texts:
        cv2.putText(frame, text, (left, len(frame) - 9), cv2.FONT_HERSHEY_SIMPLEX, 0.5, colour, 1, cv2.LINE_AA)
        left = max(left + cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.5, 1)[0][0] + 24, 420)
    return frame


def _legend(moment: Shown) -> list[tuple[str, Colour]]:
    plans = [("plan", PLANNED)] if moment.compared is None else [("first", PLANNED), ("second", COMPARED)]
    return [*plans, ("driven", DRIVEN)]
