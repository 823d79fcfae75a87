"""A decision as emplan_ros/Decision and a verdict as emplan_ros/Verdict, and back."""

from emplan_ros.core.decision import Decision
from emplan_ros.core.verdict import Outcome, Verdict
from emplan_ros.messages.basic import to_header
from emplan_ros.messages.factory import Factory, Message


def to_decision(new: Factory, decision: Decision) -> Message:
    header = to_header(new, decision.stamp_ns, "")
    return new("emplan_ros/Decision", header=header, path=int(decision.path), speed=int(decision.speed))


def to_verdict(new: Factory, stamp_ns: int, verdict: Verdict) -> Message:
    return new(
        "emplan_ros/Verdict",
        header=to_header(new, stamp_ns, ""),
        decision=to_decision(new, verdict.decision) if verdict.decision else new("emplan_ros/Decision"),
        outcome=int(verdict.outcome),
        reason=verdict.reason,
        lane=verdict.lane,
        changing_lane=verdict.changing_lane,
        imitation_speeds=list(verdict.imitation_speeds),
        would_go=verdict.would_go,
    )


def from_verdict(message: Message) -> Verdict:
    decision = Decision.from_message(message.decision)
    outcome = Outcome(message.outcome)
    change, own = (message.lane, message.changing_lane), (tuple(map(float, message.imitation_speeds)), message.would_go)
    return Verdict(decision if decision.stamp_ns else None, outcome, message.reason, *change, *own)
