"""Real maps and traffic from Argoverse 2, as scenes."""

import gzip
import json

import numpy as np

from emplan_ros.core.geometry import to_local
from emplan_ros.scoring import Area, Objects, Polygons, Scene

START = 30  # step of the recording


def av2_scene(path):
    recording = json.loads(gzip.decompress(path.read_bytes()))
    tracks = {track["id"]: track for track in recording["tracks"]}
    own = tracks.pop(recording["ego"])
    now = own["step"].index(START)
    driven = np.transpose([own["x"], own["y"], own["heading"]])
    origin = driven[now]

    poses = np.full((recording["steps"], len(tracks), 3), np.nan)
    for index, track in enumerate(tracks.values()):
        poses[track["step"], index] = np.transpose([track["x"], track["y"], track["heading"]])
    sizes = [
        (track["size"] or ([4.6, 1.9] if track["type"] == "VEHICLE" else [0.8, 0.8]))[:2] for track in tracks.values()
    ]
    stopped = [np.hypot(track["vx"][0], track["vy"][0]) <= 0.05 for track in tracks.values()]

    polygons = []
    for element in recording["map"]:
        if element["type"] == "DRIVABLE_AREA":
            polygons.append((Area.DRIVABLE, element["polygon"]))
        elif element["type"].startswith("LANE"):
            polygons.append((Area.LANE | Area.ON_ROUTE, element["left_boundary"] + element["right_boundary"][::-1]))
    return Scene(
        velocity=[np.hypot(own["vx"][now], own["vy"][now]), 0],
        acceleration=[0, 0],
        polygons=Polygons.from_rings((area, [to_local(origin, ring)]) for area, ring in polygons),
        centerline=to_local(origin, driven[:, :2]),
        objects=Objects(to_local(origin, poses[START : START + 51]), sizes, np.ones(len(tracks)), stopped),
    )
