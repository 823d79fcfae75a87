"""Writing a rosbag2 folder with MCAP storage."""

from pathlib import Path
from typing import Any

from rosbags.interfaces import Connection, Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.rosbag2 import StoragePlugin, Writer

from emplan_ros.core.errors import InputError
from emplan_ros.logs.bags.types import typestore


class BagWriter:
    """A context manager. The bag is closed properly however the block ends, so Ctrl-C loses nothing."""

    def __init__(self, folder: Path) -> None:
        if folder.exists():
            raise InputError(f"{folder}: exists already, and a bag is never overwritten. Name a new folder.")
        self._writer = Writer(folder, version=8, storage_plugin=StoragePlugin.MCAP)
        self._connections: dict[str, Connection] = {}

    def __enter__(self) -> "BagWriter":
        self._writer.open()
        return self

    def __exit__(self, *_: object) -> None:
        self._writer.close()

    def write(self, topic: str, arrival_ns: int, message: Any, latched: bool = False) -> None:
        """Write one of rosbags' messages. `/tf_static` is always latched."""
        kind = message.__msgtype__
        self.write_cdr(topic, kind, arrival_ns, typestore().serialize_cdr(message, kind), latched)

    def write_cdr(
        self, topic: str, kind: str, arrival_ns: int, data: bytes | memoryview, latched: bool = False
    ) -> None:
        """Write a serialised message, such as rclpy's `serialize_message` gives, of a type like `nav_msgs/msg/Path`."""
        if topic not in self._connections:
            profile = _qos(latched or topic == "/tf_static")
            self._connections[topic] = self._writer.add_connection(
                topic, kind, typestore=typestore(), offered_qos_profiles=[profile]
            )
        self._writer.write(self._connections[topic], arrival_ns, data)


def _qos(latched: bool) -> Qos:
    durability = QosDurability.TRANSIENT_LOCAL if latched else QosDurability.VOLATILE
    unset = QosTime(0, 0)
    return Qos(
        QosHistory.KEEP_LAST,
        10,
        QosReliability.RELIABLE,
        durability,
        unset,
        unset,
        QosLiveliness.AUTOMATIC,
        unset,
        False,
    )
