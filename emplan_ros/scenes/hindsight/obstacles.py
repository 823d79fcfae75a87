"""The obstacles in a run of sweeps. What stays is outlined with thin boxes; what comes or goes is tracked."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from emplan_ros.core.geometry import Array, interpolate, rotate, to_local
from emplan_ros.scenes.hindsight.grid import Grid
from emplan_ros.scenes.hindsight.kerbs import RoadSweep
from emplan_ros.scoring.scene import DT, OBJECT_STEPS, Objects

STAYS_S = 1.0  # a place that is taken for this long, and never seen empty, holds something that stands
EMPTY_MARGIN_M, EMPTY_RANGE_M = 0.7, 45.0
LOST_S = 0.7
WANDER_M = 0.8  # of the centre of something that stands and is seen from changing sides
TOP_SPEED, WALKING_SPEED = 35.0, 2.5
CAR_M = np.array([4.3, 1.8])  # the least size of something wide that moves fast, of which one side may be seen
SMALL_M, BICYCLE_M, LARGEST_M = 1.3, np.array([2.5, 1.3]), np.array([20.0, 3.5])
_ANGLES = np.radians(np.arange(0, 90, 3))
_AXES = np.array([[np.cos(_ANGLES), np.sin(_ANGLES)], [-np.sin(_ANGLES), np.cos(_ANGLES)]]).transpose(0, 2, 1)
_TIMES = DT * np.arange(OBJECT_STEPS)


@dataclass
class _Track:
    """Centres and velocities are complex numbers."""

    times: list[float] = field(default_factory=list)
    centres: list[complex] = field(default_factory=list)
    views: list[tuple[Array, Array]] = field(default_factory=list)  # its points, and where they were seen from
    seen_moving: int = 0  # in how many sweeps

    def expected(self, time: float) -> complex:
        back = -min(len(self.times), 4)
        velocity = (self.centres[-1] - self.centres[back]) / (self.times[-1] - self.times[back] or 1)
        return self.centres[-1] + velocity * (time - self.times[-1])


def find_obstacles(sweeps: Sequence[tuple[float, RoadSweep]], ego_pose: Array, grid: Grid) -> Objects:
    """From (seconds from now, sweep) pairs. A LiDAR tells no bollard from a child, so all count as road users."""
    points = [to_local(ego_pose, sweep.points) for _, sweep in sweeps]
    cells = [grid.cells(each) for each in points]
    standing = _standing(sweeps, cells, grid)
    near_standing = cv2.dilate(standing, np.ones((3, 3), np.uint8)).ravel()
    tracks: list[_Track] = []
    for (time, sweep), found, cell in zip(sweeps, points, cells, strict=True):
        loose = np.bincount(sweep.clusters, (cell >= 0) & (near_standing[cell] == 0))
        chosen = np.flatnonzero(loose > 0.3 * np.bincount(sweep.clusters))
        clusters = [found[sweep.clusters == each] for each in chosen]
        _follow(tracks, time, clusters, sweep.moving[chosen], to_local(ego_pose, sweep.pose[:2]))
    boxes = []
    for track in (track for track in tracks if len(track.times) > 2 and track.times[-1] > -DT):
        # Glimpses of a hedge or of a row of posts also make tracks, but no sweep sees them move.
        if track.seen_moving >= max(2, min(len(track.times) / 3, 4)):
            boxes.append(_boxed(track))
        elif np.std(track.centres) < WANDER_M:
            standing |= _mostly_taken(track, grid)

    ends = grid.edges(standing)
    dx, dy = (ends[:, 1] - ends[:, 0]).T
    walls = np.broadcast_to(np.c_[ends.mean(1), np.arctan2(dy, dx)], (OBJECT_STEPS, len(ends), 3))
    poses = np.concatenate([walls, *(poses[:, None] for poses, _, _ in boxes)], 1)
    sizes = np.vstack([np.c_[np.hypot(dx, dy), np.zeros(len(ends))], *(size for _, size, _ in boxes)])
    stopped = np.array([True] * len(ends) + [stopped for _, _, stopped in boxes])
    return Objects(poses, sizes, np.ones(len(sizes)), stopped)


def _standing(sweeps: Sequence[tuple[float, RoadSweep]], cells: list[Array], grid: Grid) -> Array:
    times = np.repeat([time for time, _ in sweeps], [len(each) for each in cells])
    every = np.concatenate(cells)
    taken, first = np.unique(every, return_index=True)
    last = len(every) - 1 - np.unique(every[::-1], return_index=True)[1]
    lasting = (times[last] - times[first] >= STAYS_S) & (taken >= 0)
    taken, places = taken[lasting], np.concatenate([sweep.points for _, sweep in sweeps])[first[lasting]]
    mask = grid.blank()
    mask.ravel()[taken[_times_empty(places, sweeps) < 2]] = 1
    return cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))


def _times_empty(places: Array, sweeps: Sequence[tuple[float, RoadSweep]]) -> Array:
    """How many sweeps saw through each of [N, 2] places, from near enough not to miss a thing there."""
    empty, places = np.zeros(len(places), int), places @ [1, 1j]
    for _, sweep in sweeps:
        empty += sweep.sees_through(places, EMPTY_MARGIN_M) & (abs(places - complex(*sweep.pose[:2])) < EMPTY_RANGE_M)
    return empty


def _mostly_taken(track: _Track, grid: Grid) -> Array:
    """A mask of where something that does not move was seen again and again."""
    cells = np.concatenate([np.unique(grid.cells(view)) for view, _ in track.views])
    taken, counts = np.unique(cells[cells >= 0], return_counts=True)
    mask = grid.blank()
    mask.ravel()[taken[counts >= 3]] = 1
    return mask


def _follow(tracks: list[_Track], time: float, clusters: list[Array], moving: Array, eye: Array) -> None:
    """Give each cluster to the track that expects it, or to a new one."""
    from scipy.optimize import linear_sum_assignment  # half a second, which a bag with no LiDAR need not wait

    if not clusters:
        return
    live = [track for track in tracks if time - track.times[-1] < LOST_S]
    centres = np.array([complex(*(points.min(0) + points.max(0))) / 2 for points in clusters])
    misses = abs(np.array([track.expected(time) for track in live])[:, None] - centres)
    counts = np.log([len(points) for points in clusters])
    unlike = abs(np.log([len(track.views[-1][0]) for track in live])[:, None] - counts)
    # A track of one sighting has no velocity yet.
    gates = np.array([2.5 if len(each.times) > 1 else TOP_SPEED * min(time - each.times[-1], 0.2) for each in live])
    allowed = misses < gates[:, None]
    costs = np.where(allowed, misses + unlike + (gates[:, None] > 2.5), 8)
    owners = {new: live[old] for old, new in zip(*linear_sum_assignment(costs), strict=True) if allowed[old, new]}
    for index, points in enumerate(clusters):
        if index not in owners:
            tracks.append(_Track())
        track = owners.get(index, tracks[-1])
        track.times.append(time)
        track.centres.append(centres[index])
        track.views.append((points, eye))
        track.seen_moving += int(moving[index])


def _boxed(track: _Track) -> tuple[Array, Array, bool]:
    """A track's [51, 3] poses, its size, and whether it stands when first seen."""
    times, centres, every = np.array(track.times), np.array(track.centres), np.arange(len(track.times))
    before, after = np.maximum(every - 2, 0), np.minimum(every + 2, len(times) - 1)
    velocities = (centres[after] - centres[before]) / (times[after] - times[before])
    fast = np.flatnonzero(abs(velocities) > WALKING_SPEED)
    views, eyes = zip(*track.views, strict=True)
    points, counts = np.concatenate(views), np.array([len(view) for view in views])

    def bounds(headings: Array) -> list[Array]:
        turned = rotate(points, -np.repeat(headings, counts))
        return [extreme.reduceat(turned, counts.cumsum() - counts) for extreme in (np.minimum, np.maximum)]

    # Its sides tell its heading up to a right angle, unless it is small. Its course tells the rest.
    low, high = bounds(np.zeros(len(times)))
    large = (high - low).max(1) > SMALL_M
    sides = np.array([_side_angle(view) if big else np.nan for view, big in zip(views, large, strict=True)])
    if len(fast):
        courses = np.angle(velocities)[fast[abs(every[:, None] - fast).argmin(1)]]
    else:
        courses = np.full(len(times), np.nan_to_num(sides[counts.argmax()]))
    with np.errstate(invalid="ignore"):  # NumPy 1.21 warns of the remainder of NaN
        headings = courses + np.nan_to_num((sides - courses + np.pi / 4) % (np.pi / 2) - np.pi / 4)

    low, high = bounds(headings)
    size = np.sort(high - low, axis=0)[int(0.8 * len(times))]
    if len(fast) > 4:
        size = np.clip(size, CAR_M * (size > BICYCLE_M).any(), LARGEST_M)
    # What is not seen of it lies on the side away from the LiDAR.
    eye = rotate(np.array(eyes), -headings)
    middles = np.where(eye < low, low + size / 2, np.where(eye > high, high - size / 2, (low + high) / 2))
    poses = interpolate(_TIMES, times, np.column_stack([rotate(middles, headings), headings]))
    poses[(times[0] - 1.5 * DT > _TIMES) | (times[-1] + 1.5 * DT < _TIMES)] = np.nan
    return poses, size, bool(abs(velocities[np.searchsorted(times, -DT)]) < 0.4)


def _side_angle(points: Array) -> float:
    """The turn, up to a right angle, of the box whose sides the points hug most closely."""
    along = _AXES @ points[:: len(points) // 40 + 1].T
    low, high = along.min(2, keepdims=True), along.max(2, keepdims=True)
    to_side = np.minimum(along - low, high - along).min(0)
    return float(_ANGLES[(1 / np.maximum(to_side, 0.05)).sum(1).argmax()])
