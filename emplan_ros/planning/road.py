"""Lanes for a planner that has no map: the route, shifted sideways by whole lane widths."""

import math
from dataclasses import dataclass

import numpy as np

from emplan_ros.core.geometry import Array, interpolate, rejoin, rotate
from emplan_ros.core.observation import Command
from emplan_ros.planning.route import LOOKAHEAD_M, Route, command_towards

STATIONS_M = np.arange(0.0, 64.0, 4.0)
# A candidate carries out a change if it makes this share of an ideal one's way across, give or take the slack.
_LEAST_SHARE, _SLACK_M, _SLACK_PER_M = 0.5, 0.2, 0.015
_MAX_TURNED = 0.17  # rad. Where a crawling path is drawn in, more would be tighter than full lock
_NOSE_M = 4.0  # ahead of the rear axle
MAX_DRAWN_M = 0.75  # about the clearance of a car in its lane, so that a candidate's scores still hold


@dataclass(frozen=True)
class Road:
    line: Array  # [N, 2] the route in the ego frame, at STATIONS_M from the car's place on it
    offset_m: float  # of the car, to the left of the route
    room_m: float  # to the route's next turn, lane change or end

    @staticmethod
    def along(route: Route, pose: Array) -> "Road":
        return Road(route.ahead(pose, STATIONS_M), route.offset(pose), route.room(pose))

    @property
    def heading(self) -> float:
        """Of the car, to the left of the route's."""
        dx, dy = self.line[1] - self.line[0]
        return -math.atan2(dy, dx)

    @property
    def nose_offset_m(self) -> float:
        return self.offset_m + _NOSE_M * math.sin(self.heading)

    def command(self, shift_m: float) -> Command:
        """That of the shifted route, for a car that points along it. One that is pulling out is not sent back."""
        return command_towards(rotate(interpolate(LOOKAHEAD_M, STATIONS_M, self.line), self.heading)[1] + shift_m)

    def target_point(self, shift_m: float) -> Array:
        """That of the shifted route."""
        shift = rotate(np.array([0, shift_m]), -self.heading)
        return np.asarray(interpolate(LOOKAHEAD_M, STATIONS_M, self.line) + shift)

    def offsets(self, poses: Array) -> Array:
        """[...] metres to the left of the route, of [..., 3] poses in the ego frame."""
        x, y = self.line[: max(int((self.room_m >= STATIONS_M).sum()), 2)].T
        return np.asarray(poses[..., 1] - np.interp(poses[..., 0], np.maximum.accumulate(x), y))

    def leads_to(self, poses: Array, shift_m: float, speed: float) -> Array:
        """[N] whether each of [N, 8, 3] candidates heads for the shifted route, and stays on it once there.

        A slow one need only follow the beginning of the way there.
        """
        error, ahead = self.offset_m - shift_m, np.maximum(poses[..., 0], 0)
        side = 1 if error > 0 else -1
        to_go, ideal = side * (self.offsets(poses) - shift_m), side * self._merge(ahead, error, speed)
        slack = _SLACK_M + _SLACK_PER_M * ahead
        laziest = ideal + (1 - _LEAST_SHARE) * np.maximum(abs(error) - ideal, 0)
        within = (to_go <= np.maximum(laziest + slack, ideal + MAX_DRAWN_M)) & (to_go >= -MAX_DRAWN_M - slack)
        return np.asarray((within | (ahead > self.room_m)).all(-1))

    def draw_in(self, path: Array, shift_m: float, speed: float) -> Array:
        """A [9, 3] path, moved sideways by at most MAX_DRAWN_M towards the ideal way to the shifted route.

        Candidates are coarse and begin gently. Only the beginning of each is ever driven, so a change would take ages.
        """
        ahead = np.maximum.accumulate(path[:, 0])
        wanted = shift_m + self._merge(ahead, self.offset_m - shift_m, speed) - self.offsets(path)
        moves = np.clip(wanted - wanted[0], -MAX_DRAWN_M, MAX_DRAWN_M) * (ahead <= self.room_m)
        turns = np.clip(np.gradient(moves) / np.maximum(np.gradient(ahead), 0.5), -_MAX_TURNED, _MAX_TURNED)
        return np.asarray(path + np.column_stack([0 * moves, moves, turns * (ahead > 0)]))

    def _merge(self, ahead: Array, error_m: float, speed: float) -> Array:
        """What is left of a sideways error so far ahead, on a cubic that leaves the car's pose."""
        length = 5 + 1.2 * abs(error_m) + (1.2 + 0.15 * abs(error_m)) * speed
        return rejoin(error_m, float(np.clip(math.tan(self.heading), -1, 1)), length, ahead)[0]
