"""A lesson with left and right swapped is as good as another: its traffic keeps to the other side."""

import re
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from emplan_ros.core.decision import PathState
from emplan_ros.core.geometry import Array
from emplan_ros.core.observation import Command
from emplan_ros.core.percept import Percept
from emplan_ros.core.rig import Rig

_OTHER = {"left": "right", "right": "left", "LEFT": "RIGHT", "RIGHT": "LEFT"}


def swapped_order(names: Sequence[str]) -> list[int]:
    """For each name, the index of that with left and right swapped; its own, if there is none."""
    others = [re.sub("|".join(_OTHER), lambda side: _OTHER[side[0]], name) for name in names]
    return [names.index(other) if other in names else at for at, other in enumerate(others)]


MIRRORED_PATHS = np.array(swapped_order([state.name for state in PathState]))
_COMMANDS = swapped_order([command.name for command in Command])


def is_symmetric(rig: Rig) -> bool:
    ends = [[[each.left, each.top], [each.left + each.width - 1, each.top]] for each in rig.panels]
    rays = np.array([camera.rays(np.array(pixels)) for camera, pixels in zip(rig.cameras, ends, strict=True)])
    others = rays[swapped_order([camera.name for camera in rig.cameras]), ::-1]
    return np.allclose(rays * [1, -1, 1], others, atol=0.01)


def mirror_views(views: Array, rig: Rig, out: Array) -> None:
    """Uint8 [frames, views, H, W, 3]."""
    order = swapped_order([camera.name for camera in rig.cameras])
    for frame, view in np.ndindex(views.shape[:2]):
        cv2.flip(views[frame, order[view]], 1, out[frame, view])


def mirrored_status(status: Array) -> Array:
    return np.array([*status[_COMMANDS], *status[len(Command) :] * [1, -1, 1]], np.float32)


def mirrored_points(points: Array | None) -> Array | None:
    return None if points is None else points * np.array([1, -1, 1], np.float32)[: points.shape[1]]


def mirrored_percept(percept: Percept) -> Percept:
    """But for its strips."""
    cloud, earlier, route = map(mirrored_points, (percept.cloud, percept.earlier_cloud, percept.route))
    return replace(percept, status=mirrored_status(percept.status), cloud=cloud, earlier_cloud=earlier, route=route)
