"""NAVSIM v1's PDM score, for batches of scenes and trajectories, on CUDA or the CPU."""

from emplan_ros.scoring.reasons import explain
from emplan_ros.scoring.scene import Area, Objects, Polygons, Scene, Sight, StopLines
from emplan_ros.scoring.scorer import score, score_plans
from emplan_ros.scoring.scores import Scores
from emplan_ros.scoring.sight import known_scores

__all__ = [
    "Area",
    "Objects",
    "Polygons",
    "Scene",
    "Scores",
    "Sight",
    "StopLines",
    "explain",
    "known_scores",
    "score",
    "score_plans",
]
