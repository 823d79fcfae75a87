"""Transforms between frames, as 4x4 matrices."""

import math
from typing import Any

import numpy as np
from transforms3d.quaternions import quat2mat

from emplan_ros.core.geometry import Array


def to_matrix(position: Any, quaternion: Any) -> Array | None:
    """None unless the position is finite and the quaternion is of about unit length."""
    xyz, wxyz = (position.x, position.y, position.z), (quaternion.w, quaternion.x, quaternion.y, quaternion.z)
    if not (math.isfinite(sum(xyz)) and 0.9 < math.hypot(*wxyz) < 1.1):
        return None
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = quat2mat(wxyz), xyz
    return matrix


class Transforms:
    """The tree that TF messages build up. The last word on a frame counts, and as in tf2 an invalid one does not."""

    def __init__(self) -> None:
        self._parents: dict[str, tuple[str, Array]] = {}

    def add(self, message: Any) -> None:
        for each in message.transforms:
            matrix = to_matrix(each.transform.translation, each.transform.rotation)
            if matrix is not None:
                self._parents[each.child_frame_id.lstrip("/")] = (each.header.frame_id.lstrip("/"), matrix)

    def lookup(self, target: str, source: str) -> Array | None:
        """`target` from `source`, or None where no chain joins them."""
        above_target, above_source = self._ancestors(target), self._ancestors(source)
        common = next((frame for frame in above_source if frame in above_target), None)
        return None if common is None else np.linalg.inv(above_target[common]) @ above_source[common]

    def root(self, frame: str) -> str:
        """The top of the frame's tree."""
        return [*self._ancestors(frame)][-1]

    def _ancestors(self, frame: str) -> dict[str, Array]:
        frame, matrix, found = frame.lstrip("/"), np.eye(4), {}
        while frame not in found:
            found[frame] = matrix
            if frame in self._parents:
                frame, parent_from_child = self._parents[frame]
                matrix = parent_from_child @ matrix
        return found
