"""A plan in the form that Autoware's validator and controller want.

Its controller looks speeds up by place, not by time, and takes the first zero for the place to stop.
"""

from typing import NamedTuple

import numpy as np

from emplan_ros.control.follower import REST_SPEED, START_M, START_S, due_distances, even_path
from emplan_ros.control.speed_caps import NO_LIMIT, Limit, Reference, capped
from emplan_ros.core.geometry import Array, rotate
from emplan_ros.core.plan import Plan
from emplan_ros.scoring.scene import DT, STEPS

# The validator allows 1/m and 9.8 m/s², and wants room to stop at 3 m/s².
MAX_CURVATURE, MAX_ACCELERATION, STOPPING = 0.5, 9.0, 3.0
CURVATURE_REACH_M = 3.0  # it holds a point's speed against the curvature this far away, or three points
ENGAGE_SPEED = 0.25  # m/s
TAIL_SPACING_M = 1.0


class Trajectory(NamedTuple):
    """Points 0.1 s apart, all in different places. It ends at rest, and runs on for a few metres at zero speed."""

    times: Array  # since the plan's stamp: the car is at 0
    poses: Array
    speeds: Array
    accelerations: Array
    curvatures: Array


def densify(plan: Plan, reference: Reference | None = None, limit: Limit = NO_LIMIT) -> Trajectory:
    due = due_distances(plan.poses)
    speeds = capped(_speeds(plan, due), plan, reference, limit)
    if speeds[0] < min(ENGAGE_SPEED, limit.speed) and plan.speeds[0] < REST_SPEED:  # no creeping up to a stop line
        speeds = np.zeros(1)
    along = np.concatenate([[0], np.cumsum((speeds[1:] + speeds[:-1]) / 2 * DT)])
    room = max(plan.speeds[0] ** 2 / (2 * STOPPING) - along[-1], 0) + 5
    tail = along[-1] + np.arange(TAIL_SPACING_M, room, TAIL_SPACING_M)
    along, speeds = np.concatenate([along, tail]), np.pad(speeds, (0, len(tail)))

    spacing = max(due[-1], 1.0) / (STEPS - 1)
    wanted = np.interp(along, spacing * np.arange(STEPS), even_path(plan.poses, spacing)[:, 2])
    steps = np.diff(along)
    near = abs(along - along[:-1, None]) <= np.maximum(CURVATURE_REACH_M, 3 * steps[:, None])
    limits = np.minimum(MAX_CURVATURE, MAX_ACCELERATION / np.maximum((speeds * near).max(1), 1) ** 2)
    curvatures = np.clip(np.diff(wanted) / steps, -limits, limits)
    headings = wanted[0] + np.concatenate([[0], np.cumsum(curvatures * steps)])
    moves = rotate(np.outer(steps, [1, 0]), (headings[1:] + headings[:-1]) / 2)
    poses = np.column_stack([plan.poses[0, :2] + np.vstack([[0, 0], np.cumsum(moves, axis=0)]), headings])
    times, accelerations = DT * np.arange(len(speeds)), np.append(np.diff(speeds) / DT, 0)
    trajectory = Trajectory(times, poses, speeds, accelerations, np.append(curvatures, 0))
    return _begun_earlier(trajectory) if speeds[0] else trajectory


def _begun_earlier(trajectory: Trajectory) -> Trajectory:
    """With a point behind the car.

    While the car is on the first segment, the validator stops it if that starts over 1 m beyond the last trajectory's
    segment, and above 10 m/s the points are further apart than that.
    """
    _, pose, speed, _, curvature = (column[0] for column in trajectory)
    step, turn = speed * DT, speed * DT * curvature
    behind = pose - [*rotate(np.array([step, 0]), pose[2] - turn / 2), turn]
    first = -DT, behind, speed, 0.0, curvature
    return Trajectory(*(np.insert(column, 0, value, 0) for column, value in zip(trajectory, first, strict=True)))


def _speeds(plan: Plan, due: Array) -> Array:
    """Up to the plan's first standstill. A plan that has none brakes to one after its end."""
    planned = np.gradient(due, DT, edge_order=2)
    moving = planned >= REST_SPEED
    if not moving.any() or (plan.speeds[0] < REST_SPEED and due[round(START_S / DT)] < START_M):
        return np.zeros(1)
    start = int(moving.argmax())
    end = start + int(np.append(moving[start:], False).argmin())
    speeds = np.maximum(planned[:end], ENGAGE_SPEED).tolist()
    for index in range(1, end):
        change = MAX_ACCELERATION * DT
        speeds[index] = min(max(speeds[index], speeds[index - 1] - change), speeds[index - 1] + change)
    braking = STOPPING if end == STEPS else MAX_ACCELERATION
    return np.concatenate([speeds[:-1], np.arange(speeds[-1], 0.01, -braking * DT), [0.0]])
