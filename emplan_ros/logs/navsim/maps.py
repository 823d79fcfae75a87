"""nuPlan's city maps."""

from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyogrio.errors
import pyogrio.raw
import pyproj
import shapely

from emplan_ros.core.errors import InputError
from emplan_ros.scenes.roads import Block, Lane, RoadMap

INDEX = "nuplan-maps-v1.0.json"


class _City(msgspec.Struct):
    version: str


def load_map(maps: Path, location: str) -> RoadMap:
    """A city's map, which a process reads and indexes only once."""
    location = "us-nv-las-vegas-strip" if location == "las_vegas" else location
    try:
        cities = msgspec.json.decode((maps / INDEX).read_bytes(), type=dict[str, _City])
    except (OSError, msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{maps / INDEX} cannot be read ({error}). Set NUPLAN_MAPS_ROOT to nuPlan's maps.") from error
    if location not in cities:
        raise InputError(f"{maps / INDEX} has no map of {location}. Download nuPlan's maps again.")
    path = maps / location / cities[location].version / "map.gpkg"
    if not path.is_file():
        raise InputError(f"{path} is missing. Download nuPlan's maps again.")
    try:
        return _read_map(path, path.stat().st_mtime_ns)
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, KeyError) as error:
        raise InputError(f"{path} is not a whole nuPlan map ({error}). Download it again.") from error


@lru_cache(maxsize=4)
def _read_map(path: Path, _modified_ns: int) -> RoadMap:
    meta, _, _, columns = pyogrio.raw.read(path, layer="meta")
    named = dict(zip(meta["fields"], columns, strict=True))
    projection = dict(zip(named["key"], named["value"], strict=True))["projectedCoordSystem"]

    def table(name: str, *fields: str) -> list[Any]:
        return _read_table(path, name, fields, projection)

    # Where an object has several rows, the devkit takes the first.
    paths = table("baseline_paths", "lane_fid", "lane_connector_fid")[::-1]
    lane_lines = {lane: line for _, line, lane, _ in paths}
    connector_lines = {connector: line for _, line, _, connector in paths}
    outlines = table("gen_lane_connectors_scaled_width_polygons", "lane_connector_fid")[::-1]
    connector_polygons = {connector: polygon for _, polygon, connector in outlines}

    # A lane with no baseline or outline cannot be part of a scene: the devkit fails on it.
    exits, connectors, lanes = defaultdict(list), defaultdict(list), defaultdict(list)
    fields = ("exit_lane_fid", "entry_lane_fid", "lane_group_connector_fid", "speed_limit_mps")
    for fid, sketch, source, target, block, limit in table("lane_connectors", *fields):
        if fid in connector_lines and fid in connector_polygons:
            baseline = shapely.get_coordinates(connector_lines[fid])
            connectors[block].append(Lane(fid, connector_polygons[fid], baseline, [target], limit, sketch))
            exits[source].append(fid)
    for fid, polygon, block, limit in table("lanes_polygons", "lane_group_fid", "speed_limit_mps"):
        if fid in lane_lines:
            lanes[block].append(Lane(fid, polygon, shapely.get_coordinates(lane_lines[fid]), exits[fid], limit))

    blocks, ways_in, ways_out = [], defaultdict(list), defaultdict(list)
    for fid, polygon, source, target in table("lane_group_connectors", "from_lane_group_fid", "to_lane_group_fid"):
        blocks.append(Block(fid, polygon, connectors[fid], True, [target], [source]))
        ways_out[source].append(fid)
        ways_in[target].append(fid)
    for fid, polygon in table("lane_groups_polygons"):
        blocks.append(Block(fid, polygon, lanes[fid], False, ways_out[fid], ways_in[fid]))
    surfaces = ([shape for _, shape in table(name)] for name in ("intersections", "walkways", "carpark_areas"))
    return RoadMap(blocks, *(shapely.get_parts(np.array(shapes, dtype=object)) for shapes in surfaces))


def _read_table(path: Path, name: str, fields: tuple[str, ...], projection: str) -> list[Any]:
    """Rows of (id, projected geometry, *fields). Ids are strings, and an empty cell is None."""
    meta, fids, blobs, columns = pyogrio.raw.read(path, layer=name, columns=fields, return_fids=True)
    transformer = pyproj.Transformer.from_crs(meta["crs"], projection, always_xy=True)
    shapes = shapely.transform(shapely.from_wkb(blobs), lambda xy: np.column_stack(transformer.transform(*xy.T)))
    named = dict(zip(meta["fields"], columns, strict=True))
    cells = [[_cell(field, value) for value in named[field].astype(float).tolist()] for field in fields]
    return [row for row in zip(map(str, fids), shapes, *cells, strict=True) if row[1] is not None]


def _cell(field: str, value: float) -> str | float | None:
    if np.isnan(value):
        return None
    return str(int(value)) if field.endswith("_fid") else value
