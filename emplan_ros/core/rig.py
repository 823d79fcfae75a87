"""The view that a policy is trained on."""

import math
from dataclasses import dataclass

from emplan_ros.core.camera import Camera, level_rotation


@dataclass(frozen=True)
class Panel:
    """A window of one camera's image, in its pixels."""

    camera: Camera
    left: int
    top: int
    width: int
    height: int


@dataclass(frozen=True)
class Rig:
    """The strip is these panels, all of one height, joined from left to right and resized."""

    panels: tuple[Panel, ...]
    road_z: float  # height of the road in the ego frame
    # Pictures from another height are stretched about the horizon, so that the road lies where it does from the rig's.
    match_height: bool = False

    @property
    def cameras(self) -> tuple[Camera, ...]:
        return tuple(panel.camera for panel in self.panels)


def transfuser_rig(left: Camera, front: Camera, right: Camera) -> Rig:
    """TransFuser's crops of three 1920x1080 nuPlan cameras. nuPlan's origin is 0.33 m above the road."""
    sides = [Panel(camera, 416, 28, 1088, 1024) for camera in (left, right)]
    return Rig((sides[0], Panel(front, 0, 28, 1920, 1024), sides[1]), road_z=-0.33)


def standard_rig() -> Rig:
    """A nuPlan car in round numbers: the rig of a policy whose data brings none."""

    def camera(name: str, yaw_degrees: float) -> Camera:
        rotation = level_rotation(math.radians(yaw_degrees))
        lens = (-0.356, 0.173, 0.0, 0.0, -0.052)
        return Camera(name, 1920, 1080, 1545.0, 1545.0, 960.0, 560.0, rotation, (1.65, 0.0, 1.49), lens)

    return transfuser_rig(camera("left", 55), camera("front", 0), camera("right", -55))
