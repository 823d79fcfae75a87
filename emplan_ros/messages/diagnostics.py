"""A status as a diagnostics message."""

from collections.abc import Mapping

from emplan_ros.core.status import Status
from emplan_ros.messages.basic import to_header
from emplan_ros.messages.factory import Message, rclpy_message


def to_diagnostics(stamp_ns: int, name: str, status: Status, values: Mapping[str, str]) -> Message:
    """For rclpy only, which alone wants the level as bytes."""
    new, level, message = rclpy_message, status.level, str(status)
    values = {"faults": " ".join(dict.fromkeys(fault.code for fault in status.faults)), **values}
    pairs = [new("diagnostic_msgs/KeyValue", key=key, value=value) for key, value in values.items()]
    entry = new("diagnostic_msgs/DiagnosticStatus", level=bytes([level]), name=name, message=message, values=pairs)
    return new("diagnostic_msgs/DiagnosticArray", header=to_header(new, stamp_ns, ""), status=[entry])
