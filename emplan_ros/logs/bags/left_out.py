"""The stretches of a bag that must not be learnt from: those that the planner drove, and those that the user lists."""

import math
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from emplan_ros.core.errors import InputError
from emplan_ros.core.plan import PLAN_TIMES
from emplan_ros.core.settings import unreadable
from emplan_ros.core.spelling import suggestion
from emplan_ros.logs.bags.reader import Bag
from emplan_ros.logs.bags.types import CONTROL_MODE

Span: TypeAlias = tuple[float, float]  # seconds since the bag's start, as a replay's report shows them
SELF_DRIVEN, LISTED = "the planner itself was driving", "listed in --leave-out"
ENGAGED = "/follower/output/engaged"
_ENGAGEMENTS = ("std_msgs/msg/Bool", CONTROL_MODE)
_COMMANDS = ("/follower/output/ackermann_cmd", "/follower/output/cmd_vel")
_AUTONOMOUS_MODES = (1, 2, 3)  # wholly, steering only, speed only
_SIGN_LASTS_S = 2.0  # diagnostics come each second
_RANGE = re.compile(r"(\d+(?:\.\d*)?) *s? *[-\u2013] *(\d+(?:\.\d*)?|end) *s?")


class LeftOut:
    def __init__(self, self_driven: Iterable[Span], listed: Iterable[Span]) -> None:
        self._spans = {SELF_DRIVEN: _joined(self_driven), LISTED: _joined(listed)}

    def cause(self, second: float) -> str | None:
        """Of a moment, which is labelled with the four seconds that follow it."""
        for cause, spans in self._spans.items():
            last = bisect_right(spans, (second + PLAN_TIMES[-1], math.inf)) - 1
            if last >= 0 and spans[last][1] >= second:
                return cause
        return None


def find_engagement(bag: Bag, chosen: str | None) -> list[str]:
    """The topics that tell when the planner was driving: one that says so, or else the traces that our nodes leave."""
    if chosen == "none":
        return []
    telling = [name for name, topic in bag.topics.items() if topic.type in _ENGAGEMENTS]
    if chosen and chosen not in telling:
        cure = f"It has these: {', '.join(telling) or 'none'}"
        raise InputError(f"{bag.path}: no std_msgs/Bool or Autoware ControlModeReport on {chosen}. {cure}.")
    if own := [chosen] if chosen else [name for name in telling if name.endswith(ENGAGED)]:
        return own[:1]
    diagnostics = [name for name, topic in bag.topics.items() if topic.type == "diagnostic_msgs/msg/DiagnosticArray"]
    return [*diagnostics, *(name for name in bag.topics if name.endswith(_COMMANDS))]


def self_driven(bag: Bag, topics: Sequence[str]) -> Iterator[Span]:
    since: float | None = None
    heard = False
    for topic, arrival_ns, data in bag.records(topics):
        second, kind = (arrival_ns - bag.span_ns[0]) * 1e-9, bag.topics[topic].type
        if kind not in _ENGAGEMENTS:
            if not kind.startswith("diagnostic_msgs") or (
                b"control" in data and _controls(bag.decode(topic, arrival_ns, data))
            ):
                yield second - _SIGN_LASTS_S, second + _SIGN_LASTS_S
        elif message := bag.decode(topic, arrival_ns, data):
            engaged = message.data if kind == _ENGAGEMENTS[0] else message.mode in _AUTONOMOUS_MODES
            if since is not None:
                yield since, second
            # A recorder hears a latched topic late, so its first word holds from the start.
            since, heard = (second if heard else -math.inf) if engaged else None, True
    if since is not None:
        yield since, math.inf


def load_stretches(path: Path | None) -> dict[str, list[Span]]:
    """By a bag's name, or the end of its path."""
    if path is None:
        return {}
    try:
        listed = YAML(typ="base", pure=True).load(path)  # all as text, since a bag may be named 007 or 2027-01-04
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Name a list of the stretches to leave out.") from None
    except (YAMLError, ValueError) as error:
        raise unreadable(str(path), error) from None
    form = "Write a line for each bag, such as `tuesday: [120-180, 300.5-end]` or `wednesday: all`"
    if not isinstance(listed, dict) or not listed:
        raise InputError(f"{path}: this is no list of bags and their stretches. {form}.")
    stretches: dict[str, list[Span]] = {}
    for name, texts in listed.items():
        for text in texts if isinstance(texts, list) and texts else [texts]:
            found = _RANGE.fullmatch("0-end" if str(text).lower() == "all" else str(text).strip().lower())
            span = found and (float(found[1]), float(found[2].replace("end", "inf")))
            if not span or span[0] >= span[1]:
                raise InputError(f"{path}: {name} has {text!r}, which is no stretch in seconds. {form}.")
            stretches.setdefault(str(name), []).append(span)
    return stretches


def match_stretches(stretches: Mapping[str, list[Span]], bags: Sequence[Bag]) -> dict[Path, list[Span]]:
    """By each bag's path. A name that fits no bag is refused, as its stretches would be learnt after all."""
    matched: dict[Path, list[Span]] = {}
    for name, spans in stretches.items():
        ending = Path(name).expanduser().parts
        found = [
            bag
            for bag in bags
            if ending and ending in (each.parts[-len(ending) :] for each in (bag.path, bag.path.resolve()))
        ]
        if not found:
            raise InputError(
                f"--leave-out names {name}, which is none of the bags. {suggestion(name, [bag.name for bag in bags])}"
            )
        if len(found) > 1:
            raise InputError(
                f"--leave-out names {name}, which is both {found[0].path} and {found[1].path}. Add its folder."
            )
        matched.setdefault(found[0].path, []).extend(spans)
    return matched


def _controls(diagnostics: Any) -> bool:
    """Whether our planner reports that it runs with control:=true."""
    ours = (status for status in (diagnostics.status if diagnostics else ()) if status.name.endswith("planner"))
    return any((each.key, each.value) == ("control", "True") for status in ours for each in status.values)


def _joined(spans: Iterable[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(joined[-1][1], end)
        else:
            joined.append((start, end))
    return joined
