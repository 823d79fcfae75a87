"""Who decides: the behaviour model, which gets only messages, or its teacher, which sees the truth."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from emplan_ros.core.decision import BORROWS, HELD_BACK, Decision
from emplan_ros.core.explanation import Explanation
from emplan_ros.core.plan import Plan
from emplan_ros.logs.bags.types import typestore
from emplan_ros.messages.car import CarMessages
from emplan_ros.messages.factory import Message, bag_factory
from emplan_ros.runs.drive.episode import Episode
from emplan_ros.sim.behavior_expert import BehaviorExpert
from emplan_ros.sim.explanations import explain
from emplan_ros.sim.instructions import Intent

if TYPE_CHECKING:
    from emplan_ros.behavior.advisor import Advisor

PERIOD_NS = 500_000_000


class DecisionSource(Protocol):
    instruction: str
    needs_lidar: bool

    def decide(self, readings: Sequence[tuple[str, Message]]) -> Decision | None:
        """Given the messages of the episode's present moment."""

    def on_plan(self, plan: Plan) -> None:
        """Given each plan."""

    def explain(self) -> Explanation:
        """Why the last decision was made."""


class ExpertSource:
    needs_lidar = False

    def __init__(self, episode: Episode, instruction: str, intent: Intent) -> None:
        self.instruction, self._episode, self._intent = instruction, episode, intent
        self._teacher = BehaviorExpert(episode.course, episode.vehicle)

    def decide(self, readings: Sequence[tuple[str, Message]]) -> Decision | None:
        if self._episode.stamp_ns % PERIOD_NS:
            return None
        advice = self._teacher.advise(self._episode.world.state, self._intent)
        text = explain(advice.cause, advice.path, advice.speed, None if advice.granted else self._intent)
        path, facts = advice.path, self._teacher.facts
        if facts.lane in BORROWS and path != BORROWS[facts.lane] and facts.bars_return:
            path, text = BORROWS[facts.lane], HELD_BACK
        self._explanation = Explanation(Decision(self._episode.stamp_ns, path, advice.speed), text)
        return self._explanation.decision

    def on_plan(self, plan: Plan) -> None:
        """It needs no second opinion."""

    def explain(self) -> Explanation:
        return self._explanation


class ModelSource:
    """The behavior node's `BehaviorPipeline`."""

    def __init__(self, episode: Episode, instruction: str, advisor: "Advisor") -> None:
        from emplan_ros.behavior.pipeline import BehaviorPipeline

        self.instruction, self.needs_lidar = instruction, bool(advisor.checkpoint.config.needs_lidar)
        cameras = CarMessages(bag_factory(typestore()), episode.cameras).image_topics
        self._episode, self._pipeline = episode, BehaviorPipeline(advisor, cameras, raise_errors=True)
        self._pipeline.instruct(instruction)

    def decide(self, readings: Sequence[tuple[str, Message]]) -> Decision | None:
        decisions = [self._pipeline.step(topic, message, self._episode.stamp_ns) for topic, message in readings]
        return next(filter(None, decisions), None)

    def on_plan(self, plan: Plan) -> None:
        if plan.verdict:
            self._pipeline.on_verdict(plan.stamp_ns, plan.verdict)

    def explain(self) -> Explanation:
        return self._pipeline.explain()
