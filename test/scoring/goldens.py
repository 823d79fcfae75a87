"""Scenes from the inputs that the devkit's scorer was given."""

import numpy as np

from emplan_ros.core.geometry import to_local
from emplan_ros.scoring import Area, Objects, Polygons, Scene

AREA_OF_LAYER = [Area.DRIVABLE, Area.LANE, Area.LANE, Area.DRIVABLE | Area.INTERSECTION, Area.DRIVABLE]


def golden_scene(golden):
    ego = golden["ego_state"]
    rings = np.split(to_local(ego[:3], golden["ring_xy"]), golden["ring_start"][1:-1])
    polygons = [
        (AREA_OF_LAYER[layer] | (Area.ON_ROUTE if on_route else 0), [])
        for layer, on_route in zip(golden["poly_layer"], golden["poly_on_route"], strict=True)
    ]
    for ring, polygon in zip(rings, golden["ring_poly"], strict=True):
        polygons[polygon][1].append(ring)
    stopped = np.hypot(*golden["agent_first_velocity"].T) <= 0.05
    return Scene(
        velocity=ego[3:5],
        acceleration=ego[5:7],
        polygons=Polygons.from_rings(polygons),
        centerline=to_local(ego[:3], golden["centerline"][:, :2]),
        objects=Objects(
            to_local(ego[:3], golden["agent_pose"]), golden["agent_size"], golden["agent_type"] < 3, stopped
        ),
        reference_progress=float(golden["ref_progress"] * golden["ref_scores"][:2].prod()),
    )
