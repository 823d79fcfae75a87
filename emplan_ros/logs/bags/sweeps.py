"""A bag's LiDAR, read a few seconds ahead of its cameras, as scenes for the scorer."""

from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import Array, to_local
from emplan_ros.core.observation import EgoState
from emplan_ros.core.plan import WAYPOINT_TIMES
from emplan_ros.core.stamps import stamp_ns
from emplan_ros.lidar.body import SelfFilter
from emplan_ros.lidar.returns import read_returns
from emplan_ros.lidar.tracker import ObstacleTracker
from emplan_ros.logs.bags.driven import OdometrySegment
from emplan_ros.logs.bags.recording import Recording
from emplan_ros.scenes.hindsight import AHEAD_S, BEHIND_S, DRIVEN_TIMES, RoadSweep, hindsight_scene, read_sweep
from emplan_ros.scoring import Scene, score
from emplan_ros.sensors.calibration import Calibration

_PERIOD_S = 0.18  # sweeps that come faster are not decoded
_DELAY_S = 1.0  # the most by which a sweep may be recorded later than an image of the same stamp
_NOW_S = 0.3
_LEARNT_WITHIN = 1500  # sweeps: five minutes for the car to get going
_CONDEMNED = {
    "nc": "hits a return (spray, or a wrong vehicle or road_z in --calibration)",
    "dac": "crosses a kerb (a ramp or a hump, or a wrong vehicle in --calibration)",
}


@dataclass
class _Cloud:
    """A message that is read only if a scene needs it."""

    arrival_ns: int
    stretch: OdometrySegment
    second: float  # within the stretch
    message: Any
    mount: Array  # 4x4, to the ego frame with z = 0 on the road
    body: SelfFilter
    tracker: ObstacleTracker  # shared, so sweeps are read in order

    @cached_property
    def pose(self) -> Array:
        return np.asarray(self.stretch.at(np.array([self.second]))[0])

    @cached_property
    def sweep(self) -> RoadSweep | InputError:
        try:
            return read_sweep(
                self.points(), self.mount[:2, 3], self.pose, self.body, self.tracker, stamp_ns(self.message)
            )
        except InputError as error:
            return error

    def points(self) -> Array:
        points, reach_m = read_returns(self.message, self.mount)
        if reach_m is not None:
            raise InputError("it scans one plane, and a scene needs the ground too")
        return points


class Sweeps:
    """Ask in order of arrival. Only the sweeps of about nine seconds are held."""

    def __init__(self, recording: Recording, topic: str, calibration: Calibration) -> None:
        self.unjudged: Counter[str] = Counter()  # moments that got no scene, by cause
        self.disputed = 0  # scenes without a verdict on time to collision
        self._recording, self._topic, self._calibration = recording, topic, calibration
        self._mounting = recording.mounting
        self._body, self._tracker = SelfFilter(calibration.vehicle), ObstacleTracker()
        self._coming, self._held = self._clouds_once_learnt(), deque[_Cloud]()

    def scene(self, stamp: int, arrival_ns: int, ego: EgoState) -> Scene | None:
        """Of a moment whose future has no flaw. A scene that faults the driver is taken to be wrong."""
        self._advance(arrival_ns)
        stretch = self._recording.driven.stretch(stamp, arrival_ns)
        now, sweeps, cause = (stamp - stretch.start_ns) * 1e-9, [], f"{self._topic} has no sweep with that stamp"
        for cloud in self._held:
            if cloud.stretch is stretch and -BEHIND_S <= cloud.second - now <= AHEAD_S:
                if isinstance(cloud.sweep, InputError):
                    cause = f"{self._topic}: {cloud.sweep}"
                else:
                    sweeps.append((cloud.second - now, cloud.sweep))
        if any(abs(time) < _NOW_S for time, _ in sweeps):
            vehicle = self._calibration.vehicle
            scene = hindsight_scene(sweeps, stretch.forwards(now + DRIVEN_TIMES), ego, vehicle)
            driven = to_local(ego.pose, stretch.at(now + WAYPOINT_TIMES))
            scores = score([scene], driven[None, None], vehicle)
            if (fault := next((text for rule, text in _CONDEMNED.items() if getattr(scores, rule) < 1), None)) is None:
                if scores.ttc == 1 or not scene.sight:
                    return scene
                # The rule projects the car straight on, so in a tight bend it faults a good driver for a post outside.
                self.disputed += 1
                return replace(scene, sight=replace(scene.sight, disputed=np.ones(1, bool)))
            cause = f"the driven path itself {fault}"
        self.unjudged[cause] += 1
        return None

    def _clouds_once_learnt(self) -> Iterator[_Cloud]:
        """What is fixed to the vehicle is learnt first, as the first scene needs that as much as the last."""
        for cloud in islice(self._clouds(), _LEARNT_WITHIN):
            if self._body.learnt:
                break
            if self._body.wants_a_look(cloud.pose):
                with suppress(InputError):
                    self._body.learn(cloud.points(), cloud.pose)
        yield from self._clouds()

    def _advance(self, arrival_ns: int) -> None:
        held = self._held
        while not held or held[-1].arrival_ns < arrival_ns + (AHEAD_S + _DELAY_S) * 1e9:
            if (cloud := next(self._coming, None)) is None:
                break
            held.append(cloud)
            while held and held[0].arrival_ns < arrival_ns - (BEHIND_S + _DELAY_S) * 1e9:
                held.popleft()

    def _clouds(self) -> Iterator[_Cloud]:
        last = None
        for _, arrival_ns, message in self._recording.bag.messages([self._topic]):
            stretch = self._recording.driven.stretch(stamp_ns(message), arrival_ns)
            second = (stamp_ns(message) - stretch.start_ns) * 1e-9
            too_soon = last and last.stretch is stretch and second < last.second + _PERIOD_S
            if 0 <= second <= stretch.seconds[-1] and not too_soon:
                mount = self._mount(message.header.frame_id)
                yield (last := _Cloud(arrival_ns, stretch, second, message, mount, self._body, self._tracker))

    def _mount(self, frame: str) -> Array:
        base, mount = self._mounting.base_frame, self._mounting.road_from(frame)
        if mount is None:
            raise InputError(
                f"{self._recording.bag.path}: /tf_static does not join {base} and {frame}, the frame of {self._topic}. "
                "Choose another cloud with --lidar, or give --lidar none."
            )
        return mount.astype(np.float32)
