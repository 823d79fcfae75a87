"""A replayed moment as a frame of a video: in the camera, and from above."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import simplejpeg

from emplan_ros.core.geometry import Array
from emplan_ros.core.rig import Rig
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.reports.moment import PATH_COLOURS, ShownMoment
from emplan_ros.reports.overlay import DRIVEN, TINTS, Colour, draw_paths
from emplan_ros.reports.top_view import draw_moment_from_above
from emplan_ros.reports.video import video_writer

_WIDTH, _BAR = 1024, 28  # pixels
_ALARM: Colour = (170, 30, 30)


@contextmanager
def film_writer(path: Path, vehicle: Vehicle) -> Iterator[Callable[[ShownMoment, Rig], None]]:
    """Yield `write(moment, the rig as it is mounted)`."""
    start = None

    def write(moment: ShownMoment, rig: Rig) -> None:
        nonlocal start
        start = moment.second if start is None else start
        encode(video_frame(moment, rig, vehicle), moment.second - start)

    with video_writer(path) as encode:
        yield write


def video_frame(moment: ShownMoment, rig: Rig, vehicle: Vehicle) -> Array:
    paths = {name: np.array(moment.paths[name]) for name in PATH_COLOURS if moment.paths.get(name)}
    alarm = "the plan hits what the LiDAR saw" if moment.collision else ""
    if moment.stop:
        alarm = f"STOP: {moment.stop}"
    view = _camera_view(moment, paths, rig)
    frame = cv2.copyMakeBorder(view, 0, _BAR, 0, 0, cv2.BORDER_CONSTANT, value=_ALARM if alarm else (0, 0, 0))
    texts = [(f"{moment.second:.1f} s   {moment.speed:.1f} m/s   command: {moment.command}", DRIVEN)]
    texts += [(alarm, DRIVEN)] if alarm else [(name, PATH_COLOURS[name]) for name in paths]
    left = 8
    for text, colour in texts:
        cv2.putText(frame, text, (left, len(frame) - 9), cv2.FONT_HERSHEY_SIMPLEX, 0.5, colour, 1, cv2.LINE_AA)
        left = max(left + cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.5, 1)[0][0] + 24, 420)
    for row, (name, colour) in enumerate(TINTS.items() if moment.classes else ()):
        frame[18 * row + 4 : 18 * row + 22, 4:80] = 0
        cv2.putText(frame, name, (8, 18 + 18 * row), cv2.FONT_HERSHEY_SIMPLEX, 0.5, colour, 1, cv2.LINE_AA)
    coloured = [(poses, PATH_COLOURS[name]) for name, poses in paths.items()]
    candidates, obstacles = np.array(moment.candidates), np.array(moment.obstacles)
    return np.hstack([frame, draw_moment_from_above(coloured, candidates, obstacles, vehicle, len(frame))])


def _camera_view(moment: ShownMoment, paths: dict[str, Array], rig: Rig) -> Array:
    strip = simplejpeg.decode_jpeg(moment.classes or moment.jpeg)
    height, width = strip.shape[:2]
    if width != _WIDTH:
        strip = cv2.resize(strip, (_WIDTH, round(height * _WIDTH / width)))
    ribbons = [(poses, PATH_COLOURS[name]) for name, poses in paths.items() if name != "driven"]
    return draw_paths(strip, rig, ribbons, [(paths["driven"], DRIVEN)] if "driven" in paths else [])
