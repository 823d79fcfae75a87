"""A sample as a row of an Arrow table."""

import itertools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import cv2
import msgspec
import numpy as np
import pyarrow as pa
import safetensors.numpy

from emplan_ros.core.geometry import Array
from emplan_ros.core.plan import WAYPOINTS
from emplan_ros.dataset.lesson import Lesson
from emplan_ros.dataset.sample import Sample
from emplan_ros.scoring.scene import Scene

BEV_SHAPE = (128, 256)
SCHEMA = pa.schema(
    [(name, pa.string()) for name in ("token", "log", "split")]
    + [(name, pa.list_(pa.float32())) for name in ("status", "expert", "reference")]
    + [(name, pa.large_binary()) for name in ("strip", "bev", "scene", "lesson", "past", "cloud", "scene_v2")]
    + [("origin", pa.list_(pa.float64())), ("earlier_cloud", pa.large_binary())]
)
_CLOUDS = ("cloud", "earlier_cloud")
_ZSTD = pa.Codec("zstd", 1)
_LESSONS = msgspec.msgpack.Decoder(Lesson)


def to_row(sample: Sample, strip_size: tuple[int, int]) -> dict[str, Any]:
    """Raises ValueError for a sample that training could not use."""
    pictures = 2 if np.shape(sample.strip)[2:] == (6,) else 1  # with the earlier one
    strip = _checked("strip", sample.strip, np.uint8, (*strip_size[::-1], 3 * pictures))
    row: dict[str, Any] = {"token": sample.token, "log": sample.log, "split": sample.split}
    row["strip"] = _compress(_residuals(np.vstack(np.dsplit(strip, pictures))))
    # With those may come a cruising speed or a target point.
    longer = pictures == 2 and np.shape(sample.status) in [(9,), (10,)]
    row["status"] = _checked("status", sample.status, np.float32, np.shape(sample.status) if longer else (8,))
    for name, trajectory in (("expert", sample.expert), ("reference", sample.reference)):
        if trajectory is not None:
            row[name] = _checked(name, trajectory, np.float32, (WAYPOINTS, 3)).ravel()
    if sample.bev is not None:
        row["bev"] = _compress(_checked("bev", sample.bev, np.uint8, BEV_SHAPE).tobytes())
    arrays = sample.scene.to_arrays() if sample.scene else {}
    if arrays:
        row["scene"] = _compress(safetensors.numpy.save(arrays))
    if sample.scene_v2:  # without what it shares with the other, such as the map
        own = {key: array for key, array in sample.scene_v2.to_arrays().items() if not _same(array, arrays.get(key))}
        row["scene_v2"] = _compress(safetensors.numpy.save(own))
    if sample.origin is not None:
        row["origin"] = _checked("origin", sample.origin, np.float64, (4,))
    if lesson := sample.lesson:
        row["lesson"] = msgspec.msgpack.encode(replace(lesson, past=(), cloud=None, earlier_cloud=None))
        past = [_checked("strip", earlier, np.uint8, strip.shape) for earlier in lesson.past]
        row["past"] = _compress(_residuals(np.concatenate(past))) if past else None
        for name in _CLOUDS:
            if (cloud := getattr(lesson, name)) is not None:
                row[name] = _compress(_checked(name, cloud, np.float16, (len(cloud), 3)).tobytes())
    return row


def from_row(row: Mapping[str, Any], strip_size: tuple[int, int]) -> Sample:
    """The inverse of `to_row`, from Arrow scalars."""
    expert, reference = (
        np.array(row[name].values).reshape(WAYPOINTS, 3) if row[name].is_valid else None
        for name in ("expert", "reference")
    )
    strip, bev = (_decompress(row[name]) for name in ("strip", "bev"))
    scene, scene_v2 = (
        safetensors.numpy.load(_decompress(row[name]).to_pybytes()) if row[name].is_valid else {}
        for name in ("scene", "scene_v2")
    )
    return Sample(
        row["token"].as_py(),
        row["log"].as_py(),
        row["split"].as_py(),
        _side_by_side(_from_residuals(strip, strip_size[0], -1).reshape(-1, *strip_size[::-1], 3)),
        np.array(row["status"].values),
        expert,
        None if bev is None else np.frombuffer(bev, np.uint8).reshape(BEV_SHAPE),
        Scene.from_arrays(scene) if scene else None,
        reference,
        _whole_lesson(row, *strip_size) if row["lesson"].is_valid else None,
        Scene.from_arrays(scene | scene_v2) if scene_v2 else None,
        np.array(row["origin"].values) if row["origin"].is_valid else None,
    )


def _same(array: Array, other: Array | None) -> bool:
    return other is not None and np.array_equal(array, other)


def _side_by_side(pictures: Array) -> Array:
    return np.asarray(pictures[0] if len(pictures) == 1 else cv2.merge(list(pictures)))


def lesson_from(cell: Any) -> Lesson:
    """Without its pictures and clouds."""
    return _LESSONS.decode(cell.as_buffer())


def cloud_from(cell: Any) -> Array:
    return np.frombuffer(_decompress(cell), np.float16).reshape(-1, 3).astype(np.float32)


def _whole_lesson(row: Mapping[str, Any], width: int, height: int) -> Lesson:
    past = _decompress(row["past"])
    strips = () if past is None else _from_residuals(past, width, -1).reshape(-1, height, width, 3)
    cloud, earlier = (cloud_from(row[name]) if row[name].is_valid else None for name in _CLOUDS)
    return replace(lesson_from(row["lesson"]), past=tuple(strips), cloud=cloud, earlier_cloud=earlier)


def _checked(name: str, values: Array, dtype: Any, shape: tuple[int, ...]) -> Array:
    array: Array = np.asarray(values).astype(dtype, casting="same_kind" if name == "strip" else "unsafe", copy=False)
    if array.shape != shape:
        raise ValueError(f"its {name} has shape {array.shape}, not {shape}")
    known = array
    while name == "expert" and len(known) > 1 and np.isnan(known[-1]).all():
        known = known[:-1]
    if array.dtype.kind == "f" and not np.isfinite(known).all():
        raise ValueError(f"its {name} holds a number that is not finite")
    return array


def _residuals(strip: Array) -> bytes:
    """Red and blue less green, and each row less the one above: smaller than PNG, and faster to undo."""
    red, green, blue = np.moveaxis(strip, -1, 0)
    planes = np.stack([red - green, green, blue - green], axis=1)
    return np.diff(planes, axis=0, prepend=np.uint8(0)).tobytes()


def _from_residuals(residuals: Any, width: int, height: int) -> Array:
    planes = np.frombuffer(residuals, np.uint8).reshape(height, 3, width)
    for above, below in itertools.pairwise(planes):  # cumsum along this axis is not vectorised
        below += above
    green = planes[:, 1]
    return cv2.merge([planes[:, 0] + green, green, planes[:, 2] + green])


def _compress(data: bytes) -> bytes:
    packed: bytes = _ZSTD.compress(data, asbytes=True)
    return len(data).to_bytes(4, "little") + packed


def _decompress(cell: Any) -> Any:
    if not cell.is_valid:
        return None
    data = cell.as_buffer()
    return _ZSTD.decompress(data[4:], int.from_bytes(data[:4].to_pybytes(), "little"))
