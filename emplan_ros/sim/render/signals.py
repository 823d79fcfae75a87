"""Traffic lights and give-way signs.

Each approach has a head high over the far side of the junction, and another on a post beside its stop line. The lamps
are hooded: they show only to traffic that has yet to enter from that approach.
"""

from functools import cache
from typing import Any

import numpy as np
import shapely

from emplan_ros.core.geometry import Array, rotate, to_local, to_world
from emplan_ros.sim.render.faces import (
    BIAS,
    COLUMNS,
    NO_CLASS,
    assembled,
    box,
    classed,
    decoration,
    disc,
    faces,
    lathe,
    placed,
    thing,
)
from emplan_ros.sim.render.look import Material
from emplan_ros.sim.state import Light
from emplan_ros.sim.town import Town

BEYOND_LINE_M, HEIGHT_M, NEAR_HEIGHT_M, LAMP_RADIUS_M = 21.0, 5.6, 3.4, 0.25
HOOD_ANGLE, PAST_LINE_M, REACH_M = np.radians(38), 6.0, 105.0
_LAMPS = {Light.RED: (0.6, Material.RED), Light.YELLOW: (0.0, Material.YELLOW), Light.GREEN: (-0.6, Material.GREEN)}


class SignalMeshes:
    """`faces` and `footprints` are of all that never changes; `lamps` gives what is lit."""

    def __init__(self, town: Town, road: Any) -> None:
        approaches: dict[str, list[int]] = {}
        for index, line in enumerate(town.stop_lines):
            approaches.setdefault(line.lane.edge, []).append(index)
        verge = shapely.STRtree(_pieces(road.buffer(2.7, quad_segs=2).boundary))

        def on_the_verge(start: Array, ahead_m: float) -> Array:
            wanted = shapely.Point(to_world(start, np.array([ahead_m, -7.0 * town.inwards])))
            return np.asarray(
                shapely.get_coordinates(shapely.shortest_line(verge.geometries[verge.nearest(wanted)], wanted))[0]
            )

        self._lines, heads, posts, parts = [], [], [], [np.empty((0, COLUMNS))]
        for indices in approaches.values():
            first = town.stop_lines[indices[0]]
            middle = np.mean([town.stop_lines[index].ends for index in indices], axis=(0, 1))
            start = np.append(middle, first.lane.pose(first.lane.length)[2])
            posts.append(on_the_verge(start, -1.0))
            near = np.append(posts[-1], start[2])
            if first.signal:
                far = to_world(start, np.array([BEYOND_LINE_M, 0, 0]))
                posts.append(on_the_verge(start, BEYOND_LINE_M + 3))
                self._lines.append(indices[0])
                heads.append([far, near])
                parts += [_mast(posts[-1], far), placed(_head(HEIGHT_M), far[None])]
                parts.append(placed(np.vstack([_post(NEAR_HEIGHT_M - 0.9, 0.07), _head(NEAR_HEIGHT_M)]), near[None]))
            else:
                parts.append(placed(_give_way_sign(), near[None]))
        self._heads = np.reshape(heads, (-1, 2, 3))
        self.faces = np.concatenate(parts)
        self.footprints = [shapely.Point(post).buffer(0.12, quad_segs=1) for post in posts]

    def lamps(self, lights: Array, eye: Array) -> Array:
        """The lit lamps that show from `eye`, given the state of each stop line."""
        ahead, aside = rotate(self._heads[:, 0, :2] - eye[:2], -self._heads[:, 0, 2]).T
        in_beam = (
            (ahead > BEYOND_LINE_M - PAST_LINE_M) & (ahead < REACH_M) & (np.abs(aside) < ahead * np.tan(HOOD_ANGLE))
        )
        shown = np.flatnonzero(in_beam & (lights[self._lines] != Light.NONE))
        models = [_lamp(Light(lights[self._lines[at]]), height) for at in shown for height in (HEIGHT_M, NEAR_HEIGHT_M)]
        return assembled(models, self._heads[shown], np.zeros(len(models)), ())


def _pieces(boundary: Any) -> Array:
    """The single segments of lines, of which a tree finds the nearest quickly."""
    rings = [shapely.get_coordinates(ring) for ring in shapely.get_parts(boundary)]
    return np.asarray(shapely.linestrings(np.concatenate([np.stack([ring[:-1], ring[1:]], 1) for ring in rings])))


def _lens(height_m: float) -> Array:
    return disc((-0.21, 0, height_m), (0, -LAMP_RADIUS_M, 0), (0, 0, LAMP_RADIUS_M))


@cache
def _lamp(light: Light, height_m: float) -> Array:
    above_m, material = _LAMPS[light]
    return thing([classed(faces(_lens(height_m + above_m), material, bias=-0.5), NO_CLASS)])


@cache
def _head(height_m: float) -> Array:
    housing = faces(box((-0.2, 0.2), (-0.42, 0.42), (height_m - 1, height_m + 1))[:4], Material.BLACK)
    unlit = [decoration(_lens(height_m + above_m), Material.SHADOW, 0.06) for above_m, _ in _LAMPS.values()]
    return thing([housing, *unlit])


@cache
def _post(height_m: float, radius_m: float) -> Array:
    return thing([faces(lathe([(radius_m, 0), (radius_m, height_m)], 4), Material.METAL, 0.5)])


def _mast(post: Array, head: Array) -> Array:
    """A post, and an arm from it to the top of the head."""
    x, y = to_local(np.append(post, 0), head[:2])
    arm = faces(box((0, np.hypot(x, y)), (-0.07, 0.07), (HEIGHT_M + 1, HEIGHT_M + 1.16))[[1, 3]], Material.METAL, 0.5)
    arm[:, BIAS] = 2
    return placed(np.vstack([_post(HEIGHT_M + 1.2, 0.13), arm]), np.array([[*post, np.arctan2(y, x)]]))


@cache
def _give_way_sign() -> Array:
    def triangle(size_m: float) -> Array:
        return np.array([(0, y * size_m, 3.2 + z * size_m) for y, z in ((0, -1.15), (-1, 0.58), (1, 0.58), (1, 0.58))])

    front = [faces(triangle(0.5), Material.TAIL_LIGHT), faces(triangle(0.35), Material.WHITE_LINE)]
    return thing([_post(3.0, 0.06), *front, faces(triangle(0.5)[::-1], Material.METAL)])
