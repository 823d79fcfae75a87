"""A Scene from sweeps and the driven path."""

from collections.abc import Sequence

import cv2
import numpy as np

from emplan_ros.core.geometry import Array, arc_lengths, interpolate, project, rotate, to_local, to_world
from emplan_ros.core.observation import EgoState
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.scenes.hindsight.grid import Grid
from emplan_ros.scenes.hindsight.kerbs import RoadSweep
from emplan_ros.scenes.hindsight.obstacles import find_obstacles
from emplan_ros.scoring.scene import (
    DT,
    SECTORS,
    SIGHT_TIMES,
    SIGHT_UNIT_M,
    STEPS,
    Area,
    Polygons,
    Scene,
    Sight,
    StopLines,
)

BEHIND_S, AHEAD_S = 2.0, 5.1  # the sweeps that are used. Earlier ones show the ground that the car now hides
DRIVEN_TIMES = DT * np.arange(301)
LANE_M, VERGE_M = 3.7, 2.5  # widths: of the driven lane, and of what is taken to be off the road behind a kerb
WAITING_SPEED, WAIT_AHEAD_S, OVERSHOOT_M = 0.2, 10.0, 3.0
_BORDERS = np.linspace(-np.pi, np.pi, SECTORS + 1)
_FANS = rotate(np.array([1.0, 0.0]), np.column_stack([_BORDERS[:-1], _BORDERS[1:]]))  # [SECTORS, 2 borders, xy]


def hindsight_scene(sweeps: Sequence[tuple[float, RoadSweep]], driven: Array, ego: EgoState, vehicle: Vehicle) -> Scene:
    """From one or more (seconds from now, sweep) in order, and the poses at the first of DRIVEN_TIMES.

    All are in the odometry's frame. The car need not be quite on the driven path.
    """
    driven = to_local(ego.pose, np.pad(driven, ((0, max(STEPS - len(driven), 0)), (0, 0)), "edge"))
    speed = float(ego.velocity[0])
    centres = driven[:, :2] + rotate(np.array([vehicle.axle_to_centre, 0]), driven[:, 2])
    grid = Grid(ahead_m := float(np.clip(4 * speed + 35, 60, 180)))
    path = np.vstack([to_world(driven[0], np.array([-5.0, 0])), centres, to_world(driven[-1], np.array([ahead_m, 0]))])
    centerline = interpolate(np.arange(0, ahead_m + 20, 2.0), arc_lengths(path), path)
    start_m, end_m = project(centerline[: int(arc_lengths(centres[:STEPS])[-1] / 2) + 8], centres[[0, STEPS - 1]])[0]

    road, verge = _ground(sweeps, ego.pose, grid)
    under_the_car = grid.band(np.vstack([driven[:1, :2], centres]), vehicle.width + 0.6)
    road, verge = road | under_the_car, verge & ~under_the_car
    lane = grid.band(centerline, LANE_M)
    masks = {Area.DRIVABLE: 1 - verge, Area.SEEN: road, Area.LANE | Area.ON_ROUTE: lane, Area.LANE: 1 - lane}
    polygons = [(area, rings) for area, mask in masks.items() for rings in grid.polygons(mask)]
    return Scene(
        ego.velocity,
        ego.acceleration,
        Polygons.from_rings([*polygons, (Area.DRIVABLE, grid.surroundings())]),
        centerline,
        find_obstacles([(time, sweep) for time, sweep in sweeps if time > -0.5], ego.pose, grid),
        float(end_m - start_m),
        _wait(driven, vehicle),
        float(np.arctan(vehicle.wheelbase * ego.acceleration[1] / max(speed, 2.0) ** 2)),
        sight=_sight(sweeps, ego.pose, grid),
    )


def _ground(sweeps: Sequence[tuple[float, RoadSweep]], ego_pose: Array, grid: Grid) -> tuple[Array, Array]:
    """Masks of what most sweeps take for road, and for the verge beside it."""
    road, verge, last_place = grid.blank(), grid.blank(), np.full(2, np.inf)
    for index, (_, sweep) in enumerate(sweeps):
        pose = to_local(ego_pose, sweep.pose)
        if np.hypot(*(pose[:2] - last_place)) < 2 and index % 6:  # it would add little
            continue
        last_place, fans, kerbs = pose[:2], rotate(_FANS, pose[2]), np.isfinite(sweep.kerb_m)
        road += grid.area((pose[:2] + fans * sweep.road_m[:, None, None]).reshape(1, -1, 2))
        if kerbs.any():
            radii = sweep.kerb_m[kerbs, None, None] + np.array([0, 0, VERGE_M, VERGE_M])[:, None]
            verge += grid.area(pose[:2] + fans[kerbs][:, [0, 1, 1, 0]] * radii)
    kernel = np.ones((3, 3), np.uint8)
    off: Array = cv2.morphologyEx((verge > road).view(np.uint8), cv2.MORPH_CLOSE, kernel)
    off = np.asarray(cv2.morphologyEx(off, cv2.MORPH_OPEN, kernel), np.uint8)
    on: Array = cv2.morphologyEx((road > verge).view(np.uint8), cv2.MORPH_CLOSE, kernel)
    return on & ~off, off


def _wait(driven: Array, vehicle: Vehicle) -> StopLines:
    """A line a little beyond where the driver next waits, red until they move on. The cause is not in the sweeps."""
    waits = np.hypot(*(driven[5:, :2] - driven[:-5, :2]).T) < WAITING_SPEED * 5 * DT
    if not waits[: int(WAIT_AHEAD_S / DT)].any():
        return StopLines()
    first = int(waits.argmax())
    leaves = first + int(np.append(waits[first:], False).argmin())
    ends = to_world(driven[first], np.array([[vehicle.front + OVERSHOOT_M, side * 1.5 * LANE_M] for side in (1, -1)]))
    return StopLines(ends[None], np.arange(STEPS)[:, None] < leaves)


def _sight(sweeps: Sequence[tuple[float, RoadSweep]], ego_pose: Array, grid: Grid) -> Sight:
    """Nothing is seen where sweeps are missing, or beyond the grid, where no obstacles are kept."""
    gaps = abs(SIGHT_TIMES[:, None] - [time for time, _ in sweeps])
    nearest = [sweeps[index][1] for index in gaps.argmin(1)]
    ranges = np.array([sweep.clear_m for sweep in nearest]) * (gaps.min(1, keepdims=True) < 0.26)
    poses = to_local(ego_pose, np.array([sweep.pose for sweep in nearest]))
    ranges = np.minimum(ranges, grid.to_border(poses[:, None, :2], rotate(_FANS.mean(1), poses[:, 2:])))
    return Sight(poses, np.ceil(ranges / SIGHT_UNIT_M))
