"""The cameras of the simulated car."""

import math
from dataclasses import replace

from emplan_ros.core.camera import Camera, level_rotation
from emplan_ros.core.rig import Panel, Rig

WIDTH, HEIGHT, HORIZON_ROW = 128, 96, 36
FIELD_OF_VIEW = math.radians(50)
POSITION = (1.65, 0.0, 1.7)
REAR_FIELD_OF_VIEW = math.radians(80)  # what it and the front cameras miss of the next lane is shorter than a car
ROAD_WIDTH, ROAD_HEIGHT = 252, 168  # of one camera: 18 by 12 of the segmenter's patches


def sim_rig() -> Rig:
    """Three cameras that see 150° together, and that side by side are the `small` preset's strip, pixel for pixel.

    The horizon lies high enough to keep the stop line in view of a car that waits at it.
    """
    focal = WIDTH / 2 / math.tan(FIELD_OF_VIEW / 2)
    cameras = [
        Camera(name, WIDTH, HEIGHT, focal, focal, (WIDTH - 1) / 2, HORIZON_ROW, level_rotation(yaw), POSITION)
        for name, yaw in (("left", FIELD_OF_VIEW), ("front", 0.0), ("right", -FIELD_OF_VIEW))
    ]
    return Rig(tuple(Panel(camera, 0, 0, WIDTH, HEIGHT) for camera in cameras), road_z=0.0)


def rear_camera() -> Camera:
    """Only the behaviour layer uses it."""
    focal = WIDTH / 2 / math.tan(REAR_FIELD_OF_VIEW / 2)
    return Camera("rear", WIDTH, HEIGHT, focal, focal, (WIDTH - 1) / 2, HORIZON_ROW, level_rotation(math.pi), POSITION)


def behavior_rig() -> Rig:
    """The whole pictures of the four cameras: left, front, right and rear."""
    return Rig((*sim_rig().panels, Panel(rear_camera(), 0, 0, WIDTH, HEIGHT)), road_z=0.0)


def road_rig(scale: float = 1.0) -> Rig:
    """The same view for the `road` preset, with less sky: at `scale` 1, the segmenter's strip pixel for pixel."""
    width, height = round(ROAD_WIDTH * scale), round(ROAD_HEIGHT * scale)
    focal = width / 2 / math.tan(FIELD_OF_VIEW / 2)
    cameras = [
        replace(camera, width=width, height=height, fx=focal, fy=focal, cx=(width - 1) / 2, cy=height / 3 - 0.5)
        for camera in sim_rig().cameras
    ]
    return Rig(tuple(Panel(camera, 0, 0, width, height) for camera in cameras), road_z=0.0, match_height=True)
