"""What the planner and the behaviour layer both listen to: sensors, the route, and jumps in time or place."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Generic, TypeAlias, TypeVar

from emplan_ros.core.faults import Fault, FaultError, internal_fault
from emplan_ros.planning.navigator import Navigator
from emplan_ros.sensors.message_type import message_type, sensor_handlers
from emplan_ros.sensors.observer import FrameSet, Observer
from emplan_ros.sensors.scanner import Scanner

Job = TypeVar("Job")
Handler: TypeAlias = Callable[[str, Any, int], Job | None]  # topic, message, now_ns


class PlanningInputs(ABC, Generic[Job]):
    """One method for each input. Those of the sensors return a job when their message completes a set of frames.

    Nothing is decoded here, and a bad message raises nothing: it shows in `input_faults`. Every `now_ns` is on one
    clock, which need not be that of the stamps.
    """

    def __init__(self, observer: Observer, raise_errors: bool = False) -> None:
        """An unexpected exception is a fault, or with `raise_errors` ends the caller's work."""
        self.observer = observer
        self.navigator = Navigator()
        self.scanner: Scanner | None = None  # where a LiDAR is wanted
        self.handlers: dict[str, Handler[Job]] = {
            **sensor_handlers(self),
            "TFMessage": self._on_any_tf,
            "PointCloud2": self.on_points,
            "Path": self.on_route,
            "Command": self.on_command,
            "Float64": self.on_speed_limit,
        }
        self._raise_errors = raise_errors
        self._resets = 0
        self._unhandled: dict[str, Fault] = {}  # by topic, until one of its messages is taken
        self._last_error: Fault | None = None

    def add(self, topic: str, message: Any, now_ns: int, handler: Handler[Job] | None = None) -> Job | None:
        """Give a message to `handler`, or to the one for its type. A message of any other type is ignored."""
        handler = handler or self.handlers.get(message_type(message))
        try:
            job = handler(topic, message, now_ns) if handler else None
        except Exception as error:
            self._unhandled[topic] = self.fault_of(topic, error)
            return None
        self._unhandled.pop(topic, None)
        return job

    def on_image(self, topic: str, message: Any, now_ns: int) -> Job | None:
        return self._sensed(self.observer.on_image(topic, message, now_ns), now_ns)

    def on_camera_info(self, topic: str, message: Any, now_ns: int) -> Job | None:
        return self._sensed(self.observer.on_camera_info(topic, message, now_ns), now_ns)

    def on_odometry(self, topic: str, message: Any, now_ns: int) -> Job | None:
        return self._sensed(self.observer.on_odometry(topic, message, now_ns), now_ns)

    def on_pose(self, topic: str, message: Any, now_ns: int) -> Job | None:
        return self._sensed(self.observer.on_pose(topic, message, now_ns), now_ns)

    def on_tf_static(self, topic: str, message: Any, now_ns: int) -> Job | None:
        self.navigator.transforms.add(message)
        return self._sensed(self.observer.on_tf_static(topic, message, now_ns), now_ns)

    def on_tf(self, topic: str, message: Any, now_ns: int) -> Job | None:
        self.navigator.transforms.add(message)
        return self.on_pose(topic, message, now_ns)

    def on_points(self, topic: str, message: Any, now_ns: int) -> None:
        if self.scanner:
            self.scanner.add(topic, message)

    def on_route(self, topic: str, message: Any, now_ns: int) -> None:
        self.navigator.set_route(topic, message)

    def on_command(self, topic: str, message: Any, now_ns: int) -> None:
        self.navigator.set_command(topic, message.value)

    def on_speed_limit(self, topic: str, message: Any, now_ns: int) -> None:
        self.navigator.set_speed_limit(topic, message.data)

    def input_faults(self, now_ns: int) -> list[Fault]:
        """All that is wrong with the inputs now."""
        motion = self.observer.odometry.motion
        guidance = (
            self.navigator.faults(motion.frame_id, self.observer.mounting.is_on_the_car) if motion.samples else []
        )
        return [*self._unhandled.values(), *self.observer.faults(now_ns), *guidance]

    def fault_of(self, source: str, error: Exception) -> Fault:
        """Of an exception that was just caught."""
        if isinstance(error, FaultError):
            return error.fault
        if self._raise_errors:
            raise error
        self._last_error = internal_fault(source, error, self._last_error)
        return self._last_error

    @abstractmethod
    def _job(self, frames: FrameSet, now_ns: int) -> Job | None:
        """The work that a complete set of frames brings."""

    @abstractmethod
    def _on_jump(self, now_ns: int) -> None:
        """Time or place has jumped, and the observer has forgotten what came before."""

    def _on_any_tf(self, topic: str, message: Any, now_ns: int) -> Job | None:
        return (self.on_tf_static if topic.endswith("tf_static") else self.on_tf)(topic, message, now_ns)

    def _sensed(self, frames: FrameSet | None, now_ns: int) -> Job | None:
        if self.observer.resets != self._resets:
            self._resets = self.observer.resets
            self.navigator.reset()
            self._on_jump(now_ns)
        return self._job(frames, now_ns) if frames else None
