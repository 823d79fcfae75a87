"""The dead time between a command and the simulated car's answer."""

import math
from collections import deque

from emplan_ros.scoring.scene import DT


class Actuators:
    def __init__(self, delay_s: float) -> None:
        steps = round(delay_s / DT, 6)
        self._older_share = steps % 1
        self._under_way = deque([(0.0, 0.0)] * (math.floor(steps) + 2), math.floor(steps) + 2)

    def answer(self, acceleration: float, steering_rate: float, steering: float) -> tuple[float, float]:
        """The acceleration and steering rate that take effect in this step. It is the wheels' angle that is delayed."""
        self._under_way.append((acceleration, steering + steering_rate * DT))
        older, newer = self._under_way[0], self._under_way[1]
        acceleration, angle = (new + self._older_share * (old - new) for old, new in zip(older, newer, strict=True))
        return acceleration, (angle - steering) / DT
