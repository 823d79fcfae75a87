"""What a trajectory is judged against: plain arrays in the ego frame."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from enum import IntFlag
from typing import Any

import numpy as np

from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import Array

DT = 0.1  # seconds a step
STEPS = 41  # of the ego car: 0 to 4 s
OBJECT_STEPS = 51  # time to collision looks up to a second further
MAX_NUMBER = 1e5  # a larger coordinate is a map's, and would be rounded to centimetres or worse
SIGHT_STRIDE, SECTORS, SIGHT_UNIT_M = 2, 360, 0.25
SIGHT_TIMES = DT * np.arange(0, STEPS, SIGHT_STRIDE)


class Area(IntFlag):
    """What a polygon is to the rules. It can be several of these at once."""

    DRIVABLE = 1
    LANE = 2
    ON_ROUTE = 4
    INTERSECTION = 8
    SEEN = 16  # surely drivable, in a scene with a `sight`


@dataclass(frozen=True, eq=False)
class Polygons:
    """P polygons made of R open rings with V vertices. Orientation is free; rings after a polygon's first are holes."""

    vertices: Array  # [V, 2]
    ring_sizes: Array  # [R] vertices in each ring
    ring_counts: Array  # [P] rings in each polygon
    areas: Array  # [P] Area flags

    def __post_init__(self) -> None:
        _conform(self, "vertices", np.float32, -1, 2)
        _conform(self, "ring_sizes", np.int32, -1)
        _conform(self, "ring_counts", np.int32, -1)
        _conform(self, "areas", np.uint8, len(self.ring_counts))
        if self.ring_sizes.sum() != len(self.vertices) or self.ring_counts.sum() != len(self.ring_sizes):
            raise InputError("Polygons: ring_sizes must add up to the vertices, and ring_counts to the rings.")
        if (self.ring_sizes < 3).any() or (self.ring_counts < 1).any():
            raise InputError("Polygons: every polygon needs a ring, and every ring three vertices or more.")

    @classmethod
    def from_rings(cls, polygons: Iterable[tuple[Area, Sequence[Array]]]) -> "Polygons":
        """From (area, [outline, hole, ...]) pairs. Each ring is [n, 2], closed or not."""
        pairs = list(polygons)
        rings = [np.asarray(ring) for _, rings in pairs for ring in rings]
        rings = [ring[:-1] if len(ring) > 3 and (ring[0] == ring[-1]).all() else ring for ring in rings]
        return cls(
            np.concatenate(rings) if rings else np.zeros((0, 2)),
            np.array([len(ring) for ring in rings]),
            np.array([len(rings) for _, rings in pairs]),
            np.array([area for area, _ in pairs]),
        )

    def rings(self) -> list[tuple[Area, list[Array]]]:
        """The inverse of `from_rings`."""
        rings = iter(np.split(self.vertices, np.cumsum(self.ring_sizes)[:-1]))
        pairs = zip(self.areas.tolist(), self.ring_counts, strict=True)
        return [(Area(area), [next(rings) for _ in range(count)]) for area, count in pairs]


@dataclass(frozen=True, eq=False)
class Objects:
    """A boxes, over the next five seconds."""

    poses: Array = field(default_factory=lambda: np.zeros((OBJECT_STEPS, 0, 3)))  # [51, A, 3] centres; NaN if absent
    sizes: Array = field(default_factory=lambda: np.zeros((0, 2)))  # [A, 2] length, width
    dynamic: Array = field(default_factory=lambda: np.zeros(0))  # [A] a vehicle, pedestrian or bicycle
    stopped: Array = field(default_factory=lambda: np.zeros(0))  # [A] not dynamic, or at most 0.05 m/s when first seen

    def __post_init__(self) -> None:
        _conform(self, "sizes", np.float32, -1, 2)
        _conform(self, "poses", np.float32, OBJECT_STEPS, len(self.sizes), 3, nan_allowed=True)
        _conform(self, "dynamic", np.bool_, len(self.sizes))
        _conform(self, "stopped", np.bool_, len(self.sizes))
        if (self.sizes < 0).any():
            raise InputError("Objects.sizes holds a negative length or width.")


