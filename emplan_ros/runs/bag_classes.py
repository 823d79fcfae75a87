"""A bag's moments as a policy behind a segmenter takes them, so that training on them never runs the segmenter."""

from collections import deque
from functools import cached_property

import numpy as np

from emplan_ros.core.geometry import Array
from emplan_ros.core.observation import Observation
from emplan_ros.core.pace import TOWN_SPEED
from emplan_ros.core.rig import Rig
from emplan_ros.inference.interface import Segment
from emplan_ros.logs.bags.turning import turned
from emplan_ros.planning.history import History
from emplan_ros.sensors.observer import FrameSet

_REMEMBERED_S = 30


class _Moment:
    def __init__(self, seen: Observation, frames: FrameSet, rig: Rig, segment: Segment) -> None:
        self.seen, self._frames, self._rig, self._segment = seen, frames, rig, segment

    @cached_property
    def _straight(self) -> Array:
        return self._segment(self.seen.strip)

    def classes(self, angle: float) -> Array:
        return self._segment(turned(self.seen, self._frames, self._rig, angle).strip) if angle else self._straight


class BagClasses:
    """Of one bag, whose samples come in order."""

    def __init__(self, rig: Rig, segment: Segment) -> None:
        self._rig, self._segment = rig, segment
        self._moments = History[_Moment]()
        self._speeds: deque[tuple[int, float]] = deque()

    def inputs(self, seen: Observation, frames: FrameSet, angle: float, coming_speed: float) -> tuple[Array, Array]:
        """The class pictures with the view turned by `angle`, and the status with a cruising speed.

        Nobody told the driver a speed, so it is the fastest of the last half minute and `coming_speed`.
        """
        while self._speeds and abs(seen.stamp_ns - self._speeds[0][0]) * 1e-9 > _REMEMBERED_S:
            self._speeds.popleft()
        self._speeds.append((seen.stamp_ns, float(seen.ego.velocity[0])))
        moment = _Moment(seen, frames, self._rig, self._segment)
        before, now = self._moments.earlier(seen.stamp_ns, moment), moment.classes(angle)
        earlier = before.classes(angle) if before else np.zeros_like(now)
        cruise_speed = max(TOWN_SPEED, coming_speed, *(speed for _, speed in self._speeds))
        return np.dstack([now, earlier]), np.append(seen.status, np.float32(cruise_speed))
