"""A scene from above, with the car facing up the page."""

from collections.abc import Sequence

import cv2
import numpy as np

from emplan_ros.core.geometry import Array, box_corners, to_world
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.reports.overlay import PLANNED, Colour
from emplan_ros.scoring.scene import DT, Area, Scene

GROUND: Colour = (24, 27, 32)
ROAD: Colour = (66, 71, 79)
ROUTE: Colour = (70, 96, 88)
LANE_BORDER: Colour = (104, 110, 120)
DYNAMIC: Colour = (190, 180, 235)
STATIC: Colour = (235, 210, 90)
AT_FAULT: Colour = (255, 70, 70)

_FILLED = (Area.DRIVABLE, Area.ON_ROUTE)
_SIZE = 420  # pixels
_MIN_SPAN_M, _MAX_SPAN_M, _MARGIN_M = 36.0, 160.0, 8.0
_SHIFT = 4  # OpenCV's fractional bits of a pixel


def draw_top_view(
    scene: Scene | None,
    paths: Sequence[tuple[Array, Colour]],
    vehicle: Vehicle = Vehicle(),
    step: int = 0,
    car: Array | None = None,
    marked: int = -1,
) -> Array:
    """A uint8 RGB square that takes in the [N, 2 or 3] ego-frame paths, of which the last is drawn on top.

    Objects and lights are shown at `step`, and object number `marked` stands out. The car is outlined where it
    starts, and filled at the pose `car`.
    """
    paths = [(path[np.isfinite(path).all(1), :2], colour) for path, colour in paths]
    car = np.zeros(3) if car is None else car
    canvas = _Canvas(np.vstack([np.zeros(2), car[:2], *(path for path, _ in paths)]))
    if scene is not None:
        _draw_scene(canvas, scene, step, marked)
    size, centre = np.array([vehicle.length, vehicle.width]), np.array([vehicle.axle_to_centre, 0, 0])
    canvas.line(box_corners(centre, size), PLANNED, closed=True)
    canvas.box(to_world(car, centre), size, PLANNED)
    for path, colour in paths:
        canvas.line(path, colour, thickness=2)
    canvas.caption(f"{step * DT:.1f} s" if scene else "")
    return canvas.picture


def draw_moment_from_above(
    paths: Sequence[tuple[Array, Colour]], candidates: Array, obstacles: Array, vehicle: Vehicle, size: int
) -> Array:
    """[N, 8, 2] candidates and [N, 6] obstacles, as in a ShownMoment. Its scale changes seldom, for a calm video."""
    reach = max(float(np.abs(path[:, :2] * [1, 1.6]).max()) for path, _ in paths)
    span = next((span for span in (24.0, 48.0, 96.0) if reach + vehicle.front < 0.83 * span), _MAX_SPAN_M)
    canvas = _Canvas(np.array([[0.33 * span, 0.0]]), size, span)
    for *pose, length, width, moves in obstacles:
        canvas.box(np.array(pose), np.maximum([length, width], 3 / canvas.scale), DYNAMIC if moves else STATIC)
    for points in candidates:
        canvas.line(np.vstack([np.zeros(2), points]), LANE_BORDER)
    sides, centre = np.array([vehicle.length, vehicle.width]), np.array([vehicle.axle_to_centre, 0, 0])
    canvas.box(centre, sides, ROAD)
    for path, colour in paths:  # with the car where each ends, so that even a plan to stand still shows
        canvas.line(path, colour, thickness=2)
        canvas.line(box_corners(to_world(path[-1], centre), sides), colour, closed=True)
    canvas.caption("")
    return canvas.picture


def _draw_scene(canvas: "_Canvas", scene: Scene, step: int, marked: int) -> None:
    polygons = scene.polygons.rings()
    # A route lane is tinted only where it is drivable, so that the picture shows the border that the rules use.
    road, route = (canvas.mask([rings for areas, rings in polygons if areas & area]) for area in _FILLED)
    canvas.picture[road], canvas.picture[road & route] = ROAD, ROUTE
    for areas, rings in polygons:
        if areas & Area.LANE:
            canvas.line(rings[0], LANE_BORDER, closed=True)
    for ends in scene.stop_lines.ends[scene.stop_lines.red[step]]:
        canvas.line(ends, AT_FAULT, thickness=3)
    objects = scene.objects
    for index in np.flatnonzero(np.isfinite(objects.poses[step]).all(1)):
        colour = AT_FAULT if index == marked else DYNAMIC if objects.dynamic[index] else STATIC
        trail = objects.poses[: step + 1, index, :2]
        canvas.line(trail[np.isfinite(trail).all(1)], colour)
        canvas.box(objects.poses[step, index], np.maximum(objects.sizes[index], 3 / canvas.scale), colour)


class _Canvas:
    def __init__(self, in_view: Array, size: int = _SIZE, least_m: float = _MIN_SPAN_M) -> None:
        self._size = size
        low, high = in_view.min(0), in_view.max(0)
        self.scale = self._size / np.clip((high - low).max() + 2 * _MARGIN_M, least_m, _MAX_SPAN_M)  # pixels a metre
        self._centre = np.clip((low + high) / 2, _MARGIN_M - _MAX_SPAN_M / 2, _MAX_SPAN_M / 2 - _MARGIN_M)
        self.picture = np.full((self._size, self._size, 3), GROUND, np.uint8)

    def mask(self, polygons: Sequence[Sequence[Array]]) -> Array:
        mask = np.zeros((self._size, self._size), np.uint8)
        for rings in polygons:
            cv2.fillPoly(mask, [self._pixels(ring) for ring in rings], (1,), cv2.LINE_8, _SHIFT)
        return mask.astype(bool)

    def line(self, points: Array, colour: Colour, thickness: int = 1, closed: bool = False) -> None:
        if len(points):
            cv2.polylines(self.picture, [self._pixels(points)], closed, colour, thickness, cv2.LINE_AA, _SHIFT)

    def box(self, pose: Array, size: Array, colour: Colour) -> None:
        corners = box_corners(pose, size)
        cv2.fillConvexPoly(self.picture, self._pixels(corners), colour, cv2.LINE_AA, _SHIFT)
        self.line(corners, GROUND, closed=True)

    def caption(self, text: str) -> None:
        """The text in the top corner, and a scale bar in the bottom one."""
        white, y = (255, 255, 255), self._size - 12
        cv2.line(self.picture, (12, y), (12 + round(10 * self.scale), y), white, 2)
        for words, at in ((text, (12, 24)), ("10 m", (12, y - 8))):
            cv2.putText(self.picture, words, at, cv2.FONT_HERSHEY_SIMPLEX, 0.5, white, 1, cv2.LINE_AA)

    def _pixels(self, points: Array) -> Array:
        pixels = self._size / 2 - (points[:, :2] - self._centre)[:, ::-1] * self.scale
        fixed_point: Array = np.round(pixels.clip(-1e6, 1e6) * 2**_SHIFT).astype(np.int32, order="C")
        return fixed_point
