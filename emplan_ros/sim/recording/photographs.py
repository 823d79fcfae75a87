"""Untidy pictures of a drive with their true classes, for fitting a segmenter."""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from emplan_ros.core.classes import COLOURS, Class
from emplan_ros.core.geometry import Array, to_world
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.sensors.table import strip_rays
from emplan_ros.sim.course import Course
from emplan_ros.sim.recording.drivers import expert_drive
from emplan_ros.sim.recording.hazards import add_hazard
from emplan_ros.sim.recording.variations import displace
from emplan_ros.sim.render.mounts import any_mount
from emplan_ros.sim.render.noise import smooth_noise
from emplan_ros.sim.render.renderer import Renderer
from emplan_ros.sim.render.weathering import any_look, photograph, weather
from emplan_ros.sim.rig import POSITION, ROAD_HEIGHT, ROAD_WIDTH, road_rig

UNSEEN = len(Class)
_HAZARD_DRAWS = 8


def photographs(course: Course, count: int) -> Iterator[tuple[Array, Array]]:
    """Strips of the `road` rig, each with the [height, width] Class of every pixel, or UNSEEN."""
    rig, vehicle, random = road_rig(), Vehicle(), np.random.default_rng([course.seed, 5])
    renderer, drive = Renderer(course.town, rig.cameras), expert_drive(course, vehicle)
    rays = strip_rays(rig, (3 * ROAD_WIDTH, ROAD_HEIGHT))[0]
    ahead = POSITION[:2] + rays[..., :2] * POSITION[2] / np.where(rays[..., 2:] < -1e-3, -rays[..., 2:], np.nan)
    places = np.array([state.place for state in drive.states[: drive.usable]])
    for step in np.searchsorted(places, np.linspace(0, places[-1], count, endpoint=False)):
        state = displace(drive.states[step], course, vehicle, random)
        for _ in range(_HAZARD_DRAWS):
            state = add_hazard(replace(state, ego=state.ego._replace(speed=2.0)), course, vehicle, random)
        mount = any_mount(rays, random)
        faces = mount.stretched(renderer.faces(state, state.pose))
        painted = np.hstack(renderer.paint_classes(faces, state.pose))
        classes = np.abs(painted[:, :, None].astype(np.int16) - COLOURS).sum(-1).argmin(-1).astype(np.uint8)
        image = np.hstack(renderer.paint(faces, state.pose, any_look(random)))
        image = weather(image, classes, to_world(state.pose, ahead), random)
        gloss = np.exp(0.4 * smooth_noise(random, classes.shape, 80, 8)) * random.uniform(15, 150)
        image[mount.bonnet], classes[mount.bonnet] = (
            gloss[mount.bonnet, None] * random.uniform(0.8, 1.2, 3),
            Class.OTHER,
        )
        # Nothing real is as straight as a polygon.
        rows, columns = np.indices(classes.shape, np.float32)
        x, y = (axis + random.uniform(0, 1.2) * smooth_noise(random, classes.shape, 16) for axis in (columns, rows))
        image = photograph(cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE), random)
        classes = cv2.remap(classes, x, y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
        yield image * mount.seen[..., None], np.where(mount.seen, classes, UNSEEN).astype(np.uint8)
