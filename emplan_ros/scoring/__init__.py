"""NAVSIM's scores, v1's PDMS and v2's EPDMS, for batches of scenes and trajectories, on CUDA or the CPU."""

from emplan_ros.scoring.comfort import comfort_signals, extended_comfort
from emplan_ros.scoring.reasons import explain
from emplan_ros.scoring.scene import Area, Extended, Objects, Polygons, Scene, Sight, StopLines, Traffic
from emplan_ros.scoring.scorer import score, score_plans
from emplan_ros.scoring.scores import ExtendedScores, Scores
from emplan_ros.scoring.sight import known_scores

__all__ = [
    "Area",
    "Extended",
    "ExtendedScores",
    "Objects",
    "Polygons",
    "Scene",
    "Scores",
    "Sight",
    "StopLines",
    "Traffic",
    "comfort_signals",
    "explain",
    "extended_comfort",
    "known_scores",
    "score",
    "score_plans",
]
