"""The points of a PointCloud2."""

from typing import Any

import numpy as np

from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import Array

MAX_POINTS = 300_000  # a 128-beam sweep has 262,144
MAX_CLOUD_POINTS = 10_000_000  # more is a map, and no sweep
_FLOATS = {7: "f4", 8: "f8"}  # by PointField's datatype


def read_cloud(message: Any, most: int = MAX_POINTS) -> Array:
    """Float32 [N, 3] x, y, z in the message's frame, less the beams without a return. Beyond `most`, a random part."""
    count = message.width * message.height
    if not count:
        return np.zeros((0, 3), np.float32)
    if count > MAX_CLOUD_POINTS:
        raise InputError(f"the cloud has {count:,} points, over the limit of {MAX_CLOUD_POINTS:,}; give single sweeps")
    fields = {field.name: field for field in message.fields if field.datatype in _FLOATS}
    if not fields.keys() >= set("xyz"):
        names = ", ".join(field.name for field in message.fields) or "none"
        raise InputError(f"the cloud needs floating-point fields x, y and z, and has {names}")
    try:
        rows = _view(message, [fields[name] for name in "xyz"])
    except ValueError:
        shape = f"{message.width}x{message.height} points of {message.point_step} bytes"
        raise InputError(f"the cloud's fields and {len(message.data)} bytes do not make {shape}") from None
    if count > most:  # a stride would keep whole beams and drop the others
        rows = rows[np.random.default_rng(0).choice(count, most, replace=False, shuffle=False)]
    points = np.array([rows[name] for name in "xyz"], np.float32)
    returned = np.isfinite(points).all(0) & (points != 0).any(0)
    return (points if returned.all() else points.take(np.flatnonzero(returned), axis=1)).T


def _view(message: Any, fields: list[Any]) -> Array:
    """A record a point. The pointcloud2 library would do this, but cannot be imported beside Humble's NumPy."""
    names, offsets = [field.name for field in fields], [field.offset for field in fields]
    formats = ["<>"[bool(message.is_bigendian)] + _FLOATS[field.datatype] for field in fields]
    point = np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": message.point_step})
    # Many drivers leave row_step at zero, or stale after filtering.
    lines = np.frombuffer(message.data, np.uint8).reshape(message.height, -1)
    packed = np.ascontiguousarray(lines[:, : message.width * message.point_step])
    return packed.view(point).reshape(message.width * message.height)
