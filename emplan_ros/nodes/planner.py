"""The `planner` node: cameras and odometry in, a path out. config/planner.yaml describes its parameters."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
from rcl_interfaces.msg import SetParametersResult
from rclpy.duration import Duration
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn
from std_srvs.srv import Trigger

from emplan_ros.core.decision import LANE_WIDTH_M
from emplan_ros.core.errors import InputError
from emplan_ros.core.status import ERROR, WARN
from emplan_ros.nodes.inputs import resolve
from emplan_ros.nodes.planning import Outputs, Planning
from emplan_ros.nodes.process import declare_settings, run
from emplan_ros.nodes.reporter import Reporter
from emplan_ros.planning.pilot import Pilot
from emplan_ros.planning.planner import Planner
from emplan_ros.policy.checkpoint import Checkpoint, require_real_data
from emplan_ros.sensors.calibration import Calibration

NotNegative = Annotated[float, msgspec.Meta(ge=0)]


@dataclass(frozen=True)
class Settings:
    weights: str = ""
    cameras: tuple[str, ...] = ()
    calibration: str = ""
    device: str = "auto"
    threads: Annotated[int, msgspec.Meta(ge=0)] = 0
    max_rate: NotNegative = 0.0
    speed_limit: NotNegative = math.inf
    lane_width: Annotated[float, msgspec.Meta(ge=2.5, le=6)] = LANE_WIDTH_M
    control: bool = False
    autostart: bool = True


class PlannerNode(LifecycleNode):  # type: ignore[misc]
    """Configuring loads the model; activating subscribes."""

    def __init__(self, **options: Any) -> None:
        super().__init__("planner", **options)
        self._settings = declare_settings(self, Settings, writable=["speed_limit"])
        self._speed_limit = self._settings.speed_limit
        self._new_pilot: Callable[[], Pilot] | None = None
        self._planning: Planning | None = None
        self._idle = WARN, "not configured"
        self._failure: Exception | None = None
        self._outputs = Outputs(self)
        self._reporter = Reporter(self, self._summary, lambda: self._planning.values() if self._planning else {})
        self.create_service(Trigger, "~/resume", self._resume)
        self.add_on_set_parameters_callback(self._on_parameters)
        for transition in (self.trigger_configure, self.trigger_activate) if self._settings.autostart else ():
            transition()
            if self._failure:
                raise self._failure

    def on_configure(self, _: Any) -> Any:
        return self._transition(self._configure, "configured, and waiting to be activated")

    def on_activate(self, _: Any) -> Any:
        return self._transition(self._activate, "active")

    def on_deactivate(self, _: Any) -> Any:
        return self._transition(lambda: self._close("the planner was deactivated"), "deactivated")

    def on_cleanup(self, _: Any) -> Any:
        return self._transition(self._clean_up, "not configured")

    def on_shutdown(self, _: Any) -> Any:
        return self._transition(lambda: self._close("the planner was shut down"), "shut down")

    def destroy_node(self) -> None:
        self._close("the planner was shut down")
        self._outputs.plan.wait_for_all_acked(Duration(seconds=1))
        super().destroy_node()

    def _configure(self) -> None:
        settings = self._settings
        if not settings.weights:
            raise InputError("The parameter `weights` is not set. Give the weights.safetensors of `emplan train`.")
        if not settings.cameras:
            raise InputError("The parameter `cameras` is not set. List image topics; `emplan doctor` finds them.")
        cameras = [resolve(self, topic) for topic in settings.cameras]
        calibration, checkpoint = Calibration.load(settings.calibration), Checkpoint.load(settings.weights)
        if settings.control:
            require_real_data(settings.weights, checkpoint.trained_on)
        self._reporter.say(f"loading {settings.weights}")
        planner = Planner(checkpoint, settings.device, settings.threads or None, self._reporter.say)
        rate = settings.max_rate or None
        self._new_pilot = lambda: Pilot(planner, cameras, calibration, rate, settings.control, settings.lane_width)

    def _clean_up(self) -> None:
        self._new_pilot = None

    def _activate(self) -> None:
        assert self._new_pilot
        pilot = self._new_pilot()
        pilot.navigator.speed_limit = self._speed_limit
        self._planning = Planning(self, pilot, self._outputs)

    def _close(self, cause: str) -> None:
        planning, self._planning = self._planning, None
        if planning:
            planning.close(cause)

    def _transition(self, action: Callable[[], None], state: str) -> Any:
        """rclpy would swallow an exception without a word."""
        try:
            action()
        except Exception as error:
            self._failure, self._idle = error, (ERROR, str(error))
            return TransitionCallbackReturn.FAILURE
        self._failure, self._idle = None, (WARN, state)
        return TransitionCallbackReturn.SUCCESS

    def _resume(self, _: Any, response: Any) -> Any:
        refusal = self._planning.resume() if self._planning else "the planner is not active"
        response.success, response.message = not refusal, refusal
        return response

    def _on_parameters(self, parameters: list[Any]) -> Any:
        for limit in (each.value for each in parameters if each.name == "speed_limit"):
            if type(limit) not in (int, float) or not limit >= 0:
                return SetParametersResult(successful=False, reason="speed_limit is in m/s, from 0 to .inf")
            self._speed_limit = float(limit)
            if self._planning:
                self._planning.pilot.navigator.speed_limit = self._speed_limit
        return SetParametersResult(successful=True)

    def _summary(self) -> tuple[int, str]:
        return self._planning.summary() if self._planning else self._idle


if __name__ == "__main__":
    run(PlannerNode)
