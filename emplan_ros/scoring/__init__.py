"""NAVSIM v1's PDM score, for batches of scenes and trajectories, on CUDA or the CPU."""

from emplan_ros.scoring.scene import Area, Objects, Polygons, Scene, StopLines

__all__ = ["Area", "Objects", "Polygons", "Scene", "StopLines"]