@dataclass(frozen=True, eq=False)
class StopLines:
    """S stop lines. Each runs from the left of the traffic that it stops to the right."""

    ends: Array = field(default_factory=lambda: np.zeros((0, 2, 2)))  # [S, left and right, xy]
    red: Array = field(default_factory=lambda: np.zeros((STEPS, 0)))  # [41, S]

    def __post_init__(self) -> None:
        _conform(self, "ends", np.float32, -1, 2, 2)
        _conform(self, "red", np.bool_, STEPS, len(self.ends))


@dataclass(frozen=True, eq=False)
class Sight:
    """How far a LiDAR saw in each direction, at SIGHT_TIMES. Sectors run counter-clockwise from straight behind it."""

    poses: Array  # [21, 3]
    ranges: Array  # [21, SECTORS] in SIGHT_UNIT_M
    disputed: Array | None = None  # [1] whether the driver fails time to collision here, which then judges nobody

    def __post_init__(self) -> None:
        _conform(self, "poses", np.float32, len(SIGHT_TIMES), 3)
        _conform(self, "ranges", np.uint8, len(SIGHT_TIMES), SECTORS)
        if self.disputed is not None:
            _conform(self, "disputed", np.bool_, 1)


@dataclass(frozen=True, eq=False)
class Traffic:
    """How a scene's A objects react to the car. D vehicles are driven and K are parked; any other vanishes."""

    vehicles: Array  # [A] whether each is one. The rest move as logged
    present: Array  # [A] whether it was logged in the current frame
    parked: Array  # [K] objects that stand where they are, unless another vehicle does
    driven: Array  # [D] objects, in the order in which they are moved
    starts: Array  # [D, 6] x, y and heading on the lane, arc length along it, speed, target speed
    lanes: Array  # [V, 2] the baselines that they follow, without repeated vertices
    lane_sizes: Array  # [D] vertices in each

    def __post_init__(self) -> None:
        for name in ("vehicles", "present"):
            _conform(self, name, np.bool_, len(self.vehicles))
        _conform(self, "parked", np.int32, -1)
        _conform(self, "driven", np.int32, -1)
        _conform(self, "starts", np.float64, len(self.driven), 6)
        _conform(self, "lanes", np.float64, -1, 2)
        _conform(self, "lane_sizes", np.int32, len(self.driven))
        indices = np.concatenate([self.parked, self.driven])
        if ((indices < 0) | (indices >= len(self.vehicles))).any() or (self.starts[:, 5] <= 0).any():
            raise InputError("Traffic: `parked` and `driven` must index the objects, and target speeds be positive.")
        moves = np.delete(np.diff(self.lanes, axis=0).any(1), self.lane_sizes.cumsum()[:-1] - 1)
        if self.lane_sizes.sum() != len(self.lanes) or (self.lane_sizes < 3).any() or not moves.all():
            raise InputError("Traffic: lane_sizes must add up to the vertices, three or more a lane, none repeated.")


@dataclass(frozen=True, eq=False)
class Extended:
    """What NAVSIM v2's rules need beside v1's."""

    history: Array = field(default_factory=lambda: np.zeros((0, 3)))  # [H, 3] past heading and acceleration, at 10 Hz
    red_lanes: Polygons = field(default_factory=lambda: Polygons.from_rings([]))  # R lanes behind a light
    red: Array = field(default_factory=lambda: np.zeros((STEPS, 0)))  # [41, R] when that is red
    reference: Array | None = None  # a [41, 3] plan. Without one, EP compares with the scene's `reference_progress`
    human: Array | None = None  # a [41, 3] plan. Without one, nothing is forgiven
    traffic: Traffic | None = None

    def __post_init__(self) -> None:
        _conform(self, "history", np.float64, -1, 3)
        _conform(self, "red", np.bool_, STEPS, len(self.red_lanes.areas))
        for name in ("reference", "human"):
            if getattr(self, name) is not None:
                _conform(self, name, np.float64, STEPS, 3)


