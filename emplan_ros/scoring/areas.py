"""Which polygons hold a point. Exact, but for points within rounding of a border."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from emplan_ros.scoring.batch import pick, spread, upload, where
from emplan_ros.scoring.scene import Area, Polygons

CELL_M = 1.0
MAX_CELLS = 40_000  # a region; beyond that they grow
OFF_ROUND = (math.pi / 10, math.e / 10)  # keeps the grid's nodes off the borders of maps drawn in round numbers


class Outlines:
    """The edges of regions, polygon after polygon. A region is those polygons of a scene that are any of an Area."""

    def __init__(self, regions: Sequence[tuple[Polygons, Area]], device: torch.device) -> None:
        scenes = [scene for scene, _ in regions]
        areas, ring_counts, ring_sizes = (
            np.concatenate([getattr(scene, name) for scene in scenes])
            for name in ("areas", "ring_counts", "ring_sizes")
        )
        region = np.repeat(np.arange(len(scenes)), [len(scene.areas) for scene in scenes])
        kept = (areas & np.array([area.value for _, area in regions])[region]) != 0
        kept_rings = np.repeat(kept, ring_counts)
        # As complex numbers, vertices are selected in one piece.
        points = np.concatenate([scene.vertices for scene in scenes]).view(np.complex64)[:, 0]
        start = points[np.repeat(kept_rings, ring_sizes)]
        areas, region, ring_counts, ring_sizes = areas[kept], region[kept], ring_counts[kept], ring_sizes[kept_rings]

        first_vertex, first_ring = ring_sizes.cumsum() - ring_sizes, ring_counts.cumsum() - ring_counts
        end = np.roll(start, -1)
        end[first_vertex + ring_sizes - 1] = start[first_vertex]
        sense = -np.sign(np.add.reduceat((start.conj() * (end - start)).imag, first_vertex))
        sense[first_ring] *= -1
        first_edge = first_vertex[first_ring]
        edge_counts = np.add.reduceat(ring_sizes, first_ring)
        edges = np.stack([start.real, start.imag, end.real, end.imag, np.repeat(sense, ring_sizes)])
        bounds = [extreme.reduceat(edges[:2], first_edge, axis=1) for extreme in (np.minimum, np.maximum)]

        self.regions = len(scenes)
        self.extent = (bounds[0].min(1, initial=0).tolist(), bounds[1].max(1, initial=0).tolist())
        self.edges = upload(edges, device)  # [5, E] from x, y; to x, y; 1 if the polygon lies to the left, else -1
        self.bounds = upload(np.concatenate(bounds), device)  # [4, P] least x, y; greatest x, y
        self.region, self.areas, self.first_edge, self.edge_counts = upload(
            np.stack([region, areas, first_edge, edge_counts]).astype(np.int64), device
        )

    def holding(self, region: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For a few groups of points, [points, groups], each paired with all polygons of its `region`.

        Returns each pair's group, its polygon's Area flags, and [points, pairs] whether it holds the point.
        """
        counts = torch.zeros(self.regions, dtype=torch.long, device=x.device)
        counts.index_add_(0, self.region, torch.ones_like(self.region))
        group, polygon = spread(pick(counts.cumsum(0) - counts, region), pick(counts, region))
        box = pick(torch.stack([x.amin(0), y.amin(0), x.amax(0), y.amax(0)]), group)
        bounds = pick(self.bounds, polygon)
        near = torch.minimum(box[2:] - bounds[:2], bounds[2:] - box[:2]).amin(0) >= 0

        pair, edge = spread(pick(self.first_edge, polygon), pick(self.edge_counts, polygon) * near)
        of_edge = pick(group, pair)
        from_x, to_x = pick(self.edges[0], edge), pick(self.edges[2], edge)
        (abreast,) = where(
            (torch.minimum(from_x, to_x) <= pick(x.amax(0), of_edge))
            & (torch.maximum(from_x, to_x) >= pick(x.amin(0), of_edge))
        )
        pair, edge, of_edge = pick(pair, abreast), pick(edge, abreast), pick(of_edge, abreast)
        (ax, ay, bx, by), x, y = pick(self.edges[:4], edge), pick(x, of_edge), pick(y, of_edge)
        below = ((ax <= x) != (bx <= x)) & (ay + (x - ax) * ((by - ay) / (bx - ax)) < y)
        crossings = x.new_zeros(len(x), len(polygon)).index_add_(1, pair, below.float())
        return group, pick(self.areas, polygon), crossings % 2 == 1

    def cover(self, region: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """For many points: whether the `region` of each, which broadcasts, holds it.

        The winding number of all edges together counts the polygons that hold a point. It is summed for the nodes of
        a grid. A point has the number of its cell's node, changed by those few of the cell's edges that lie between.
        """
        lows_and_highs = torch.stack([*x.aminmax(), *y.aminmax()]).tolist()
        low, high = np.clip(np.reshape(lows_and_highs, (2, 2)).T, *self.extent)
        cell_m = max(CELL_M, math.sqrt((high - low).prod() / MAX_CELLS), (high - low).max() / 2000)
        origin = (low - (1 + np.array(OFF_ROUND)) * cell_m).tolist()
        columns, rows = (((high - origin) / cell_m).astype(int) + 2).tolist()
        windings, first_entry, entry_counts, entries = self._grid(origin, cell_m, columns, rows)

        # A point beyond the grid is beyond every polygon, and so is the outermost half cell.
        u = ((x - origin[0]) / cell_m).clamp_(0.5, columns - 0.5)
        v = ((y - origin[1]) / cell_m).clamp_(0.5, rows - 0.5)
        cell = v.floor().add_(u.floor(), alpha=rows).long().add_(region * (columns * rows)).flatten()
        winding, counts = pick(windings, cell), pick(entry_counts, cell)

        (near_edge,) = where(counts)
        of_near, entry = spread(pick(first_entry, pick(cell, near_edge)), pick(counts, near_edge))
        point = pick(near_edge, of_near)
        u, v = pick(u.flatten(), point).frac_(), pick(v.flatten(), point).frac_()
        ax, ay, bx, by, normal_x, normal_y, sense = pick(entries, entry)
        # Two edges reckon the side of a vertex that they share alike, so no path slips between them.
        passing = (bx * v).ge_(by * u).sub_((ax * v).ge_(ay * u))
        beyond = (normal_x * u).addcmul_(normal_y, v).gt_(1)
        return winding.scatter_add_(0, point, passing.mul_(beyond).mul_(sense)).view_as(x).bool()

    def _grid(self, origin: list[float], cell_m: float, columns: int, rows: int) -> tuple[Tensor, ...]:
        """By cell: its lowest node's winding number, its first entry and their count. Then the [7, entries].

        An entry is an edge in a cell, measured in cells from the node. All is float64 until then, so that a node's
        winding number and its entries agree on which side of an edge it lies.
        """
        edges = self.edges.double()
        ax, ay, bx, by = ((edges[axis] - origin[axis % 2]) / cell_m for axis in range(4))
        region = torch.repeat_interleave(self.region, self.edge_counts, output_size=len(ax))
        left, right = torch.minimum(ax, bx), torch.maximum(ax, bx)
        edge, column = spread(*_cells_between(left, right, columns))

        table = pick(torch.stack([ax, ay, bx, by, edges[4]]), edge)
        ax, ay, bx, by, sense = table
        ax -= column
        bx -= column
        dx, dy = bx - ax, by - ay
        upright = dx == 0
        enter = torch.where(upright, ay, ay + dy * (-ax / dx).clamp(0, 1))
        leave = torch.where(upright, by, ay + dy * ((1 - ax) / dx).clamp(0, 1))
        column += pick(region, edge) * columns

        crossing = ((bx > 0).float() - (ax > 0).float()) * sense.float()
        changes = crossing.new_zeros(self.regions * columns, rows + 1)
        changes.view(-1).scatter_add_(0, column * (rows + 1) + enter.ceil().clamp(0, rows).long(), crossing)
        windings = changes[:, :rows].cumsum(1).flatten()

        piece, row = spread(*_cells_between(torch.minimum(enter, leave), torch.maximum(enter, leave), rows))
        cell, order = (pick(column, piece) * rows + row).int().sort()
        ax, ay, bx, by, sense = pick(table, pick(piece, order))
        row = pick(row, order)
        ay, by = ay - row, by - row
        area = ax * by - ay * bx
        area = torch.where(area == 0, 1e-20, area)
        entries = torch.stack([ax, ay, bx, by, (by - ay) / area, (ax - bx) / area, sense]).float()
        counts = torch.zeros_like(windings, dtype=torch.long).index_add_(0, cell, torch.ones_like(order))
        return windings, counts.cumsum(0) - counts, counts, entries


def _cells_between(low: Tensor, high: Tensor, cells: int) -> tuple[Tensor, Tensor]:
    """The first of the cells 0 to `cells` - 1 that [low, high] touches, and how many it touches."""
    first = low.floor().clamp(0, cells)
    return first.long(), ((high.floor() + 1).clamp(0, cells) - first).long()
