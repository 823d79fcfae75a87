"""Which of a bag's topics feed the planner."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from emplan_ros.core.errors import InputError
from emplan_ros.lidar.returns import LIDAR_TYPES
from emplan_ros.logs.bags.reader import Bag
from emplan_ros.sensors.lens import base_topic, camera_info_topic
from emplan_ros.sensors.message_type import CAMERA_TYPES, ODOMETRY_TYPES

_TF = "tf2_msgs/msg/TFMessage"
_NOT_THE_CAR = re.compile(r"goal|initial|target")
CLOUD = "sensor_msgs/msg/PointCloud2"
_NOT_A_VIEW = re.compile(r"depth|disparity|debug|segmentation|theora|/zstd$", re.IGNORECASE)
# A Path may as well be a planner's output or a localiser's trail, and either would give wrong commands.
_ROUTE_NAME = re.compile(r"route|waypoints|global_plan|^/plan$")


@dataclass(frozen=True)
class Choices:
    """The topics that the user named. The rest are found by type."""

    cameras: Sequence[str] = ()
    odometry: str | None = None
    route: str | None = None
    lidar: str | None = None  # or "none"
    live: str | None = None  # the same


@dataclass(frozen=True)
class Inputs:
    cameras: tuple[str, ...]
    camera_infos: tuple[str, ...]
    odometry: str
    static_transforms: tuple[str, ...]
    route: str | None
    commands: tuple[str, ...]
    speed_limits: tuple[str, ...]
    transforms: tuple[str, ...]  # moving ones, read only to bring a route into the odometry's frame
    decisions: tuple[str, ...]
    live_plans: str | None = None  # no input, but what a node made of them

    @property
    def guidance(self) -> tuple[str, ...]:
        """The topics that say where to go."""
        return (*([self.route] if self.route else []), *self.commands)

    @property
    def sensors(self) -> tuple[str, ...]:
        return (*self.cameras, *self.camera_infos, self.odometry, *self.static_transforms)

    @property
    def topics(self) -> tuple[str, ...]:
        return (*self.sensors, *self.guidance, *self.speed_limits, *self.transforms, *self.decisions)


def find_inputs(bag: Bag, choices: Choices, guided: bool = True) -> Inputs:
    """Unless `guided`, routes, commands, decisions and speed limits are left alone."""
    if not bag.topics:
        raise InputError(f"{bag.path}: {'; '.join(['the bag has no messages', *bag.notes])}. Record it again.")
    encodings = {topic.encoding for topic in bag.topics.values()}
    if encodings.isdisjoint(["cdr", "ros1"]):
        raise InputError(f"{bag.path}: not ROS, its messages are {', '.join(sorted(encodings))}. Use a ROS bag.")
    cameras = [_named(bag, name, *CAMERA_TYPES) for name in choices.cameras] or _cameras(bag)
    odometry = _named(bag, choices.odometry, *ODOMETRY_TYPES, _TF) if choices.odometry else _odometry(bag)
    route = _one(bag, "--route", choices.route, "nav_msgs/msg/Path", _ROUTE_NAME) if guided else None
    transforms = _of_type(bag, _TF)
    return Inputs(
        tuple(cameras),
        tuple(sorted(bag.topics.keys() & set(map(camera_info_topic, cameras)))),
        odometry,
        tuple(name for name in transforms if name.endswith("tf_static")),
        route,
        tuple(_of_type(bag, "emplan_ros/msg/Command") if guided else ()),
        tuple(name for name in _of_type(bag, "std_msgs/msg/Float64") if guided and name.endswith("input/speed_limit")),
        tuple(name for name in transforms if route and name.endswith("/tf") and name != odometry),
        tuple(_of_type(bag, "emplan_ros/msg/Decision") if guided else ()),
        _live_plans(bag, choices.live) if guided else None,
    )


def find_lidar(bag: Bag, chosen: str | None, scans: bool = False) -> str | None:
    """Of several clouds, Autoware's name tells the one that joins the others. `scans` admits a LaserScan too."""
    if chosen == "none":
        return None
    if chosen:
        return _named(bag, chosen, *(LIDAR_TYPES if scans else [CLOUD]))
    joined = [name for name in _of_type(bag, CLOUD) if "concatenated" in name]
    cloud = joined[0] if len(joined) == 1 else _one(bag, "--lidar", None, CLOUD)
    return cloud or (_one(bag, "--lidar", None, "sensor_msgs/msg/LaserScan") if scans else None)


