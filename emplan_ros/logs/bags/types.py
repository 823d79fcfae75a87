"""The message types that bags are read and written with. Those that we use are the same from Humble on."""

from functools import cache

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from emplan_ros.messages.factory import own_definitions


@cache
def typestore() -> Typestore:
    store = get_typestore(Stores.ROS2_JAZZY)
    definitions = [get_types_from_msg(text, name) for name, text in own_definitions().items()]
    store.register({name: fields for definition in definitions for name, fields in definition.items()})
    return store
