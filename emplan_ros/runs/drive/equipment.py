"""Other sensors for the simulated car: a user's cameras, the LiDAR, and a recorder of both."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from emplan_ros.core.camera import Camera
from emplan_ros.core.errors import InputError
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.logs.bags.left_out import ENGAGED
from emplan_ros.logs.bags.types import typestore
from emplan_ros.logs.bags.writer import BagWriter
from emplan_ros.messages.car import CarMessages
from emplan_ros.messages.factory import bag_factory
from emplan_ros.runs.drive.episode import Episode
from emplan_ros.sensors.calibration import Calibration
from emplan_ros.sensors.mounting import Mounting
from emplan_ros.sim.lidar import mount_on


def load_cameras(path: Path) -> tuple[Camera, ...]:
    """The cameras, if any, of a calibration file that says everything about them, above a road at z = 0."""
    calibration = Calibration.load(path)
    if not calibration.cameras and calibration.vehicle == Vehicle():
        raise InputError(f"{path}: has neither cameras nor a vehicle. docs/bags.md shows a rig file.")
    mounting, cameras = Mounting(list(calibration.cameras), calibration), []
    for number, name in enumerate(calibration.cameras):
        camera = mounting.camera(name)
        if not isinstance(camera, Camera):
            raise InputError(
                f"{path}: {name} needs a valid width, height, fx, fy, cx, cy, position and roll_pitch_yaw_degrees."
            )
        x, y, z = camera.position
        above_road = z + calibration.rear_axle[2] - calibration.road_z
        if above_road <= 0:
            raise InputError(f"{path}: {name} is not above the road. Correct its position, or road_z.")
        cameras.append(replace(camera, name=f"camera_{number}", position=(x, y, above_road)))
    return tuple(cameras)


@contextmanager
def recording(episode: Episode, folder: Path, self_driven: bool) -> Iterator[Callable[[], None]]:
    """Yields a function that writes the episode's present moment. The bag appears once the block has succeeded."""
    messages = CarMessages(bag_factory(typestore()), episode.cameras, mount_on(episode.vehicle))
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".partial-", dir=folder.parent) as scratch:
        with BagWriter(Path(scratch, folder.name)) as bag:
            for topic, message in messages.constants(episode.stamp_ns, episode.course.line):
                bag.write(topic, episode.stamp_ns, message, latched=True)
            bag.write(
                ENGAGED, episode.stamp_ns, bag_factory(typestore())("std_msgs/Bool", data=self_driven), latched=True
            )

            def write() -> None:
                tf = messages.tf(episode.stamp_ns, episode.world.odometry.pose)
                for topic, message in [("/tf", tf), *episode.readings(messages)]:
                    bag.write(topic, episode.stamp_ns, message)

            yield write
        Path(scratch, folder.name).rename(folder)