@dataclass(frozen=True, eq=False)
class Scene:
    """The world around the car, whose rear axle is at the origin and which faces along x."""

    velocity: Array  # [2]
    acceleration: Array  # [2]
    polygons: Polygons
    centerline: Array  # [M >= 2, 2] of the route; progress is measured along it
    objects: Objects = field(default_factory=Objects)
    reference_progress: float = 0.0  # metres that a reference planner makes, times its NC and DAC
    stop_lines: StopLines = field(default_factory=StopLines)
    steering: float = 0.0  # front wheel angle. NAVSIM starts at 0, even in the middle of a turn
    sight: Sight | None = None  # of a scene that was only partly observed: see `known_scores`
    extended: Extended | None = None  # for EPDMS

    def __post_init__(self) -> None:
        _conform(self, "velocity", np.float64, 2)
        _conform(self, "acceleration", np.float64, 2)
        _conform(self, "centerline", np.float32, -1, 2)
        if len(self.centerline) < 2:
            raise InputError("Scene.centerline needs two vertices or more.")
        if not np.isfinite([self.reference_progress, self.steering]).all():
            raise InputError("Scene.reference_progress and Scene.steering must be finite.")
        if self.extended and self.extended.traffic and len(self.extended.traffic.vehicles) != len(self.objects.sizes):
            raise InputError("Scene.extended.traffic must describe each of the scene's objects.")

    def to_arrays(self) -> dict[str, Array]:
        """One-dimensional arrays, with the same keys and types for every scene, and more for each optional part."""
        numbers = np.array([*self.velocity, *self.acceleration, self.steering, self.reference_progress])
        parts = {key: array for key, array in _flattened(self, "").items() if key not in ("velocity", "acceleration")}
        return {**parts, "numbers": numbers}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "Scene":
        """The inverse of `to_arrays`."""
        numbers = arrays["numbers"]
        steering, progress = numbers[4:].tolist()
        return cls(numbers[:2], numbers[2:4], steering=steering, reference_progress=progress, **_restored(arrays, ""))


_PARTS: dict[str, type] = {
    "polygons": Polygons,
    "objects": Objects,
    "stop_lines": StopLines,
    "sight": Sight,
    "extended": Extended,
    "extended.red_lanes": Polygons,
    "extended.traffic": Traffic,
}
_SHAPES = {  # of the arrays that have several dimensions
    **dict.fromkeys(["centerline", "polygons.vertices", "objects.sizes"], (-1, 2)),
    **dict.fromkeys(["extended.red_lanes.vertices", "extended.traffic.lanes"], (-1, 2)),
    **dict.fromkeys(["sight.poses", "extended.history", "extended.reference", "extended.human"], (-1, 3)),
    **dict.fromkeys(["stop_lines.red", "extended.red"], (STEPS, -1)),
    "objects.poses": (OBJECT_STEPS, -1, 3),
    "stop_lines.ends": (-1, 2, 2),
    "sight.ranges": (-1, SECTORS),
    "extended.traffic.starts": (-1, 6),
}


def disputed(scenes: Sequence[Scene]) -> Array:
    """[scenes, 1]: where the driver fails time to collision, so that PDMS holds it against nobody."""
    return np.array([[bool(scene.sight and scene.sight.disputed)] for scene in scenes])


def _flattened(part: Any, prefix: str) -> dict[str, Array]:
    arrays = {}
    for item in fields(part):
        value, key = getattr(part, item.name), prefix + item.name
        if isinstance(value, np.ndarray):
            arrays[key] = value.ravel()
        elif is_dataclass(value):
            arrays |= _flattened(value, f"{key}.")
    return arrays


def _restored(arrays: Mapping[str, Array], prefix: str) -> dict[str, Any]:
    """The fields of the part whose keys begin with `prefix`."""
    keys = {prefix + key[len(prefix) :].partition(".")[0] for key in arrays if key.startswith(prefix)} - {"numbers"}
    return {
        key[len(prefix) :]: (
            _PARTS[key](**_restored(arrays, f"{key}.")) if key in _PARTS else arrays[key].reshape(_SHAPES.get(key, -1))
        )
        for key in keys
    }


def _conform(owner: object, name: str, dtype: Any, *shape: int, nan_allowed: bool = False) -> None:
    """Give a field of a frozen dataclass its type, and check its shape (-1 is any size) and its numbers."""
    array = np.asarray(getattr(owner, name), dtype=dtype, order="C")
    label = f"{type(owner).__name__}.{name}"
    if array.ndim != len(shape) or any(want not in (-1, got) for want, got in zip(shape, array.shape, strict=True)):
        raise InputError(f"{label} has shape {list(array.shape)}; it must be {list(shape)}, where -1 is any size.")
    if array.dtype.kind == "f" and (abs(array) >= MAX_NUMBER if nan_allowed else ~(abs(array) < MAX_NUMBER)).any():
        raise InputError(f"{label} holds NaN, infinity or a number beyond {MAX_NUMBER:.0f}. Give it in the ego frame.")
    object.__setattr__(owner, name, array)
