"""The scorer's Scene from a recording alone: what its LiDAR went on to see, and where the car drove."""

from emplan_ros.scenes.hindsight.kerbs import RoadSweep, read_sweep
from emplan_ros.scenes.hindsight.scene import AHEAD_S, BEHIND_S, DRIVEN_TIMES, hindsight_scene

__all__ = ["AHEAD_S", "BEHIND_S", "DRIVEN_TIMES", "RoadSweep", "hindsight_scene", "read_sweep"]
