"""The points of a PointCloud2."""

from typing import Any

import numpy as np
import pointcloud2

from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import Array

MAX_POINTS = 300_000  # a 128-beam sweep has 262,144
_FLOATS = (pointcloud2.PointField.FLOAT32, pointcloud2.PointField.FLOAT64)


def read_cloud(message: Any, most: int = MAX_POINTS) -> Array:
    """Float32 [N, 3] x, y, z in the message's frame, less the beams without a return. Beyond `most`, a random part."""
    count = message.width * message.height
    if not count:
        return np.zeros((0, 3), np.float32)
    # The other fields are hidden from the library, which refuses a cloud for PCL's padding or a 64-bit stamp.
    fields = {field.name: field for field in message.fields if field.datatype in _FLOATS}
    if not fields.keys() >= set("xyz"):
        names = ", ".join(field.name for field in message.fields) or "none"
        raise InputError(f"the cloud needs floating-point fields x, y and z, and has {names}")
    cloud = pointcloud2.PointCloud2(
        message.header,
        message.height,
        message.width,
        [pointcloud2.PointField(name, fields[name].offset, fields[name].datatype) for name in "xyz"],
        message.is_bigendian,
        message.point_step,
        len(message.data) // message.height,  # many drivers leave row_step at zero, or stale after filtering
        message.data,
        is_dense=False,
    )
    try:
        rows = pointcloud2.read_points(cloud)
    except ValueError:
        shape = f"{message.width}x{message.height} points of {message.point_step} bytes"
        raise InputError(f"the cloud's fields and {len(message.data)} bytes do not make {shape}") from None
    if count > most:  # a stride would keep whole beams and drop the others
        rows = rows[np.random.default_rng(0).choice(count, most, replace=False, shuffle=False)]
    x, y, z = (rows[name].astype(np.float32) for name in "xyz")
    returned = np.isfinite(x) & np.isfinite(y) & np.isfinite(z) & ((x != 0) | (y != 0) | (z != 0))
    return np.stack([x[returned], y[returned], z[returned]], -1)