def _cameras(bag: Bag) -> list[str]:
    views = [name for name in _of_type(bag, *CAMERA_TYPES) if not _NOT_A_VIEW.search(name)]
    if not views:
        others = ", ".join(sorted(bag.topics)[:6]) + (", ..." if len(bag.topics) > 6 else "")
        raise InputError(f"{bag.path}: no camera among {others}. Record images, or H.264 or H.265 video.")
    # Of one stream recorded in several forms, the more complete; where they are equal raw, and video last.
    ranked = sorted(views, key=lambda name: (bag.topics[name].count, name == base_topic(name), "/compressed" in name))
    cameras = sorted({base_topic(name): name for name in ranked}.values())
    for camera in cameras:
        rivals = [name for name in cameras if camera_info_topic(name) == camera_info_topic(camera)]
        if len(rivals) > 1 and camera_info_topic(camera) in bag.topics:
            raise InputError(
                f"{bag.path}: {' and '.join(rivals)} share one CameraInfo. Name each camera with --camera."
            )
    return cameras


def _odometry(bag: Bag) -> str:
    """An Odometry; else /tf where it moves the vehicle, since it names its frames; else a pose."""
    if found := _one(bag, "--odometry", None, ODOMETRY_TYPES[0]):
        return found
    moving = [name for name in _of_type(bag, _TF) if name.endswith("/tf")]
    poses = [name for name in _of_type(bag, *ODOMETRY_TYPES[1:]) if not _NOT_THE_CAR.search(name)]
    choices = moving if moving and (not poses or _moves_a_vehicle(bag, moving)) else poses
    if not choices:
        raise InputError(f"{bag.path}: no odometry. Record a nav_msgs/Odometry, a PoseStamped or /tf with the cameras.")
    if len(choices) > 1:
        raise InputError(f"{bag.path}: {' and '.join(choices)} may each be the car's pose. Choose one with --odometry.")
    return choices[0]


def _live_plans(bag: Bag, chosen: str | None) -> str | None:
    """A Plan topic, or else our node's Path. Of several, that of the default name, or the first."""
    kinds = "emplan_ros/msg/Plan", "nav_msgs/msg/Path"
    if chosen:
        return None if chosen == "none" else _named(bag, chosen, *kinds)
    found = _of_type(bag, kinds[0]) or [
        name for name in _of_type(bag, kinds[1]) if name.endswith("planner/output/path")
    ]
    return min(found, key=lambda name: not name.startswith("/planner/"), default=None)


def _moves_a_vehicle(bag: Bag, moving: Sequence[str]) -> bool:
    heard = (each for _, _, message in islice(bag.messages(moving), 200) for each in message.transforms)
    return any(each.child_frame_id.rpartition("/")[2] in ("base_link", "base_footprint") for each in heard)


def _one(bag: Bag, option: str, chosen: str | None, kind: str, pattern: re.Pattern[str] | None = None) -> str | None:
    if chosen:
        return _named(bag, chosen, kind)
    found = [name for name in _of_type(bag, kind) if not pattern or pattern.search(name)]
    if len(found) > 1:
        raise InputError(f"{bag.path}: {' and '.join(found)} are each a {kind}. Choose one with {option}.")
    return found[0] if found else None


def _named(bag: Bag, name: str, *kinds: str) -> str:
    found = _of_type(bag, *kinds)
    if name not in found:
        wanted = " or ".join(kind.rpartition("/")[2] for kind in kinds)
        raise InputError(f"{bag.path}: no {wanted} on {name}. It has these: {', '.join(found) or 'none'}.")
    return name


def _of_type(bag: Bag, *kinds: str) -> list[str]:
    return sorted(name for name, topic in bag.topics.items() if topic.type in kinds)
