"""The doctor's LiDAR section: what the obstacle check makes of it, in words and in a picture."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from emplan_ros.core.files import atomic_path
from emplan_ros.core.geometry import Array, box_corners, to_local
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.lidar.input import MAX_BLIND_M, LidarInput
from emplan_ros.lidar.sweep import OBSTACLE_M
from emplan_ros.planning.safety.obstacle_check import FRONT_MARGIN_M
from emplan_ros.planning.safety.preconditions import stoppable_speed

PIXELS, SHOWN_M = 800, 40.0
CLEAR, STANDING, NEW, MOVING, OWN = (235, 245, 235), (40, 40, 40), (0, 150, 255), (40, 40, 220), (200, 110, 30)  # BGR


class LidarExamination:
    def __init__(self, lidar: LidarInput) -> None:
        self.lidar, self._vehicle = lidar, lidar.body.vehicle
        self._rows: list[tuple[float, float, float, bool]] = []
        self._stamp_ns = 0

    def watch(self) -> None:
        """After each message."""
        lidar, car = self.lidar, self._vehicle
        if lidar.obstacles and lidar.sweep and lidar.obstacles.stamp_ns != self._stamp_ns:
            self._stamp_ns, clear_m = lidar.obstacles.stamp_ns, lidar.sweep.clear_m
            x, y = to_local(lidar.pose, lidar.sweep.points).T
            at_the_bumper = ((x > car.front) & (x < car.front + FRONT_MARGIN_M) & (abs(y) < car.width / 2)).any()
            road_z = np.nan if lidar.road_z is None else lidar.road_z
            self._rows.append(((clear_m > 0).sum(), lidar.obstacles.blind_m, road_z, at_the_bumper))

    def describe(self) -> str | None:
        if not self._rows:
            return None
        degrees, range_m, blind_m, road_z, _ = self._figures()
        parts = [f"sees {degrees:.0f} deg around and {range_m:.0f} m ahead"]
        if not np.isnan(road_z):
            parts += [
                f"the road at {road_z:+.2f} m",
                f"a thing {OBSTACLE_M} m high from {blind_m:.1f} m before the bumper",
            ]
        own = ", ".join(f"({x:.1f}, {y:.1f})" for x, y in self.lidar.body.fittings())
        return ", ".join(parts) + (f"; returns fixed to the vehicle at {own} m" if own else "")

    def advice(self) -> Iterator[str]:
        if not self._rows:
            return
        topic, (degrees, range_m, blind_m, road_z, blocked) = self.lidar.monitor.topic, self._figures()
        if self._vehicle == Vehicle():
            yield f"{topic} is blind within the default car, 5.2 by 2.3 m; give your `vehicle` in --calibration"
        if blocked > 0.9:
            yield f"{topic} always sees something just before the bumper; if that is the vehicle, raise `vehicle.front`"
        if abs(road_z) > 0.15:
            yield f"{topic} sees the road {road_z:+.2f} m from where it should be; correct its mount, or road_z"
        if np.isnan(road_z):
            yield f"{topic} scans one plane, so it misses all that is lower or higher"
        if blind_m >= MAX_BLIND_M:
            yield f"{topic} loses low things from sight {MAX_BLIND_M:.0f} m or more before the bumper; tilt or lower it"
        if degrees < 300:
            yield f"{topic} does not see all around, so it cannot look beside and behind before a lane change"
        speed = stoppable_speed(range_m, self._vehicle)
        yield f"{topic} saw {range_m:.0f} m ahead at most, so under `control` the car keeps below {speed:.1f} m/s"

    def draw(self, path: Path) -> bool:
        """The newest sweep from above, with the vehicle facing up. Returns whether there is one."""
        lidar, car = self.lidar, self._vehicle
        if not (lidar.obstacles and lidar.sweep):
            return False
        picture, scale = np.full((PIXELS, PIXELS, 3), 200, np.uint8), PIXELS / min(SHOWN_M, 12 * car.length)

        def pixels(local: Array) -> Array:
            return np.rint([PIXELS / 2, 0.65 * PIXELS] - scale * local[..., ::-1]).astype(np.int32)

        def placed(places: Array) -> Array:
            return pixels(to_local(lidar.pose, np.stack([places.real, places.imag], -1)))

        found, (x, y, heading) = lidar.obstacles, lidar.sweep.pose
        angles = heading + np.linspace(-np.pi, np.pi, len(lidar.sweep.clear_m), endpoint=False)
        cv2.fillPoly(picture, [placed(complex(x, y) + lidar.sweep.clear_m * np.exp(1j * angles))], CLEAR)
        for points, colour in ((placed(found.standing), STANDING), (placed(found.new), NEW)):
            for point in points.tolist():
                cv2.circle(picture, point, 2, colour, -1)
        for centre, velocity, size in zip(found.centres, found.velocities, found.sizes, strict=True):
            corners = box_corners(np.array([centre.real, centre.imag, np.angle(velocity)]), size)
            cv2.polylines(picture, [placed(corners @ [1, 1j])], True, MOVING, 2)
            start, end = placed(np.array([centre, centre + velocity])).tolist()
            cv2.line(picture, start, end, MOVING, 1, cv2.LINE_AA)
        outline = box_corners(np.array([car.axle_to_centre, 0, 0]), np.array([car.length, car.width]))
        cv2.polylines(picture, [pixels(outline)], True, OWN, 2)
        for point in pixels(lidar.body.fittings()).tolist():
            cv2.circle(picture, point, 5, OWN, -1)
        with atomic_path(path) as partial:
            partial.write_bytes(cv2.imencode(".png", picture)[1].tobytes())
        return True

    def _figures(self) -> tuple[float, float, float, float, float]:
        table = np.array(self._rows, float)
        degrees, blind_m, road_z, _ = np.median(table, axis=0)
        return degrees, self.lidar.range_m, blind_m, road_z, table[:, 3].mean()
