"""Which polygons hold a point or touch a box. Each is judged by itself, by the even-odd rule."""

import math
from typing import NamedTuple

import numpy as np

from emplan_ros.core.geometry import Array
from emplan_ros.scoring.boxes import Box, bounds, separation
from emplan_ros.scoring.compiled import allocating, compiled, inlined

# Each scene has a layer for each bit of `Area`, in order, and one of the lanes behind a red light.
DRIVABLE, LANE, ON_ROUTE, INTERSECTION, SEEN, RED = range(6)
LAYERS = 6
_SLAB_M, _MAX_SLABS = 0.5, 256


class AreaIndex(NamedTuple):
    """Each polygon is cut into slabs along x, so that a point meets only the few edges of its slab."""

    first_polygon: Array  # [scenes x LAYERS + 1]
    bounds: Array  # [polygons, 5] least x and y, greatest x and y, slabs a metre
    first_slab: Array  # [polygons + 1]
    first_edge: Array  # [slabs + 1]
    edges: Array  # [edges, 4] x and y of each end


def index_areas(vertices: Array, ring_sizes: Array, ring_counts: Array, areas: Array, counts: Array) -> AreaIndex:
    """From the `Polygons` of all scenes, joined, with `counts` of them to each scene."""
    first_ring, first_vertex, first_of_scene = _starts(ring_counts), _starts(ring_sizes), _starts(counts)
    first_polygon, members = np.zeros(len(counts) * LAYERS + 1, np.int64), np.empty(len(areas) * LAYERS, np.int64)
    extents, first_slab = np.empty((len(members), 5)), np.zeros(len(members) + 1, np.int64)
    found = 0
    for layer in range(len(counts) * LAYERS):
        for polygon in range(first_of_scene[layer // LAYERS], first_of_scene[layer // LAYERS + 1]):
            if areas[polygon] >> layer % LAYERS & 1:
                first, end = first_vertex[first_ring[polygon]], first_vertex[first_ring[polygon + 1]]
                left, low, right, high = math.inf, math.inf, -math.inf, -math.inf
                for at in range(first, end):
                    left, right = min(left, vertices[at, 0]), max(right, vertices[at, 0])
                    low, high = min(low, vertices[at, 1]), max(high, vertices[at, 1])
                # Lanes as such are looked up only for a rare kind of contact.
                most = 1 if layer % LAYERS == LANE else min(int((right - left) / _SLAB_M) + 1, _MAX_SLABS)
                slabs = min((end - first) // 2, most)
                extent = extents[found]
                extent[0], extent[1], extent[2], extent[3] = left, low, right, high
                extent[4] = slabs / (right - left + 1e-3)
                members[found], first_slab[found + 1] = polygon, first_slab[found] + slabs
                found += 1
        first_polygon[layer + 1] = found

    # A counting sort: the first pass counts each slab's edges, and the second fills the slabs from their ends.
    first_edge, edges = np.zeros(first_slab[found] + 1, np.int64), np.empty((0, 4), np.float32)
    for filling in range(2):
        for member in range(found):
            for ring in range(first_ring[members[member]], first_ring[members[member] + 1]):
                before = first_vertex[ring + 1] - 1
                for at in range(first_vertex[ring], first_vertex[ring + 1]):
                    one, other = _slab(extents, member, vertices[before, 0]), _slab(extents, member, vertices[at, 0])
                    for slab in range(first_slab[member] + min(one, other), first_slab[member] + max(one, other) + 1):
                        first_edge[slab] += -1 if filling else 1
                        if filling:
                            edge = edges[first_edge[slab]]
                            edge[0], edge[1] = vertices[before, 0], vertices[before, 1]
                            edge[2], edge[3] = vertices[at, 0], vertices[at, 1]
                    before = at
        if not filling:
            for slab in range(1, len(first_edge)):
                first_edge[slab] += first_edge[slab - 1]
            edges = np.empty((first_edge[-1], 4), np.float32)
    return AreaIndex(first_polygon, extents[:found], first_slab[: found + 1], first_edge, edges)


@allocating
def _starts(counts: Array) -> Array:
    starts = np.zeros(len(counts) + 1, np.int64)
    for at in range(len(counts)):
        starts[at + 1] = starts[at] + counts[at]
    return starts


@inlined
def _slab(extents: Array, polygon: int, x: float) -> int:
    return int((x - extents[polygon, 0]) * extents[polygon, 4])


@inlined
def members(index: AreaIndex, scene: int, layer: int) -> tuple[int, int]:
    """The range of a layer's polygons."""
    return index.first_polygon[scene * LAYERS + layer], index.first_polygon[scene * LAYERS + layer + 1]


@inlined
def holds(index: AreaIndex, polygon: int, x: float, y: float) -> bool:
    extent, inside = index.bounds[polygon], False
    if (extent[0] < x) & (x < extent[2]) & (extent[1] < y) & (y < extent[3]):
        slab = index.first_slab[polygon] + _slab(index.bounds, polygon, x)
        edges = index.edges[index.first_edge[slab] : index.first_edge[slab + 1]]
        for at in range(len(edges)):
            ax, ay, bx, by = edges[at, 0] - x, edges[at, 1] - y, edges[at, 2] - x, edges[at, 3] - y
            inside ^= ((ax <= 0) != (bx <= 0)) & ((ax * by > ay * bx) == (ax <= 0))
    return inside


@inlined
def find(index: AreaIndex, scene: int, layer: int, point: tuple[float, float], guess: int) -> int:
    """A polygon of the layer that holds the point, or -1. The `guess`, an earlier answer, is tried first."""
    if guess >= 0 and holds(index, guess, point[0], point[1]):
        return guess
    return _search(index, scene, layer, point)


@compiled
def _search(index: AreaIndex, scene: int, layer: int, point: tuple[float, float]) -> int:
    first, end = members(index, scene, layer)
    for polygon in range(first, end):
        if holds(index, polygon, point[0], point[1]):
            return polygon
    return -1


@compiled
def touches(index: AreaIndex, polygon: int, box: Box) -> bool:
    left, low, right, high = bounds(box)
    extent = index.bounds[polygon]
    if right < extent[0] or left > extent[2] or high < extent[1] or low > extent[3]:
        return False
    first = index.first_slab[polygon] + _slab(index.bounds, polygon, max(left, extent[0]))
    last = index.first_slab[polygon] + _slab(index.bounds, polygon, min(right, extent[2]))
    for at in range(index.first_edge[first], index.first_edge[last + 1]):
        edge = index.edges[at]
        if min(edge[1], edge[3]) <= high and max(edge[1], edge[3]) >= low:
            x, y = edge[0] + 0.0, edge[1] + 0.0
            dx, dy = (edge[2] - x) / 2, (edge[3] - y) / 2
            half = math.sqrt(dx * dx + dy * dy)
            if half > 0 and separation(box, Box(x + dx, y + dy, dx / half, dy / half, half, 0.0)) <= 0:
                return True
    return holds(index, polygon, box.x, box.y)
