"""The message types that bags are read and written with. Those that we use are the same from Humble on."""

from functools import cache

from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore


@cache
def typestore() -> Typestore:
    return get_typestore(Stores.ROS2_JAZZY)
