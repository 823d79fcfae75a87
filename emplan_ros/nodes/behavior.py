"""The `behavior` node: cameras and an instruction in, decisions out. config/planner.yaml describes its parameters."""

from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
from rcl_interfaces.msg import SetParametersResult
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.task import Future
from std_srvs.srv import Trigger

from emplan_ros.behavior.pipeline import BehaviorPipeline
from emplan_ros.behavior.prompt import check_instruction
from emplan_ros.core.errors import InputError
from emplan_ros.core.status import WARN, Status
from emplan_ros.nodes.decision_publisher import DecisionPublisher
from emplan_ros.nodes.process import declare_settings, run
from emplan_ros.nodes.reporter import Reporter
from emplan_ros.nodes.sensor_topics import resolve
from emplan_ros.sensors.calibration import Calibration


@dataclass(frozen=True)
class BehaviorSettings:
    weights: str = ""
    cameras: tuple[str, ...] = ()
    calibration: str = ""
    device: str = "auto"
    threads: Annotated[int, msgspec.Meta(ge=0)] = 0
    instruction: str = ""
    explain_changes: bool = True
    control: bool = False


class BehaviorNode(Node):  # type: ignore[misc]
    def __init__(self, **options: Any) -> None:
        super().__init__("behavior", **options)
        settings = declare_settings(self, BehaviorSettings, writable=["instruction"])
        if not settings.weights:
            raise InputError("The parameter `weights` is not set. Give the weights.safetensors of a behaviour recipe.")
        if not settings.cameras:
            raise InputError("The parameter `cameras` is not set. List image topics, a rear one among them.")
        check_instruction(settings.instruction)  # now, and not after the model has loaded
        cameras = [resolve(self, topic) for topic in settings.cameras]
        calibration = Calibration.load(settings.calibration)
        self._publisher: DecisionPublisher | None = None
        reporter = Reporter(
            self,
            lambda: self._publisher.summary() if self._publisher else Status(WARN, "starting"),
            lambda: self._publisher.values() if self._publisher else {},
        )
        with reporter.busy(f"loading {settings.weights}"):
            # Only now, since torch and transformers take seconds to import.
            from emplan_ros.behavior.advisor import Advisor
            from emplan_ros.behavior.checkpoint import BehaviorCheckpoint
            from emplan_ros.policy.checkpoint import require_real_data

            checkpoint = BehaviorCheckpoint.load(settings.weights)
            if settings.control:
                require_real_data(settings.weights, checkpoint.trained_on)
            advisor = Advisor(checkpoint, settings.device, settings.threads or None)
        self._pipeline = BehaviorPipeline(advisor, cameras, calibration)
        self._pipeline.instruct(settings.instruction)
        self._publisher = DecisionPublisher(self, self._pipeline, settings.explain_changes)
        # In a group of its own, or no other callback would run until the answer is there.
        self.create_service(Trigger, "~/why", self._why, callback_group=ReentrantCallbackGroup())
        self.add_on_set_parameters_callback(self._on_parameters)

    def destroy_node(self) -> None:
        if self._publisher:
            self._publisher.close()
        super().destroy_node()

    async def _why(self, _: Any, response: Any) -> Any:
        assert self._publisher
        future = Future()
        self._publisher.ask(future.set_result)
        answer = await future
        response.success = not isinstance(answer, str)
        response.message = answer if isinstance(answer, str) else answer.text
        return response

    def _on_parameters(self, parameters: list[Any]) -> Any:
        assert self._publisher
        for text in (each.value for each in parameters if each.name == "instruction"):
            if refusal := self._publisher.instruct(text) if isinstance(text, str) else "instruction is a string":
                return SetParametersResult(successful=False, reason=refusal)
        return SetParametersResult(successful=True)


if __name__ == "__main__":
    run(BehaviorNode)
