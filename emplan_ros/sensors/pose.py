"""Odometry for a vehicle that reports only its pose: on /tf, or in a PoseStamped."""

import math
from collections import deque
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from emplan_ros.core.geometry import Array
from emplan_ros.core.stamps import stamp_ns
from emplan_ros.sensors.message_type import message_type
from emplan_ros.sensors.mounting import Mounting
from emplan_ros.sensors.transforms import to_matrix

_WINDOW_NS = 450_000_000  # a longer one lags, a shorter one is noisy
_UNKNOWN = np.zeros(36)
_MOST_POSES = 64
_LONGEST_GAP_NS = 1_500_000_000
_JUMP_M, _JUMP_RAD = 1.0, 0.3
_STAMP_JITTER_S, _HARDEST_BRAKING = 0.05, 10.0  # what else puts a pose off its expected place


class PoseOdometry:
    """Turns poses into what reads like nav_msgs/Odometry, so that they go through the very same checks."""

    def __init__(self, mounting: Mounting) -> None:
        self._mounting = mounting
        self._differentiator = PoseDifferentiator()
        self._last: Any = None
        self._base_moves = False  # whether /tf has been heard to move the base frame

    def add(self, message: Any) -> list[Any]:
        """Take a TFMessage, PoseStamped or PoseWithCovarianceStamped. A bare pose is the base frame's."""
        kind = message_type(message)
        if kind != "TFMessage":
            pose = message.pose if kind == "PoseWithCovarianceStamped" else _with_covariance(pose=message.pose)
            return self._add(SimpleNamespace(header=message.header, child_frame_id="", pose=pose))
        found = []
        for each in filter(self._moves_the_vehicle, message.transforms):
            place = SimpleNamespace(position=each.transform.translation, orientation=each.transform.rotation)
            pose = _with_covariance(pose=place)
            found += self._add(SimpleNamespace(header=each.header, child_frame_id=each.child_frame_id, pose=pose))
        return found

    def _moves_the_vehicle(self, transform: Any) -> bool:
        """It moves the top of the static tree. So of map -> odom -> base_link, the smooth odom is the one."""
        static, child = self._mounting.transforms, transform.child_frame_id.lstrip("/")
        if child == static.root(self._mounting.base_frame):
            self._base_moves = True
            return True
        if self._base_moves:
            return False
        # A vehicle with no base_link is known by what its cameras are mounted on.
        frames = [*(info.frame_id for info in self._mounting.infos.values()), *self._mounting.image_frames.values()]
        return any(frame.lstrip("/") != child == static.root(frame) for frame in frames)

    def _add(self, new: Any) -> list[Any]:
        matrix = to_matrix(new.pose.pose.position, new.pose.pose.orientation)
        if matrix is None:
            return [_with_twist(new, np.zeros(3), np.zeros(3))]
        last = self._last
        if last and (last.header.frame_id, last.child_frame_id) != (new.header.frame_id, new.child_frame_id):
            self._differentiator = PoseDifferentiator()
        elif last and 0 <= stamp_ns(last) - stamp_ns(new) < _WINDOW_NS:  # a repeat, or one that was overtaken
            return []
        self._last, twists = new, self._differentiator.add(stamp_ns(new), matrix)
        return [_with_twist(each, *twist) for each, twist in zip([last, new][2 - len(twists) :], twists, strict=True)]


class Twist(NamedTuple):
    linear: Array  # in the child frame
    angular: Array


class PoseDifferentiator:
    """Fits a parabola to the latest poses, which neither lags behind a steady acceleration nor follows the noise."""

    def __init__(self) -> None:
        self._poses: deque[tuple[int, Array]] = deque(maxlen=_MOST_POSES)
        self._velocity, self._turning = np.zeros((2, 3))  # in the world

    def add(self, now_ns: int, world_from_child: Array) -> list[Twist]:
        """The twists that are known now: none at the first pose after a jump, then that one's and this one's."""
        poses = self._poses
        if poses and self._jumps_to(now_ns, world_from_child):
            poses.clear()
        poses.append((now_ns, world_from_child))
        while len(poses) > 3 and poses[0][0] < now_ns - _WINDOW_NS:
            poses.popleft()
        if len(poses) == 1:
            return []
        seconds = np.array([stamp - now_ns for stamp, _ in poses]) * 1e-9
        matrices = np.array([matrix for _, matrix in poses])
        moves = np.hstack([matrices[:, :3, 3] - world_from_child[:3, 3], _turns(matrices, world_from_child)])
        # Over a short time, a parabola would only follow the noise.
        powers = np.vander(seconds, 3 if len(poses) > 2 and seconds[0] < -0.15 else 2, increasing=True)
        self._velocity, self._turning = np.linalg.solve(powers.T @ powers, powers.T @ moves)[1].reshape(2, 3)
        return [
            Twist(self._velocity @ matrix[:3, :3], self._turning @ matrix[:3, :3])
            for _, matrix in (poses if len(poses) == 2 else [poses[-1]])
        ]

    def _jumps_to(self, now_ns: int, matrix: Array) -> bool:
        last_ns, last = self._poses[-1]
        if not 0 < now_ns - last_ns <= _LONGEST_GAP_NS:
            return True
        if len(self._poses) == 1:
            return False
        dt, speed = (now_ns - last_ns) * 1e-9, math.hypot(*self._velocity)
        miss = math.hypot(*(matrix[:3, 3] - last[:3, 3] - self._velocity * dt))
        turn = math.hypot(*(_turns(matrix[None], last)[0] - self._turning * dt))
        return miss > _JUMP_M + _STAMP_JITTER_S * speed + _HARDEST_BRAKING * dt**2 / 2 or turn > _JUMP_RAD + dt**2


def _with_covariance(**fields: Any) -> Any:
    return SimpleNamespace(covariance=_UNKNOWN, **fields)


def _with_twist(message: Any, linear: Array, angular: Array) -> Any:
    parts = (SimpleNamespace(**dict(zip("xyz", each.tolist(), strict=True))) for each in (linear, angular))
    twist = SimpleNamespace(**dict(zip(Twist._fields, parts, strict=True)))
    return SimpleNamespace(**vars(message), twist=_with_covariance(twist=twist))


def _turns(matrices: Array, origin: Array) -> Array:
    """The [N, 3] rotation vectors in the world that lead from one pose to others."""
    turned = matrices[:, :3, :3] @ origin[:3, :3].T
    sines = (turned - turned.transpose(0, 2, 1))[:, [2, 0, 1], [1, 2, 0]] / 2
    sine = np.linalg.norm(sines, axis=1) + 1e-12
    vectors: Array = sines * (np.arctan2(sine, (turned.trace(axis1=1, axis2=2) - 1) / 2) / sine)[:, None]
    return vectors
