"""The plans that a node published while the bag was being recorded."""

import math
import struct
from dataclasses import dataclass, field

import numpy as np

from emplan_ros.core.geometry import Array
from emplan_ros.core.plan import PLAN_TIMES
from emplan_ros.core.stamps import stamp_ns
from emplan_ros.logs.bags.types import PLAN_START, typestore

_RECORD = np.dtype([("stamp_ns", np.int64), ("arrival_ns", np.int64), ("poses", np.float64, (len(PLAN_TIMES), 3))])


@dataclass
class LivePlans:
    topic: str
    type: str  # emplan_ros/msg/Plan, or the nav_msgs/msg/Path that goes with it
    stops: dict[int, str] = field(default_factory=dict)  # the causes, by the plans' places; a Path has none
    unreadable: int = 0
    _records: bytearray = field(default_factory=bytearray)

    @property
    def plans(self) -> Array:
        return np.frombuffer(self._records, _RECORD)

    def add(self, arrival_ns: int, data: bytes) -> None:
        """Only a Plan's first fields are read, which are the same in every release."""
        kind = typestore().get_msgdef(self.type if self.type.startswith("nav_msgs") else PLAN_START)
        try:
            message, _ = kind.deserialize_cdr_le(memoryview(data)[4:], 0, kind.cls, typestore())
        except (struct.error, ValueError, IndexError):
            self.unreadable += 1
            return
        places = [each.pose for each in getattr(message, "waypoints", None) or getattr(message, "poses", [])]
        poses = [(at.position.x, at.position.y, 2 * math.atan2(at.orientation.z, at.orientation.w)) for at in places]
        if len(poses) != len(PLAN_TIMES) or not np.isfinite(poses).all():
            self.unreadable += 1
            return
        if stop := getattr(message, "stop", ""):
            self.stops[len(self._records) // _RECORD.itemsize] = stop
        self._records += np.array((stamp_ns(message), arrival_ns, poses), _RECORD).tobytes()
