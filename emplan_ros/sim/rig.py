"""The cameras of the simulated car."""

import math

from emplan_ros.core.camera import Camera, level_rotation
from emplan_ros.core.rig import Panel, Rig

WIDTH, HEIGHT, HORIZON_ROW = 128, 96, 36
FIELD_OF_VIEW = math.radians(50)
POSITION = (1.65, 0.0, 1.7)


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
