"""NAVSIM v1's PDM score, for batches of scenes and trajectories, on CUDA or the CPU."""

from emplan_ros.scoring.reasons import explain
from emplan_ros.scoring.scene import Area, Objects, Polygons, Scene, StopLines
from emplan_ros.scoring.scorer import score, score_plans
from emplan_ros.scoring.scores import Scores

__all__ = ["Area", "Objects", "Polygons", "Scene", "Scores", "StopLines", "explain", "score", "score_plans"]
