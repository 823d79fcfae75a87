"""What a replay is asked to do."""

import math
from dataclasses import dataclass

from emplan_ros.core.decision import LANE_WIDTH_M
from emplan_ros.logs.bags.inputs import Choices
from emplan_ros.sensors.calibration import Calibration

NODE_PARAMETERS = ("max_rate", "speed_limit", "cruise_speed", "lane_width", "control")  # all that change its plans
MANY = "replay-many"  # the command that an output folder of many bags belongs to


@dataclass(frozen=True)
class ReplaySettings:
    choices: Choices
    calibration: Calibration
    device: str = "auto"
    window_s: tuple[float, float] = (0.0, math.inf)  # since the bag's start
    hindsight: bool = True
    obstacle_check: bool = True
    video: bool = True
    turn_degrees: float = 0.0
    max_rate: float | None = None
    speed_limit: float = math.inf
    cruise_speed: float | None = None
    lane_width: float = LANE_WIDTH_M
    control: bool = False
