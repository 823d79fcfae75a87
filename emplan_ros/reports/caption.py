"""What the car was told, what it decided and why, as lines for a video or for RViz."""

import textwrap
import unicodedata

from emplan_ros.core.decision import Decision
from emplan_ros.core.explanation import Explanation
from emplan_ros.core.verdict import Outcome, Verdict

WIDTH, MAX_LINES = 72, 2  # of each of the four parts


def caption(
    instruction: str, decision: Decision | None, verdict: Verdict | None, explanation: Explanation | None
) -> list[str]:
    """An explanation is shown for as long as the states that it explains hold."""
    parts = [f'told: "{instruction}"'] if instruction else []
    parts.append(f"decision: {_states(decision)}")
    if decision and explanation and _states(explanation.decision) == _states(decision):
        parts.append(f"why: {explanation.text}")
    if decision and verdict and verdict.outcome in (Outcome.VETOED, Outcome.DROPPED):
        parts.append(f"planner: {verdict}")
    return [line for part in parts for line in textwrap.wrap(_ascii(part), WIDTH, max_lines=MAX_LINES)]


def _states(decision: Decision | None) -> str:
    return f"{decision.path.name}, {decision.speed.name}" if decision else "none"


def _ascii(text: str) -> str:
    """The fonts of RViz and OpenCV 4 have nothing else. Accents are left off, and other letters become `?`."""
    letters = (letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))
    return "".join(letter if " " <= letter <= "~" else " " if letter.isspace() else "?" for letter in letters)
