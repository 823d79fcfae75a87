"""A bag's LiDAR, read a few seconds ahead of its cameras, as scenes for the scorer."""

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import Array, to_local
from emplan_ros.core.observation import EgoState
from emplan_ros.core.plan import WAYPOINT_TIMES
from emplan_ros.core.stamps import stamp_ns
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.logs.bags.driven import Stretch
from emplan_ros.logs.bags.recording import Recording
from emplan_ros.scenes.hindsight import AHEAD_S, BEHIND_S, DRIVEN_TIMES, Sweep, hindsight_scene, read_sweep
from emplan_ros.scoring import Scene, score
from emplan_ros.sensors.calibration import Calibration
from emplan_ros.sensors.cloud import read_cloud
from emplan_ros.sensors.mounting import Mounting

_PERIOD_S = 0.18  # sweeps that come faster are not decoded
_DELAY_S = 1.0  # the most by which a sweep may be recorded later than an image of the same stamp
_NOW_S = 0.3


@dataclass
class _Cloud:
    """A message that is read only if a scene needs it."""

    arrival_ns: int
    stretch: Stretch
    second: float  # within the stretch
    message: Any
    mount: Array  # 4x4, to the ego frame with z = 0 on the road
    vehicle: Vehicle

    @cached_property
    def sweep(self) -> Sweep | InputError:
        try:
            points = read_cloud(self.message) @ self.mount[:3, :3].T + self.mount[:3, 3]
        except InputError as error:
            return error
        return read_sweep(points, self.mount[:2, 3], self.stretch.at(np.array([self.second]))[0], self.vehicle)


class Sweeps:
    """Ask in order of arrival. Only the sweeps of about nine seconds are held."""

    def __init__(self, recording: Recording, topic: str, calibration: Calibration) -> None:
        self.unjudged: Counter[str] = Counter()  # moments that got no scene, by cause
        self._recording, self._topic, self._calibration = recording, topic, calibration
        self._mounting = Mounting(recording.inputs.cameras, calibration)
        for _, _, message in recording.calibration:
            if hasattr(message, "transforms"):
                self._mounting.transforms.add(message)
        self._mounting.odometry_frame = recording.odometry_frame
        self._coming, self._held = self._clouds(), deque[_Cloud]()

    def scene(self, stamp: int, arrival_ns: int, ego: EgoState) -> Scene | None:
        """Of a moment whose future has no flaw."""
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
            if score([scene], driven[None, None], vehicle).nc == 1:
                return scene
            cause = "the driven path itself hits a return (spray, or a wrong vehicle or road_z in --calibration)"
        self.unjudged[cause] += 1
        return None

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
                yield (last := _Cloud(arrival_ns, stretch, second, message, mount, self._calibration.vehicle))

    def _mount(self, frame: str) -> Array:
        base, mount = self._mounting.base_frame, self._mounting.road_from(frame)
        if mount is None:
            raise InputError(
                f"{self._recording.bag.path}: /tf_static does not join {base} and {frame}, the frame of {self._topic}. "
                "Choose another cloud with --lidar, or give --lidar none."
            )
        return mount.astype(np.float32)
