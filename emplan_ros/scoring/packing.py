"""From scenes to the arrays that the compiled rules read."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from emplan_ros.core.geometry import Array
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.scoring import cpu
from emplan_ros.scoring.areas import RED
from emplan_ros.scoring.batch import SceneBatch
from emplan_ros.scoring.bicycle import Body
from emplan_ros.scoring.reactive import Fleet, rail_table
from emplan_ros.scoring.scene import SECTORS, SIGHT_TIMES, Extended, Scene, Traffic

_NOT_EXTENDED = Extended()


def pack(scenes: Sequence[Scene], vehicle: Vehicle, v2: bool, traffic: Sequence[Traffic] = ()) -> SceneBatch:
    """`traffic` is given for each scene where it is reactive."""
    extras = [scene.extended if v2 and scene.extended else _NOT_EXTENDED for scene in scenes]
    objects, lines = [scene.objects for scene in scenes], [scene.stop_lines for scene in scenes]
    sights = [scene.sight for scene in scenes if scene.sight]
    counts = [
        [len(scene.objects.sizes), len(extra.history), len(scene.stop_lines.ends), len(extra.red.T), bool(scene.sight)]
        for scene, extra in zip(scenes, extras, strict=True)
    ]

    polygons = [each for scene, extra in zip(scenes, extras, strict=True) for each in (scene.polygons, extra.red_lanes)]
    polygon_counts = np.array([len(each.areas) for each in polygons])
    areas = _join(polygons, "areas") & np.uint8((1 << RED) - 1)
    areas[np.repeat(np.arange(len(polygons)) % 2 == 1, polygon_counts)] = 1 << RED
    vertices, ring_sizes, ring_counts = (_join(polygons, name) for name in ("vertices", "ring_sizes", "ring_counts"))

    poses = _join(objects, "poses", axis=1)
    if traffic:
        poses[0, ~_join(traffic, "present")] = np.nan
        poses[1:, _join(traffic, "vehicles")] = np.nan
    facts = np.column_stack([_join(objects, "sizes") / 2, _join(objects, "dynamic"), _join(objects, "stopped")])
    return SceneBatch(
        v2=v2,
        reactive=bool(traffic),
        body=Body.of(vehicle),
        starts=np.column_stack(
            [_stack(scenes, "velocity"), _stack(scenes, "acceleration"), _stack(scenes, "steering")]
        ),
        firsts=_firsts(counts),
        areas=cpu.index_areas(vertices, ring_sizes, ring_counts, areas, polygon_counts.reshape(-1, 2).sum(1)),
        lines=cpu.index_lines(_join(scenes, "centerline"), np.array([len(scene.centerline) for scene in scenes])),
        tracks=cpu.index_tracks(poses, facts.astype(float)),
        history=_join(extras, "history"),
        stop_lines=_join(lines, "ends"),
        red_lines=np.ascontiguousarray(_join(lines, "red", axis=1).T, np.uint8),
        red_lanes=np.ascontiguousarray(_join(extras, "red", axis=1).T, np.uint8),
        sight_poses=_stack(sights, "poses", np.float32).reshape(-1, len(SIGHT_TIMES), 3),
        sight_ranges=_stack(sights, "ranges", np.uint8).reshape(-1, len(SIGHT_TIMES), SECTORS),
    )


def pack_traffic(traffic: Sequence[Traffic]) -> Fleet:
    rails, sizes = rail_table(_join(traffic, "lanes"), _join(traffic, "lane_sizes"))
    firsts = _firsts([[len(each.driven), len(each.parked)] for each in traffic])
    driven, parked, starts = (_join(traffic, name) for name in ("driven", "parked", "starts"))
    return Fleet(firsts, driven, parked, starts, np.append(0, sizes.cumsum()), rails)


def _join(parts: Iterable[Any], name: str, axis: int = 0) -> Array:
    return np.concatenate([getattr(part, name) for part in parts], axis)


def _stack(parts: Iterable[Any], name: str, dtype: Any = float) -> Array:
    return np.array([getattr(part, name) for part in parts], dtype)


def _firsts(counts: list[list[int]]) -> Array:
    return np.cumsum([[0] * len(counts[0]), *counts], axis=0)
