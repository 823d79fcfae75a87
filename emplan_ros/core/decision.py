"""What a behaviour layer tells the planner: one of five path states and one of four speed states, as in DriveMLM."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import Array
from emplan_ros.core.stamps import stamp_ns

LANE_WIDTH_M = 3.5
AT_REST, SPEED_CHANGE = 0.3, 1.0  # m/s, two seconds from now
# A lane is left only this far before the route's next turn or lane change, and is returned to this far before it.
ROOM_TO_LEAVE_M, ROOM_TO_RETURN_M = 60.0, 30.0
RETURN_GAP_M = 1.0  # behind the car, in the route's lane, whose drivers make room for it
_RETURN_S = 2.0  # until a car that returns is in the lane
_FAST_TRAFFIC = 40 / 3.6  # m/s, on a road of two lanes


class PathState(IntEnum):
    """A change is from the lane that the car is in. A borrow is of the lane beside the route's, while it is said."""

    FOLLOW = 0
    LEFT_CHANGE = 1
    RIGHT_CHANGE = 2
    LEFT_BORROW = 3
    RIGHT_BORROW = 4

    @property
    def side(self) -> int:
        """1 for left, -1 for right."""
        return (0, 1, -1, 1, -1)[self]

    @property
    def borrows(self) -> bool:
        return self >= PathState.LEFT_BORROW


# What keeps the car in a lane beside the route's, where FOLLOW would let it return, and the reason to give.
BORROWS = {1: PathState.LEFT_BORROW, -1: PathState.RIGHT_BORROW}
HELD_BACK = "A vehicle is beside me in my route's lane, so I stay in this one."


class SpeedState(IntEnum):
    KEEP = 0
    ACCELERATE = 1
    DECELERATE = 2
    STOP = 3


@dataclass(frozen=True)
class Decision:
    stamp_ns: int  # of the images that it was made from
    path: PathState
    speed: SpeedState

    @staticmethod
    def from_message(message: Any) -> "Decision":
        try:
            return Decision(stamp_ns(message), PathState(message.path), SpeedState(message.speed))
        except ValueError:
            cause = f"path {message.path}, speed {message.speed} is no decision"
            raise InputError(f"{cause}; see msg/Decision.msg") from None


def gaps_to_stay_out(closing: float) -> tuple[float, float]:
    """Metres ahead and behind within which a vehicle in the route's lane bars a return, by how fast it catches up."""
    return 2 * RETURN_GAP_M, RETURN_GAP_M + _RETURN_S * max(closing, 0)


def gaps_to_change(speed: float) -> tuple[float, float]:
    """Metres that must be free ahead and behind. Speeds are hard to see, so others count as slow and as fast."""
    return 6 + 1.5 * speed, 6 + 1.5 * max(_FAST_TRAFFIC - speed, 0)


def later_speeds(poses: Array) -> Array:
    """[...] speeds two seconds into [..., 8, 3] trajectories."""
    return np.asarray(np.linalg.norm(poses[..., 4, :2] - poses[..., 2, :2], axis=-1))


def speed_states(poses: Array, speed: float) -> Array:
    """[...] the SpeedState that each of [..., 8, 3] trajectories carries out, from the present `speed`."""
    later = later_speeds(poses)
    cases = [later < AT_REST, later > speed + SPEED_CHANGE, later < speed - SPEED_CHANGE]
    return np.select(cases, [SpeedState.STOP, SpeedState.ACCELERATE, SpeedState.DECELERATE], SpeedState.KEEP)
