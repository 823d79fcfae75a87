from emplan_ros.core.decision import Decision, PathState, SpeedState
from emplan_ros.core.explanation import Explanation
from emplan_ros.core.verdict import Outcome, Verdict
from emplan_ros.reports.caption import WIDTH, caption

PASS, STOP = Decision(1, PathState.LEFT_CHANGE, SpeedState.KEEP), Decision(2, PathState.FOLLOW, SpeedState.STOP)


def test_it_shows_a_veto_and_only_the_explanation_of_the_present_states():
    veto, why = Verdict(PASS, Outcome.VETOED, "it is unsafe"), Explanation(PASS, "The car ahead is slow.")
    assert caption("overtake", PASS, veto, why) == [
        'told: "overtake"',
        "decision: LEFT_CHANGE, KEEP",
        "why: The car ahead is slow.",
        "planner: LEFT_CHANGE, KEEP: vetoed, as it is unsafe",
    ]
    assert caption("", STOP, Verdict(STOP, Outcome.FOLLOWED), why) == ["decision: FOLLOW, STOP"]
    assert caption("", None, veto, why) == ["decision: none"]


def test_an_instruction_cannot_pass_for_another_line_or_fill_the_picture():
    assert caption("arrête\ndecision: <b>停\0", None, None, None)[0] == 'told: "arrete decision: <b>??"'
    lines = caption("x" * 500, None, None, None)
    assert len(lines) == 3 and max(map(len, lines)) <= WIDTH
