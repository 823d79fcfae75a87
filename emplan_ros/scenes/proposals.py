"""Plans that follow paths behind whatever is in the way, by the intelligent driver model (IDM).

The numbers and the oddities are PDM-Closed's, because NAVSIM's progress score is relative to its plan.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from shapely.ops import substring

from emplan_ros.core.geometry import Array, arc_lengths, box_corners, wrap
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.scenes.traffic import Boxes, footprints, forecast, touching
from emplan_ros.scoring.scene import DT, STEPS

_ACCELERATION, _BRAKING = 1.5, 3.0
_LOOK_AHEAD = 5.0  # seconds at the highest target speed
_REFRESHES = np.arange(2, STEPS, 2)  # the steps before which the leader is looked for


def idm(
    speed: float, target: float, gap: float, leader_speed: float, min_gap: float = 1.0, headway: float = 1.5
) -> float:
    """The acceleration towards a target speed, `gap` metres behind a leader. Braking is not limited."""
    closing = speed * (speed - leader_speed) / (2 * math.sqrt(_ACCELERATION * _BRAKING))
    crowding = (min_gap + headway * speed + closing) / max(gap, min_gap)
    return _ACCELERATION * (1 - (speed / target) ** 10 - crowding**2)


def shifted(path: Array, left: float) -> Array:
    """[M, 3] poses moved sideways, with their headings kept."""
    moved: Array = path + left * np.stack([-np.sin(path[:, 2]), np.cos(path[:, 2]), np.zeros(len(path))], axis=-1)
    return moved


def follow(
    paths: Sequence[Array],
    target_speeds: Sequence[float],
    pose: Array,
    speed: float,
    boxes: Boxes,
    barriers: Sequence[shapely.Polygon] = (),
    vehicle: Vehicle = Vehicle(),
) -> Array:
    """[paths x target speeds, 41, 3] rear-axle poses at 10 Hz, each starting on its path beside `pose`.

    Paths are [M, 3] poses. Barriers stand still, like the lane beyond a red light. Boxes that touch the car, and
    barriers that hold all of it, are ignored. Everything is in the map's frame.
    """
    obstacles = _Obstacles(boxes, barriers, pose, vehicle)
    lanes = [_Lane.along(path, pose, _LOOK_AHEAD * max(target_speeds), obstacles, vehicle) for path in paths]
    plans = [_Plan(lane, target, lane.start, speed) for lane in lanes for target in target_speeds]
    for plan in plans:
        plan.advance(1)  # with no leader yet it takes the origin for one, so each plan starts by braking
    for refresh, step in enumerate(_REFRESHES.tolist()):
        _find_leaders(plans, len(target_speeds), refresh, obstacles, vehicle)
        for plan in plans:
            plan.advance(min(2, STEPS - step))
    return np.stack([plan.lane.poses(np.array(plan.travelled)) for plan in plans])


class _Obstacles:
    """The boxes and then the barriers, at each refresh."""

    def __init__(self, boxes: Boxes, barriers: Sequence[shapely.Polygon], pose: Array, vehicle: Vehicle) -> None:
        self.barriers = np.array(barriers, dtype=object)
        self.poses = forecast(boxes)[_REFRESHES]
        self.sizes = boxes.sizes
        self.still = boxes.speeds == 0
        self.speeds = boxes.speeds.tolist()
        self.headings = boxes.poses[:, 2].tolist()
        self.heeded = ~touching(boxes, pose, vehicle)
        self.heeded_barriers = ~shapely.within(footprints(pose, vehicle), self.barriers)

    def in_corridor(self, corridor: shapely.Polygon) -> list[tuple[range, int, shapely.Polygon]]:
        """Each stay in the corridor: at which refreshes, of which obstacle, in what shape."""
        bounds, reach = np.array(corridor.bounds), np.hypot(*self.sizes.T)[:, None] / 2
        centres = self.poses[..., :2]
        near = ((centres >= bounds[:2] - reach) & (centres <= bounds[2:] + reach)).all(-1) & self.heeded
        near[1:, self.still] = False
        refreshes, indices = np.nonzero(near)
        shapes = shapely.polygons(box_corners(self.poses[refreshes, indices], self.sizes[indices]))
        inside, always = shapely.intersects(corridor, shapes), range(len(_REFRESHES))
        stays = zip(refreshes[inside].tolist(), indices[inside].tolist(), shapes[inside], strict=True)
        barring = np.flatnonzero(shapely.intersects(corridor, self.barriers) & self.heeded_barriers).tolist()
        return [
            *((always if self.still[index] else range(at, at + 1), index, shape) for at, index, shape in stays),
            *((always, len(self.sizes) + index, self.barriers[index]) for index in barring),
        ]

    def break_tie(self, tied: list[int], refresh: int, corridor: shapely.Polygon) -> int:
        """The devkit takes whichever its spatial index returns first."""
        shapes = [*shapely.polygons(box_corners(self.poses[refresh], self.sizes)), *self.barriers]
        return min(tied, key=shapely.STRtree(shapes).query(corridor).tolist().index)


@dataclass(frozen=True)
class _Lane:
    """A path, and at each refresh the (arc length, index, shape) of the obstacles on it."""

    knots: Array
    columns: Array  # [3, M], with unwrapped headings
    start: float
    corridor: shapely.Polygon
    occupants: list[list[tuple[float, int, shapely.Polygon]]]

    @classmethod
    def along(cls, path: Array, pose: Array, reach: float, obstacles: _Obstacles, vehicle: Vehicle) -> "_Lane":
        knots, line = arc_lengths(path), shapely.linestrings(path[:, :2])
        start = float(shapely.line_locate_point(line, shapely.points(pose[:2])))
        vertices = path[(start <= knots) & (knots <= start + reach), :2]
        middle = shapely.linestrings(vertices) if len(vertices) > 1 else substring(line, start, start + reach)
        corridor = middle.buffer(vehicle.width / 2, cap_style="square")
        shapely.prepare(corridor)
        stays = obstacles.in_corridor(corridor)
        centres = shapely.centroid(np.array([shape for _, _, shape in stays], dtype=object))
        occupants: list[list[tuple[float, int, shapely.Polygon]]] = [[] for _ in _REFRESHES]
        located = _locate(path, knots, corridor, centres, vehicle.width)
        for (refreshes, index, shape), at in zip(stays, located, strict=True):
            for refresh in refreshes:
                occupants[refresh].append((at, index, shape))
        return cls(knots, np.stack([path[:, 0], path[:, 1], np.unwrap(path[:, 2])]), start, corridor, occupants)

    def poses(self, travelled: Array) -> Array:
        at = np.maximum(travelled, 1e-5)
        x, y, heading = (np.interp(at, self.knots, column) for column in self.columns)
        return np.array([x, y, wrap(heading)]).T


def _locate(path: Array, knots: Array, corridor: shapely.Polygon, points: Array, width: float) -> list[float]:
    """Arc lengths of points about a corridor. The path may be kilometres long, so skip what cannot be nearest."""
    if not len(points):
        return []
    outside = points[~shapely.intersects(corridor, points)]
    margin = shapely.distance(corridor, outside).max(initial=0) + width + np.diff(knots).max()
    xy = shapely.get_coordinates(points)
    near = np.flatnonzero(((path[:, :2] >= xy.min(0) - margin) & (path[:, :2] <= xy.max(0) + margin)).all(-1))
    stretch = shapely.linestrings(path[near[0] : near[-1] + 1, :2])
    return list((knots[near[0]] + shapely.line_locate_point(stretch, points)).tolist())


class _Plan:
    """One path at one target speed. Plain floats: for so few numbers they are faster than arrays."""

    def __init__(self, lane: _Lane, target: float, start: float, speed: float) -> None:
        self.lane, self.target, self.travelled, self.speed = lane, target, [start], float(speed)
        self.leader_at = self.leader_speed = 0.0

    def advance(self, steps: int) -> None:
        for _ in range(steps):
            at, speed = self.travelled[-1], self.speed
            acceleration = idm(speed, self.target, self.leader_at - at, self.leader_speed)
            self.travelled.append(at + speed * DT)
            self.speed += max(acceleration, -_BRAKING) * DT


def _find_leaders(plans: list[_Plan], per_lane: int, refresh: int, obstacles: _Obstacles, vehicle: Vehicle) -> None:
    ahead = [[one for one in plan.lane.occupants[refresh] if one[0] > plan.travelled[-1]] for plan in plans]
    poses, distances = np.zeros((len(plans), 3)), []
    if any(ahead):
        for first in range(0, len(plans), per_lane):
            group = plans[first : first + per_lane]
            poses[first : first + per_lane] = group[0].lane.poses(np.array([plan.travelled[-1] for plan in group]))
        cars = np.repeat(footprints(poses, vehicle), [len(some) for some in ahead])
        distances = shapely.distance(cars, [shape for some in ahead for _, _, shape in some]).tolist()
    remaining = iter(distances)
    for number, (plan, some) in enumerate(zip(plans, ahead, strict=True)):
        if number % per_lane == 0:
            # The devkit resets these once a path, so a plan inherits what a slower one set and it does not.
            leader_speed = leader_rear = 0.0
        if some:
            gaps = {index: next(remaining) for _, index, _ in some}
            gap = min(gaps.values())
            tied = [index for index in gaps if gaps[index] == gap]
            leader = tied[0] if len(tied) == 1 else obstacles.break_tie(tied, refresh, plan.lane.corridor)
            leader_at = plan.travelled[-1] + gap
            if leader < len(obstacles.speeds):
                leader_speed = obstacles.speeds[leader] * math.cos(obstacles.headings[leader] - poses[number, 2])
        else:
            leader_at, leader_rear = float(plan.lane.knots[-1]), vehicle.length / 2
        plan.leader_at, plan.leader_speed = leader_at - leader_rear, leader_speed
