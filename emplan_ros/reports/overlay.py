"""Paths drawn on the road in the strip."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

import cv2
import numpy as np

from emplan_ros.core.geometry import Array, arc_lengths, interpolate, rotate, to_local
from emplan_ros.core.plan import Plan
from emplan_ros.core.rig import Rig

Colour: TypeAlias = tuple[int, int, int]  # RGB

PLANNED: Colour = (0, 170, 255)
COMPARED: Colour = (255, 140, 0)
DRIVEN: Colour = (255, 255, 255)

_HALF_WIDTH = 0.9  # metres: a car's track
_STEP = 0.4  # metres between the points of a drawn path, so that it bends with the lens
_SHIFT = 4  # OpenCV's fractional bits of a pixel


def draw_plan(strip: Array, rig: Rig, plan: Plan) -> Array:
    """A copy of the uint8 [H, W, 3] RGB strip, with the plan on the road."""
    return draw_paths(strip, rig, [(to_local(plan.ego.pose, plan.poses), PLANNED)])


def draw_paths(
    strip: Array, rig: Rig, ribbons: Sequence[tuple[Array, Colour]], lines: Sequence[tuple[Array, Colour]] = ()
) -> Array:
    """A copy of the strip, with [N, 3] ego-frame paths on a flat road: ribbons as wide as a car, then thin lines."""
    picture = np.array(strip, order="C")
    for poses, colour in ribbons:
        poses = _densify(poses)
        across = rotate(np.array([0, _HALF_WIDTH]), poses[:, 2])
        for panel, (left, right) in _runs(picture, rig, np.stack([poses[:, :2] + across, poses[:, :2] - across])):
            filled = panel.copy()
            cv2.fillPoly(filled, [np.concatenate([left, right[::-1]])], colour, cv2.LINE_8, _SHIFT)
            panel[:] = cv2.addWeighted(filled, 0.35, panel, 0.65, 0)
            cv2.polylines(panel, [left, right], False, colour, 1, cv2.LINE_AA, _SHIFT)
    for poses, colour in lines:
        for panel, (line,) in _runs(picture, rig, _densify(poses)[None, :, :2]):
            cv2.polylines(panel, [line], False, colour, max(1, len(picture) // 128), cv2.LINE_AA, _SHIFT)
    return picture


def _densify(poses: Array) -> Array:
    along = arc_lengths(poses)
    if not np.isfinite(along[-1]):
        return poses[:0]
    return interpolate(np.linspace(0, along[-1], min(int(along[-1] / _STEP), 400) + 2), along, poses)


def _runs(picture: Array, rig: Rig, curves: Array) -> Iterator[tuple[Array, Array]]:
    """For [C, N, 2] road points: a panel's part of the picture, and the [C, n, 2] pixels of each stretch it sees."""
    points = np.concatenate([curves, np.full_like(curves[..., :1], rig.road_z)], axis=-1)
    edges = np.cumsum([0, *(panel.width for panel in rig.panels)])
    scale = np.array([picture.shape[1] / edges[-1], picture.shape[0] / rig.panels[0].height])
    columns = np.round(edges * scale[0]).astype(int)
    for index, panel in enumerate(rig.panels):
        # A margin around the image lets a path leave through the border, rather than stop short of it.
        camera, margin = panel.camera, panel.camera.width
        height = camera.height + 2 * margin
        wider = replace(camera, width=3 * margin, height=height, cx=camera.cx + margin, cy=camera.cy + margin)
        pixels, seen = wider.pixels(points - camera.position)
        pixels = (pixels - margin + [edges[index] - panel.left, -panel.top] + 0.5) * scale - 0.5 - [columns[index], 0]
        bounds = np.flatnonzero(np.diff(seen.all(0), prepend=False, append=False))
        for start, stop in bounds.reshape(-1, 2):
            fixed_point = np.round(pixels[:, start:stop] * 2**_SHIFT).astype(np.int32)
            yield picture[:, columns[index] : columns[index + 1]], fixed_point
