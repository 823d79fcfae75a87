"""Houses and trees along the pavements."""

from functools import cache
from typing import Any

import numpy as np
import shapely

from emplan_ros.core.geometry import Array, arc_lengths, box_corners, interpolate, rotate
from emplan_ros.sim.render.faces import BIAS, assembled, box, decoration, faces, lathe, patch, thing
from emplan_ros.sim.render.look import VARIANTS, Material
from emplan_ros.sim.render.streets import outlines

DEPTH_M, STOREY_M, BAY_M = 11.0, 3.2, 3.6
TREE_LOT_M = 7.0


def roadside(paved: Any) -> tuple[Array, list[Any]]:
    """Faces, and the shapely footprints of what they show. The same streets always get the same houses."""
    random = np.random.default_rng(0)
    lots = [lot for ring in outlines(paved) for lot in _lots(ring, random)]
    poses, bays = np.reshape([pose for pose, _ in lots], (-1, 3)), np.array([bays for _, bays in lots])
    sizes = np.where(bays[:, None] > 0, np.column_stack([bays * BAY_M, np.full(len(bays), DEPTH_M)]), 0.5)
    footprints = shapely.polygons(box_corners(poses, sizes))
    shapely.prepare(paved)
    free = ~shapely.intersects(paved, footprints)
    for first, second in shapely.STRtree(footprints).query(footprints, "intersects").T:
        free[second] &= first >= second or not free[first]
    models = [_house(count, int(random.integers(2, 6))) if count else _tree() for count in bays[free].tolist()]
    variants = random.integers(VARIANTS, size=len(models))
    rows = assembled(models, poses[free], variants, (Material.WALL, Material.WINDOW, Material.LEAVES))
    return rows, list(footprints[free])


def _lots(ring: Array, random: np.random.Generator) -> list[tuple[Array, int]]:
    """Poses, with the street on their left, and each house's width in bays, or 0 for a tree."""
    arcs, along, spans = arc_lengths(ring), 0.0, []
    while along < arcs[-1] - TREE_LOT_M:
        bays = int(random.integers(3, 6)) if random.random() < 0.68 else 0
        width = bays * BAY_M + random.uniform(0.3, 3) if bays else TREE_LOT_M
        spans.append((along, along + width, bays, DEPTH_M / 2 + random.uniform(1.5, 4) if bays else 2.0))
        along += width
    first, last, all_bays, setbacks = np.reshape(spans, (-1, 4)).T
    starts, ends = interpolate(first, arcs, ring), interpolate(last, arcs, ring)
    headings = np.arctan2(*(ends - starts).T[::-1])
    centres = (starts + ends) / 2 + rotate(np.outer(setbacks, [0, -1]), headings)
    return list(zip(np.column_stack([centres, headings]), all_bays.astype(int).tolist(), strict=True))


@cache
def _house(bays: int, storeys: int) -> Array:
    half_width, floors = bays * BAY_M / 2, storeys + 0.25
    walls = box((-half_width, half_width), (-DEPTH_M / 2, DEPTH_M / 2), (0, floors * STOREY_M))[:4]
    sides = []
    for wall, columns in zip(walls, (3, bays, 3, bays), strict=True):
        # Bands of glass with piers across them take fewer faces than single windows would.
        bands = [patch(wall, (0.06, 0.94), ((n + 0.33) / floors, (n + 0.8) / floors)) for n in range(storeys)]
        piers = [patch(wall, ((n - 0.19) / columns, (n + 0.19) / columns), (0.03, 0.97)) for n in range(1, columns)]
        parts = [
            faces(wall, Material.WALL),
            decoration(np.array(bands), Material.WINDOW, 0.45),
            decoration(np.array(piers), Material.WALL, 0.28),
            decoration(patch(wall, (0, 1), (1 - 0.1 / floors, 1)), Material.KERB, 0.15),
            decoration(patch(wall, (0, 1), (0, 0.12 / floors)), Material.METAL, 0.1),
        ]
        sides.append(thing(parts, *wall.mean(0)[:2]))
        # Sorted by nearly its far end, a wall cannot cover someone who walks beside it.
        sides[-1][:, BIAS] = 0.35 * columns * BAY_M
    return np.concatenate(sides)


@cache
def _tree() -> Array:
    trunk = faces(lathe([(0.24, 0), (0.16, 2.6)], 4), Material.BARK, 0.4)
    return thing([trunk, faces(lathe([(0.3, 2.2), (1.9, 3.3), (1.7, 5.0), (0.3, 6.3)], 6), Material.LEAVES, 0.55)])
