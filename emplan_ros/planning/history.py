"""The earlier picture, for a policy that sees motion."""

from collections import deque

import numpy as np

from emplan_ros.core.geometry import Array

EARLIER_S, TOLERANCE_S = 0.5, 0.2


class PictureHistory:
    def __init__(self) -> None:
        self._pictures: deque[tuple[int, Array]] = deque()

    def clear(self) -> None:
        self._pictures.clear()

    def earlier(self, stamp_ns: int, picture: Array) -> Array:
        """Keep a picture, and give the one of about EARLIER_S before it. That is black if there is none."""
        while self._pictures and not 0 < (stamp_ns - self._pictures[0][0]) * 1e-9 <= EARLIER_S + TOLERANCE_S:
            self._pictures.popleft()
        errors = [abs((stamp_ns - then_ns) * 1e-9 - EARLIER_S) for then_ns, _ in self._pictures]
        found = bool(errors) and min(errors) <= TOLERANCE_S
        earlier = self._pictures[int(np.argmin(errors))][1] if found else np.zeros_like(picture)
        self._pictures.append((stamp_ns, picture))
        return earlier
