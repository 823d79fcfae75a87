"""Commands for a base that takes a speed and a rate of turn."""

import math

from emplan_ros.control.follower import Control
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.scoring.scene import DT

LAG_S = 0.3  # of a base's own speed loop


class VelocityRamp:
    """A Twist has no acceleration, so its speed is moved towards the command's at that rate."""

    def __init__(self, vehicle: Vehicle) -> None:
        self._vehicle, self._speed, self._stamp_ns = vehicle, 0.0, 0

    def halt(self) -> tuple[float, float]:
        self._speed = 0.0
        return 0.0, 0.0

    def step(self, stamp_ns: int, control: Control, measured: float) -> tuple[float, float]:
        """Forward speed and yaw rate. It never asks for much more than a base that is held back has reached."""
        elapsed, self._stamp_ns = (stamp_ns - self._stamp_ns) / 1e9, stamp_ns
        if not 0 <= elapsed < 5 * DT:  # someone else has been driving
            self._speed, elapsed = max(measured, 0.0), DT
        lead = max(control.acceleration, 0.5) * (self._vehicle.actuator_delay + LAG_S + elapsed)
        self._speed = max(min(self._speed + control.acceleration * elapsed, max(measured, 0.0) + lead), 0.0)
        return self._speed, self._speed * math.tan(control.steering_angle) / self._vehicle.wheelbase
