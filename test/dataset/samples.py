"""Small made-up datasets."""

import numpy as np

from emplan_ros.core.observation import Command, status_vector
from emplan_ros.core.plan import WAYPOINT_TIMES
from emplan_ros.core.rig import standard_rig
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.dataset import Manifest, Sample
from emplan_ros.scoring.scene import Area, Objects, Polygons, Scene

SIZE = (64, 32)


def manifest(kind="sim", strip_size=SIZE, **settings):
    return Manifest(kind, standard_rig(), strip_size, Vehicle(), ("made up",), settings)


def road_sample(seed, split="train", size=SIZE):
    """A straight road at 5 m/s. On odd seeds a parked car blocks it: the strip is then bright, and the expert stops."""
    blocked = seed % 2
    strip = np.random.default_rng(seed).integers(0, 100, (size[1], size[0], 3), np.uint8) + np.uint8(150 * blocked)
    braking = np.minimum(WAYPOINT_TIMES, 3.0)
    expert = np.zeros((8, 3))
    expert[:, 0] = 5 * braking - 5 / 6 * braking**2 if blocked else 5 * WAYPOINT_TIMES
    road = np.array([[-10, -3], [80, -3], [80, 3], [-10, 3]])
    parked = Objects(np.tile([18.0, 0, 0], (51, 1, 1)), np.array([[4.0, 2]]), np.ones(1), np.ones(1))
    velocity, acceleration = np.array([5.0, 0]), np.zeros(2)
    scene = Scene(
        velocity,
        acceleration,
        Polygons.from_rings([(Area.DRIVABLE | Area.LANE | Area.ON_ROUTE, [road])]),
        np.array([[-10, 0], [80, 0]]),
        parked if blocked else Objects(),
        reference_progress=expert[-1, 0],
    )
    bev = np.zeros((128, 256), np.uint8)
    bev[:, 116:140] = 1
    status = status_vector(Command.FORWARD, velocity, acceleration)
    return Sample(f"token {seed}", f"{split} log {seed // 4}", split, strip, status, expert, bev, scene, expert)
