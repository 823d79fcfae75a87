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
    """With the car turned left by `angle`. The velocity turns with it.

    What the cameras do not see both ways stays as it was, since a black edge that moves would tell the angle.
    """
    return _turned(seen, frames, rig, angle, (0.0, angle), seen.pixels)


def turned_both_ways(seen: Observation, frames: FrameSet, rig: Rig, angle: float) -> list[Observation]:
    """To the left and to the right, with nothing left of the true view: both are black in the very same pixels."""
    return [_turned(seen, frames, rig, each, (-angle, 0.0, angle), np.uint8(0)) for each in (angle, -angle)]


def way_back(driven: Array, pose: Array, speed: float) -> Array:
    """[8, 3] poses in the frame of `pose`, which leave it straight ahead and join the [9, 3] driven ones smoothly."""
    _, left, angle = to_local(driven[0], pose)
    offsets, slopes = rejoin(left, np.tan(angle), _RETURN_M + _RETURN_S * abs(speed), arc_lengths(driven))
    places = driven[:, :2] + rotate(np.outer(offsets, [0, 1]), driven[:, 2])
    return to_local(pose, np.column_stack([places, wrap(driven[:, 2] + np.arctan(slopes))])[1:])


def _turned(
    seen: Observation, frames: FrameSet, rig: Rig, angle: float, angles: tuple[float, ...], rest: Array | np.uint8
) -> Observation:
    """Pixels that are not seen at each of `angles` are taken from `rest`."""
    parts = list(frames.parts.values())
    view = rig, frames.builder.size, tuple(part.camera for part in parts), frames.builder.road_z
    builder = _builder(*view, angle)
    strip = builder.join([builder.part(index, parts[index].picture) for index in builder.warps])
    pivot = np.array(frames.front.camera.position[:2])
    pose = to_world(seen.ego.pose, np.append(pivot - rotate(pivot, angle), angle))
    strip = np.where(_always_seen(*view, angles), strip, rest)
    return Observation(seen.stamp_ns, strip, replace(seen.ego, pose=pose), seen.command)  # a target point would tell


@lru_cache(maxsize=16)
def _builder(rig: Rig, size: tuple[int, int], cameras: tuple[Camera, ...], road_z: float, angle: float) -> StripBuilder:
    back = euler2mat(0, 0, -angle)
    return StripBuilder(
        rig,
        size,
        [replace(each, rotation=tuple((back @ each.ego_from_optical).flat)) for each in cameras],
        road_z=road_z,
    )


@lru_cache(maxsize=16)
def _always_seen(
    rig: Rig, size: tuple[int, int], cameras: tuple[Camera, ...], road_z: float, angles: tuple[float, ...]
) -> Array:
    white = [np.full((camera.height, camera.width, 3), 255, np.uint8) for camera in cameras]
    seen: Array = np.all([_builder(rig, size, cameras, road_z, angle)(white) > 0 for angle in angles], axis=0)
    return seen
