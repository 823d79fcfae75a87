"""`python -m emplan_ros.scoring.precompile` compiles the rules, so that the first replay or training need not."""

import numpy as np

from emplan_ros.core.vehicle import Vehicle
from emplan_ros.scoring import Area, Polygons, Scene
from emplan_ros.scoring.scorer import score_unchecked

if __name__ == "__main__":
    road = Polygons.from_rings([(Area.DRIVABLE, [np.array([[-9, -9], [9, -9], [9, 9], [-9, 9]])])])
    score_unchecked([Scene(np.zeros(2), np.zeros(2), road, np.eye(2))], np.zeros((1, 1, 8, 3)), Vehicle())
