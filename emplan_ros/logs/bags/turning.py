"""Moments as they would have been with the car pointing a little off its path.

A careful driver's bags never show how to get back. Turning the car about its front camera changes the picture by a
rotation alone, which needs no depth.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np
from transforms3d.euler import euler2mat

from emplan_ros.core.camera import Camera
from emplan_ros.core.geometry import Array, arc_lengths, rejoin, rotate, to_local, to_world, wrap
from emplan_ros.core.observation import Observation
from emplan_ros.core.rig import Rig
from emplan_ros.sensors.observer import FrameSet
from emplan_ros.sensors.strip import StripBuilder

_RETURN_M, _RETURN_S = 8.0, 1.3  # the way back takes this distance, and this time's worth more


def turned(seen: Observation, frames: FrameSet, rig: Rig, angle: float) -> Observation:
    """With the car turned left by `angle`. The velocity turns with it."""
    parts = list(frames.parts.values())
    builder, shown = _view(rig, frames.builder.size, tuple(part.camera for part in parts), angle)
    strip = builder.join([builder.part(index, parts[index].picture) for index in builder.warps])
    pivot = np.array(frames.front.camera.position[:2])
    pose = to_world(seen.ego.pose, np.append(pivot - rotate(pivot, angle), angle))
    return replace(seen, strip=np.where(shown, strip, seen.strip), ego=replace(seen.ego, pose=pose))


def way_back(driven: Array, pose: Array, speed: float) -> Array:
    """[8, 3] poses in the frame of `pose`, which leave it straight ahead and join the [9, 3] driven ones smoothly."""
    _, left, angle = to_local(driven[0], pose)
    offsets, slopes = rejoin(left, np.tan(angle), _RETURN_M + _RETURN_S * abs(speed), arc_lengths(driven))
    places = driven[:, :2] + rotate(np.outer(offsets, [0, 1]), driven[:, 2])
    return to_local(pose, np.column_stack([places, wrap(driven[:, 2] + np.arctan(slopes))])[1:])


@lru_cache(maxsize=16)
def _view(rig: Rig, size: tuple[int, int], cameras: tuple[Camera, ...], angle: float) -> tuple[StripBuilder, Array]:
    """The builder, and the pixels that the cameras see both ways.

    The others stay as they were, since a black edge that moves would tell the policy the angle.
    """
    back = euler2mat(0, 0, -angle)
    swung = [replace(camera, rotation=tuple((back @ camera.ego_from_optical).flat)) for camera in cameras]
    builders = [StripBuilder(rig, size, each) for each in (swung, cameras)]
    white = [np.full((camera.height, camera.width, 3), 255, np.uint8) for camera in cameras]
    return builders[0], np.all([builder(white) > 0 for builder in builders], axis=0)
