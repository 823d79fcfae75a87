"""Objects around the car: as seen at one moment, as forecast, and as they really moved."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import shapely

from emplan_ros.core.geometry import Array, box_corners, rotate, to_local, to_world, wrap
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.scenes.roads import MAP_RADIUS
from emplan_ros.scoring import Objects
from emplan_ros.scoring.scene import DT, OBJECT_STEPS

STOPPED_SPEED = 0.05


class ObjectKind(IntEnum):
    STATIC = 0
    VEHICLE = 1
    PEDESTRIAN = 2
    BICYCLE = 3


_FORECAST_LIMITS = {ObjectKind.STATIC: 50, ObjectKind.VEHICLE: 50, ObjectKind.PEDESTRIAN: 25, ObjectKind.BICYCLE: 10}


@dataclass(frozen=True, eq=False)
class Boxes:
    """A objects at one moment, in the map's frame."""

    poses: Array  # [A, 3] centres
    sizes: Array  # [A, 2] length, width
    kinds: Array  # [A] Kind
    velocities: Array  # [A, 2]

    def __getitem__(self, index: Array) -> "Boxes":
        return Boxes(self.poses[index], self.sizes[index], self.kinds[index], self.velocities[index])

    @property
    def speeds(self) -> Array:
        """A static object stands still, whatever velocity was logged for it."""
        return np.where(self.kinds == ObjectKind.STATIC, 0.0, np.hypot(self.velocities[:, 0], self.velocities[:, 1]))

    def objects(self, poses: Array, ego_pose: Array) -> Objects:
        """For the scorer: these boxes moving through [51, A, 3] poses in the map's frame."""
        return Objects(
            to_local(ego_pose, poses), self.sizes, self.kinds != ObjectKind.STATIC, self.speeds <= STOPPED_SPEED
        )


def footprints(poses: Array, vehicle: Vehicle) -> Array:
    """Shapely polygons of the car with its rear axle at [..., 3] poses."""
    side = vehicle.width / 2
    corners = np.array([[vehicle.front, side], [-vehicle.rear, side], [-vehicle.rear, -side], [vehicle.front, -side]])
    return np.asarray(shapely.polygons(rotate(corners, poses[..., None, 2]) + poses[..., None, :2]))


def nearest(boxes: Boxes, ego_pose: Array, vehicle: Vehicle = Vehicle()) -> Boxes:
    """What PDM-Closed looks at: the nearest of each kind, in order of kind and distance."""
    distances = np.hypot(*(boxes.poses[:, :2] - to_world(ego_pose, np.array([vehicle.axle_to_centre, 0]))).T)
    order = np.argsort(distances, kind="stable")
    order = order[distances[order] <= MAP_RADIUS]
    return boxes[np.concatenate([order[boxes.kinds[order] == kind][:most] for kind, most in _FORECAST_LIMITS.items()])]


def touching(boxes: Boxes, ego_pose: Array, vehicle: Vehicle = Vehicle()) -> Array:
    """[A] whether each box touches the car."""
    shapes = shapely.polygons(box_corners(boxes.poses, boxes.sizes))
    return np.asarray(shapely.intersects(footprints(ego_pose, vehicle), shapes))


def forecast(boxes: Boxes) -> Array:
    """[51, A, 3] poses at constant speed along each heading, or against it, refreshed every other step."""
    along = np.stack([np.cos(boxes.poses[:, 2]), np.sin(boxes.poses[:, 2]), np.zeros(len(boxes.poses))], axis=-1)
    speeds = np.where((along[:, :2] * boxes.velocities).sum(-1) > 0, 1, -1) * boxes.speeds
    times = np.arange(OBJECT_STEPS) // 2 * 2 * DT
    poses: Array = boxes.poses + times[:, None, None] * (speeds[:, None] * along)
    return poses


def first_sightings(frames: Sequence[Boxes], ids: Sequence[Sequence[Hashable]]) -> tuple[Boxes, Array]:
    """Each track as it was first seen, in that order, and the track of every sighting."""
    column_of: dict[Hashable, int] = {}
    columns = np.array([column_of.setdefault(track, len(column_of)) for frame in ids for track in frame], int)
    seen = Boxes(*(np.concatenate([vars(frame)[name] for frame in frames]) for name in vars(frames[0])))
    return seen[np.unique(columns, return_index=True)[1]], columns


def tracks(
    frames: Sequence[Boxes],
    ids: Sequence[Sequence[Hashable]],
    ego_pose: Array,
    *,
    glimpses_stay: bool = True,
    steps: int = OBJECT_STEPS,
) -> Objects:
    """How objects moved, from sightings spread evenly over the first `steps`, with each frame's track ids.

    An object exists from its first sighting to its last. In NAVSIM, one that is seen once stands there throughout.
    """
    first, columns = first_sightings(frames, ids)
    count, every = len(frames), np.arange(len(first.kinds))
    poses = np.full((count + 1, len(every), 3), np.nan)  # the extra frame stands for "no such sighting"
    poses[np.repeat(np.arange(count), [len(frame) for frame in ids]), columns] = np.concatenate(
        [each.poses for each in frames]
    )
    sighted, frame = np.isfinite(poses[:-1, :, 0]), np.arange(count)[:, None]

    at = np.arange(steps) * (count - 1) / (steps - 1)
    before = np.maximum.accumulate(np.where(sighted, frame, -1))[np.floor(at).astype(int)]
    after = np.minimum.accumulate(np.where(sighted, frame, count)[::-1])[::-1][np.ceil(at).astype(int)]
    start = poses[before, every]
    change = poses[after, every] - start
    change[..., 2] = wrap(change[..., 2])
    moved = start + change * ((at[:, None] - before) / np.maximum(after - before, 1))[..., None]
    if glimpses_stay:
        once = sighted.sum(0) == 1
        moved[:, once] = first.poses[once]
    return first.objects(np.concatenate([moved, np.full((OBJECT_STEPS - steps, len(every), 3), np.nan)]), ego_pose)
