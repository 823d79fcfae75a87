"""The message types that bags are read and written with. Those that we use are the same from Humble on."""

from functools import cache

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from emplan_ros.messages.factory import own_definitions
from emplan_ros.sensors.message_type import COMPRESSED_VIDEO, FFMPEG_PACKET

PLAN_START = "emplan_ros/msg/PlanStart"
CONTROL_MODE = "autoware_vehicle_msgs/msg/ControlModeReport"
_FIELDS = {
    CONTROL_MODE: "builtin_interfaces/Time stamp, uint8 mode",
    FFMPEG_PACKET: "std_msgs/Header header, int32 width, int32 height, string encoding, uint64 pts, uint8 flags, "
    "bool is_bigendian, uint8[] data",
    COMPRESSED_VIDEO: "builtin_interfaces/Time timestamp, string frame_id, uint8[] data, string format",
    PLAN_START: "std_msgs/Header header, emplan_ros/Waypoint[] waypoints, string stop",
}


@cache
def typestore() -> Typestore:
    store = get_typestore(Stores.ROS2_JAZZY)
    texts = own_definitions() | {name: fields.replace(", ", "\n") for name, fields in _FIELDS.items()}
    definitions = [get_types_from_msg(text, name) for name, text in texts.items()]
    store.register({name: fields for definition in definitions for name, fields in definition.items()})
    return store
