"""Which of a bag's topics feed the planner."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from emplan_ros.core.errors import InputError
from emplan_ros.logs.bags.reader import Bag
from emplan_ros.sensors.lens import camera_info_topic

_IMAGES = ("sensor_msgs/msg/CompressedImage", "sensor_msgs/msg/Image")
_CLOUD = "sensor_msgs/msg/PointCloud2"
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
    cameras = [_named(bag, name, *_IMAGES) for name in choices.cameras] or _cameras(bag)
    odometry = _one(bag, "--odometry", choices.odometry, "nav_msgs/msg/Odometry")
    if odometry is None:
        raise InputError(f"{bag.path}: no odometry. Record a nav_msgs/Odometry topic beside the cameras.")
    route = _one(bag, "--route", choices.route, "nav_msgs/msg/Path", _ROUTE_NAME) if guided else None
    transforms = _of_type(bag, "tf2_msgs/msg/TFMessage")
    return Inputs(
        tuple(cameras),
        tuple(sorted(bag.topics.keys() & set(map(camera_info_topic, cameras)))),
        odometry,
        tuple(name for name in transforms if name.endswith("tf_static")),
        route,
        tuple(_of_type(bag, "emplan_ros/msg/Command") if guided else ()),
        tuple(name for name in _of_type(bag, "std_msgs/msg/Float64") if guided and name.endswith("input/speed_limit")),
        tuple(name for name in transforms if route and name.rpartition("/")[2] == "tf"),
        tuple(_of_type(bag, "emplan_ros/msg/Decision") if guided else ()),
    )


def find_lidar(bag: Bag, chosen: str | None) -> str | None:
    """Of several clouds, Autoware's name tells the one that joins the others."""
    if chosen == "none":
        return None
    joined = [name for name in _of_type(bag, _CLOUD) if "concatenated" in name]
    return _one(bag, "--lidar", chosen or (joined[0] if len(joined) == 1 else None), _CLOUD)


def _cameras(bag: Bag) -> list[str]:
    views = [name for name in _of_type(bag, *_IMAGES) if not _NOT_A_VIEW.search(name)]
    if not views:
        others = ", ".join(sorted(bag.topics)[:6]) + (", ..." if len(bag.topics) > 6 else "")
        raise InputError(f"{bag.path}: no camera among {others}. Record a sensor_msgs/Image or CompressedImage topic.")
    # Of one stream recorded both raw and compressed, the more complete; raw where they are equal.
    ranked = sorted(views, key=lambda name: (bag.topics[name].count, not name.endswith("/compressed")))
    cameras = sorted({name.removesuffix("/compressed"): name for name in ranked}.values())
    for camera in cameras:
        rivals = [name for name in cameras if camera_info_topic(name) == camera_info_topic(camera)]
        if len(rivals) > 1 and camera_info_topic(camera) in bag.topics:
            raise InputError(
                f"{bag.path}: {' and '.join(rivals)} share one CameraInfo. Name each camera with --camera."
            )
    return cameras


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
        raise InputError(f"{bag.path}: no {' or '.join(kinds)} on {name}. It has these: {', '.join(found) or 'none'}.")
    return name


def _of_type(bag: Bag, *kinds: str) -> list[str]:
    return sorted(name for name, topic in bag.topics.items() if topic.type in kinds)
