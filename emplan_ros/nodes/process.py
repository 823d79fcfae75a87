"""Running a node as a process: parameters in, a clean exit out."""

import gc
import logging
import re
import signal
import sys
import threading
from collections.abc import Callable, Collection
from dataclasses import asdict
from typing import Any, TypeVar

import rclpy
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.clock import Clock, ClockType
from rclpy.exceptions import InvalidParameterTypeException
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from emplan_ros.core.errors import InputError, describe
from emplan_ros.core.settings import flatten, typed
from emplan_ros.core.spelling import refuse_misspelt

Settings = TypeVar("Settings")


def run(make_node: Callable[[], Node]) -> None:
    """Spin until SIGINT, SIGTERM or `sys.exit` in a callback. Bad input ends the process with status 2.

    ROS outlives the signal, so `destroy_node` can still publish.
    """
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt_once)
    node = None
    try:
        _init()
        logging.getLogger("emplan_ros").addHandler(_RosLog())
        node = make_node()
        # A full collection walks all of torch's objects: that takes longer than a frame, and seconds on exit.
        gc.freeze()
        interrupted = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: interrupted.set())
        wall_timer(node, 0.2, lambda: None)  # Python handles signals only when the executor wakes.
        # A multi-threaded executor delivers a quarter of the messages, at a whole core.
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        while not interrupted.is_set():
            executor.spin_once()
    except KeyboardInterrupt:
        pass
    except (InputError, OSError, InvalidParameterTypeException) as error:
        print(describe(error if isinstance(error, OSError) else InputError(str(error))), file=sys.stderr)
        sys.exit(2)
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # After the terminal's Ctrl-C, `ros2 launch` sends another.
        if node is not None:  # Kilted's shutdown would also destroy a node whose start failed, with tracebacks.
            node.destroy_node()
            rclpy.try_shutdown()


class _RosLog(logging.Handler):
    """What the library logs, tracebacks included, reaches ROS's console and log files."""

    def emit(self, record: logging.LogRecord) -> None:
        logger, text = rclpy.logging.get_logger("emplan"), self.format(record)
        # rclpy allows a line of source only one severity.
        if record.levelno >= logging.ERROR:
            logger.error(text)
        else:
            logger.warning(text)


def _interrupt_once(*_: object) -> None:
    """A second Ctrl-C could come before the first has been handled."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    raise KeyboardInterrupt


def _init() -> None:
    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        if type(error).__name__ == "UnknownROSArgsError":  # which rclpy does not export
            raise InputError(f"ROS does not know the arguments {error}. Write a parameter as -p name:=value.") from None
        if "Couldn't parse" not in str(error):
            raise
        cause = re.sub(r"^failed to initialize rcl: |, at \S+\.c:\d+", "", " ".join(str(error).split()))
        raise InputError(f"{cause}. config/planner.yaml shows the form of parameters.") from error


def wall_timer(node: Node, period_s: float, callback: Callable[[], None]) -> Any:
    """A timer that also runs while simulated time stands still."""
    return node.create_timer(period_s, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))


def is_remapped(node: Node, topic: str) -> bool:
    """Whether the user has named a topic for an optional input, which is then required."""
    return bool(node.resolve_topic_name(topic) != node.resolve_topic_name(topic, only_expand=True))


def declare_settings(node: Node, kind: type[Settings], writable: Collection[str] = ()) -> Settings:
    """Declare a parameter for each field of a dataclass with defaults, and return their values.

    A nested dataclass gives dotted names. An integer is accepted for a float. A misspelt name is refused.
    """

    def declare(prefix: str, defaults: dict[str, Any]) -> dict[str, Any]:
        values = {}
        for field, default in defaults.items():
            name = prefix + field
            if isinstance(default, dict):
                values[field] = declare(f"{name}.", default)
                continue
            descriptor = ParameterDescriptor(read_only=name not in writable, dynamic_typing=True)
            value = node.declare_parameter(name, None if default in ((), []) else default, descriptor).value
            if value is not None:
                values[field] = value.tolist() if hasattr(value, "tolist") else value
        return values

    defaults = asdict(kind())  # type: ignore[call-overload]
    known = [*dict(flatten(defaults)), "use_sim_time"]
    given = node._parameter_overrides  # rclpy has no public call for these, short of declaring them all
    if others := [name for name in given if name not in known and not node.has_parameter(name)]:
        refuse_misspelt(others, known, f"The node {node.get_name()}")
        node.get_logger().warning(f"ignoring parameters that this node does not have: {', '.join(others)}")
    return typed(declare("", defaults), kind, f"The parameters of {node.get_name()}")
