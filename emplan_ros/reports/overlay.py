"""Paths drawn on the road in the strip."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import cv2
import numpy as np

from emplan_ros.core.classes import COLOURS, Class
from emplan_ros.core.geometry import Array, arc_lengths, interpolate, rotate, to_local
from emplan_ros.core.plan import Plan
from emplan_ros.core.rig import Rig

Colour: TypeAlias = tuple[int, int, int]  # RGB

PLANNED: Colour = (0, 170, 255)
COMPARED: Colour = (255, 140, 0)
LIVE: Colour = (230, 90, 220)
DRIVEN: Colour = (255, 255, 255)

TINTS: dict[str, Colour] = {"road": (0, 230, 60), "vehicles": (255, 40, 0), "people": (220, 0, 255)}

_TINTS, _TINT_SHARE = np.array(list(TINTS.values()), np.float32), 0.55
_HALF_WIDTH = 0.9  # metres: a car's track
_STEP = 0.8  # metres between the points of a drawn path, so that it bends with the lens
_SHIFT = 4  # OpenCV's fractional bits of a pixel


def draw_plan(strip: Array, rig: Rig, plan: Plan) -> Array:
    """A copy of the uint8 [H, W, 3] RGB strip, with the plan on the road, and the classes that it was made from."""
    return draw_paths(tint(strip, plan.candidates.classes), rig, [(to_local(plan.ego.pose, plan.poses), PLANNED)])


def tint(strip: Array, classes: Array | None) -> Array:
    """The strip with its class picture laid over it: road green, vehicles red and people violet."""
    if classes is None:
        return strip
    red, green, blue = cv2.split(classes.astype(np.float32))
    other, road = COLOURS[[Class.OTHER, Class.ROAD], 1].tolist()
    shares = _TINT_SHARE * cv2.merge([np.clip((green - other) / (road - other), 0, 1) / 2, red / 255, blue / 255])
    layer = cv2.resize(np.dstack([shares @ _TINTS, 1 - shares.sum(-1)]), strip.shape[1::-1])
    return np.asarray(cv2.convertScaleAbs(strip * layer[..., 3:] + layer[..., :3]))


def draw_paths(
    strip: Array, rig: Rig, ribbons: Sequence[tuple[Array, Colour]], lines: Sequence[tuple[Array, Colour]] = ()
) -> Array:
    """A copy of the strip, with [N, 3] ego-frame paths on a flat road: ribbons as wide as a car, then thin lines."""
    picture = np.array(strip, order="C")
    shapes = [(_edges(poses, _HALF_WIDTH), colour, _ribbon) for poses, colour in ribbons]
    shapes += [(_edges(poses, 0), colour, _line) for poses, colour in lines]
    if not shapes:
        return picture
    ends = np.cumsum([edges.shape[1] for edges, _, _ in shapes])
    for panel, pixels, seen in _panels(picture, rig, np.concatenate([edges for edges, _, _ in shapes], axis=1)):
        for (edges, colour, draw), end in zip(shapes, ends, strict=True):
            first = end - edges.shape[1]
            bounds = first + np.flatnonzero(np.diff(seen[first:end], prepend=False, append=False))
            for start, stop in bounds.reshape(-1, 2):
                draw(panel, np.round(pixels[:, start:stop] * 2**_SHIFT).astype(np.int32, order="C"), colour)
    return picture


def ground_grids(rig: Rig, size: tuple[int, int]) -> list[dict[str, Any]]:
    """For each panel of a strip, the pixels of a polar grid on the road, with which a page draws through any lens.

    Rows go by bearing from the camera, over half a turn. Columns go by the inverse of the distance, up to 1 / 2 m.
    """
    bearings, inverses = np.linspace(-np.pi / 2, np.pi / 2, 61), np.linspace(1e-4, 0.5, 26)
    grids, left = [], 0
    for index, panel in enumerate(rig.panels):
        x, y = panel.camera.position[:2]
        facing = float(np.arctan2(*panel.camera.ego_from_optical[1::-1, 2]))
        points = rotate(np.outer(1 / inverses, [1, 0])[None], facing + bearings[:, None]) + np.array([x, y])
        part, pixels, seen = list(_panels(np.empty((*size[::-1], 0)), rig, np.stack([points.reshape(-1, 2)] * 2)))[
            index
        ]
        known = np.where(seen[:, None], pixels[0] + [left + 0.5, 0.5], np.nan).reshape(*points.shape).round(1)
        grids.append({"x": x, "y": y, "facing": facing, "left": left, "width": part.shape[1], "pixels": known.tolist()})
        left += part.shape[1]
    return grids


def _ribbon(panel: Array, edges: Array, colour: Colour) -> None:
    left, right = edges
    outline = np.concatenate([left, right[::-1]])
    (x0, y0), (x1, y1) = np.maximum(outline.min(0) >> _SHIFT, 0), np.maximum((outline.max(0) >> _SHIFT) + 2, 0)
    if (box := panel[y0:y1, x0:x1]).size:
        filled = box.copy()
        cv2.fillPoly(filled, [outline - (np.array([x0, y0], np.int32) << _SHIFT)], colour, cv2.LINE_8, _SHIFT)
        box[:] = cv2.addWeighted(filled, 0.35, box, 0.65, 0)
        cv2.polylines(panel, [left, right], False, colour, 1, cv2.LINE_AA, _SHIFT)


def _line(panel: Array, edges: Array, colour: Colour) -> None:
    """With a dark border, so that it is not taken for a road marking."""
    width = max(1, round(len(panel) / 128))
    cv2.polylines(panel, [edges[0]], False, (0, 0, 0), width + 2, cv2.LINE_8, _SHIFT)
    cv2.polylines(panel, [edges[0]], False, colour, width, cv2.LINE_AA, _SHIFT)


def _edges(poses: Array, half_width: float) -> Array:
    """The [2, n, 2] left and right edges of a path."""
    along = arc_lengths(poses)
    if not np.isfinite(poses).all():
        return np.empty((2, 0, 2))
    poses = interpolate(np.linspace(0, along[-1], min(int(along[-1] / _STEP), 400) + 2), along, poses)
    across = rotate(np.array([0, half_width]), poses[:, 2])
    return np.stack([poses[:, :2] + across, poses[:, :2] - across])


def _panels(picture: Array, rig: Rig, edges: Array) -> Iterator[tuple[Array, Array, Array]]:
    """For [2, n, 2] road points: each panel's part of the picture, their pixels in it, and which [n] pairs it sees."""
    points = np.concatenate([edges, np.full_like(edges[..., :1], rig.road_z)], axis=-1)
    lefts = np.cumsum([0, *(panel.width for panel in rig.panels)])
    scale = np.array([picture.shape[1] / lefts[-1], picture.shape[0] / rig.panels[0].height])
    columns = np.round(lefts * scale[0]).astype(int)
    for index, panel in enumerate(rig.panels):
        # A margin around the image lets a path leave through the border, rather than stop short of it.
        camera, margin = panel.camera, panel.camera.width
        height = camera.height + 2 * margin
        wider = replace(camera, width=3 * margin, height=height, cx=camera.cx + margin, cy=camera.cy + margin)
        pixels, seen = wider.pixels(points - camera.position)
        pixels = (pixels - margin + [lefts[index] - panel.left, -panel.top] + 0.5) * scale - 0.5 - [columns[index], 0]
        yield picture[:, columns[index] : columns[index + 1]], pixels, seen[0] & seen[1]
