"""What cameras on the car see of a town and its traffic."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from emplan_ros.core.camera import Camera
from emplan_ros.core.geometry import Array
from emplan_ros.sim.render.buildings import roadside
from emplan_ros.sim.render.faces import CLASS, MATERIAL, NO_CLASS
from emplan_ros.sim.render.figures import actor_faces
from emplan_ros.sim.render.look import CLASS_LOOK, Look, look
from emplan_ros.sim.render.painter import Painter
from emplan_ros.sim.render.signals import SignalMeshes
from emplan_ros.sim.render.streets import street_faces, surfaces
from emplan_ros.sim.state import State
from emplan_ros.sim.town import Town

# How far the cameras move before the town is searched again for a district, and that for what is nearby.
DISTRICT_M, NEARBY_M = 100.0, 8.0
GRAIN_FRAMES = 17


@dataclass(frozen=True)
class Scenery:
    """All of a town that stands still."""

    faces: Array
    signals: SignalMeshes
    obstacles: list[Any]  # shapely footprints of houses, trees and posts


@lru_cache(maxsize=2)
def scenery(town: Town) -> Scenery:
    road, paved = surfaces(town)
    signals, (buildings, footprints) = SignalMeshes(town, road), roadside(paved)
    rows = np.concatenate([street_faces(town, road, paved), buildings, signals.faces])
    return Scenery(rows, signals, footprints + signals.footprints)


class Renderer:
    """The ego frame's origin lies on the road."""

    def __init__(self, town: Town, cameras: tuple[Camera, ...]) -> None:
        self._scenery, self._painter = scenery(town), Painter(cameras)
        self._found = {margin_m: (np.full(3, np.inf), self._scenery.faces) for margin_m in (DISTRICT_M, NEARBY_M)}
        size = 3 * max(camera.width * camera.height for camera in cameras)
        self._grain = np.random.default_rng(0).integers(2, size=size + GRAIN_FRAMES, dtype=np.uint8)

    def render(
        self, state: State, look_seed: int, pose: Array | None = None, extras: Sequence[Array] = ()
    ) -> list[Array]:
        """One RGB image a camera, from the ego's pose unless another is given. The seed sets light and colours."""
        pose = state.pose if pose is None else pose
        images = self.paint(np.concatenate([self.faces(state, pose), *extras]), pose, look(look_seed))
        # As in a real camera, no two frames are the same: the planner takes identical ones for a frozen stream.
        grain = self._grain[round(10 * state.time) % GRAIN_FRAMES :]
        return [cv2.add(image, grain[: image.size].reshape(image.shape)) for image in images]

    def faces(self, state: State, pose: Array) -> Array:
        """All that may show from a pose."""
        eye, town = self._painter.eye(pose), self._scenery
        still = town.faces
        for margin_m, (searched_at, _) in self._found.items():
            if math.dist(eye, searched_at) > margin_m:
                # A district also holds all that the next search within it can find.
                reach_m = margin_m + NEARBY_M * (margin_m > NEARBY_M)
                self._found[margin_m] = eye, still[self._painter.within_sight(still, eye, reach_m)[0]]
            still = self._found[margin_m][1]
        moving = actor_faces(state.actors, state.time, eye), town.signals.lamps(state.lights, eye)
        return np.concatenate([still, *moving])

    def paint(self, faces: Array, pose: Array, look: Look) -> list[Array]:
        return self._painter.paint(faces, pose, look)

    def paint_classes(self, faces: Array, pose: Array) -> list[Array]:
        """One true class picture a camera."""
        faces = faces[faces[:, CLASS] != NO_CLASS]
        faces[:, MATERIAL] = faces[:, CLASS]
        return self.paint(faces, pose, CLASS_LOOK)
