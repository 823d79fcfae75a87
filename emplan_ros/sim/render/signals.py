"""Traffic lights and give-way signs.

Each approach has one head, high over the far side of the junction. Its lamps are far larger than real ones, to be read
in images 96 pixels high, and they are hooded: they show only to traffic that has yet to enter from that approach.
"""

from functools import cache
from typing import Any

import numpy as np
import shapely

from emplan_ros.core.geometry import Array, rotate, to_local, to_world
from emplan_ros.sim.render.faces import BIAS, COLUMNS, assembled, box, disc, faces, lathe, placed, thing
from emplan_ros.sim.render.look import Material
from emplan_ros.sim.state import Light
from emplan_ros.sim.town import Town

BEYOND_LINE_M, HEIGHT_M, LAMP_RADIUS_M = 21.0, 5.6, 0.55
HOOD_ANGLE, PAST_LINE_M, REACH_M = np.radians(38), 6.0, 105.0
GLARE_ANGLE, MAX_GLARE_M = 0.014, 1.0  # a lit lamp's radius never looks smaller than the first, up to the second
_LAMPS = {Light.RED: (1.25, Material.RED), Light.YELLOW: (0.0, Material.YELLOW), Light.GREEN: (-1.25, Material.GREEN)}


class Signals:
    """`faces` and `footprints` are of all that never changes; `lamps` gives what is lit."""

    def __init__(self, town: Town, road: Any) -> None:
        approaches: dict[str, list[int]] = {}
        for index, line in enumerate(town.stop_lines):
            approaches.setdefault(line.lane.edge, []).append(index)
        verge = road.buffer(2.7, quad_segs=2).boundary
        self._lines, heads, posts, parts = [], [], [], [np.empty((0, COLUMNS))]
        for indices in approaches.values():
            first = town.stop_lines[indices[0]]
            middle = np.mean([town.stop_lines[index].ends for index in indices], axis=(0, 1))
            start = np.append(middle, first.lane.pose(first.lane.length)[2])
            wanted = to_world(start, np.array([BEYOND_LINE_M + 3 if first.signal else -1.0, -7]))
            posts.append(shapely.get_coordinates(shapely.shortest_line(verge, shapely.Point(wanted)))[0])
            if first.signal:
                self._lines.append(indices[0])
                heads.append(to_world(start, np.array([BEYOND_LINE_M, 0, 0])))
                parts += [_mast(posts[-1], heads[-1]), placed(_head(), heads[-1][None])]
            else:
                parts.append(placed(_give_way_sign(), np.append(posts[-1], start[2])[None]))
        self._heads = np.reshape(heads, (-1, 3))
        self.faces = np.concatenate(parts)
        self.footprints = [shapely.Point(post).buffer(0.12, quad_segs=1) for post in posts]

    def lamps(self, lights: Array, eye: Array) -> Array:
        """The lit lamps that show from `eye`, given the state of each stop line."""
        ahead, aside = rotate(self._heads[:, :2] - eye[:2], -self._heads[:, 2]).T
        in_beam = (
            (ahead > BEYOND_LINE_M - PAST_LINE_M) & (ahead < REACH_M) & (np.abs(aside) < ahead * np.tan(HOOD_ANGLE))
        )
        shown = np.flatnonzero(in_beam & (lights[self._lines] != Light.NONE))
        models = [_lamp(Light(lights[self._lines[index]]), round(ahead[index])) for index in shown]
        return assembled(models, self._heads[shown], np.zeros(len(shown)), ())


def _lens(left_m: float, radius_m: float) -> Array:
    return disc((-0.21, left_m, HEIGHT_M), (0, -radius_m, 0), (0, 0, radius_m))


@cache
def _lamp(light: Light, distance_m: int) -> Array:
    left_m, material = _LAMPS[light]
    radius_m = min(max(GLARE_ANGLE * distance_m, LAMP_RADIUS_M), MAX_GLARE_M)
    # It outshines the masts of its own junction, though not a lorry near enough to hide it.
    return thing([faces(_lens(left_m, radius_m), material, bias=-min(0.35 * distance_m, 25))])


@cache
def _head() -> Array:
    housing = faces(box((-0.2, 0.2), (-2, 2), (HEIGHT_M - 0.72, HEIGHT_M + 0.72))[:4], Material.BLACK)
    unlit = [faces(_lens(left_m, LAMP_RADIUS_M), Material.SHADOW, 0.12) for left_m, _ in _LAMPS.values()]
    return thing([housing, *unlit])


@cache
def _post(height_m: float, radius_m: float) -> Array:
    return thing([faces(lathe([(radius_m, 0), (radius_m, height_m)], 4), Material.METAL, 0.5)])


def _mast(post: Array, head: Array) -> Array:
    """A post, and an arm from it to the top of the head."""
    x, y = to_local(np.append(post, 0), head[:2])
    arm = faces(
        box((0, np.hypot(x, y)), (-0.07, 0.07), (HEIGHT_M + 0.72, HEIGHT_M + 0.88))[[1, 3]], Material.METAL, 0.5
    )
    arm[:, BIAS] = 2
    return placed(np.vstack([_post(HEIGHT_M + 0.9, 0.13), arm]), np.array([[*post, np.arctan2(y, x)]]))


@cache
def _give_way_sign() -> Array:
    def triangle(size_m: float) -> Array:
        return np.array([(0, y * size_m, 3.2 + z * size_m) for y, z in ((0, -1.15), (-1, 0.58), (1, 0.58), (1, 0.58))])

    front = [faces(triangle(1.0), Material.TAIL_LIGHT), faces(triangle(0.7), Material.WHITE_LINE)]
    return thing([_post(3.0, 0.06), *front, faces(triangle(1.0)[::-1], Material.METAL)])
