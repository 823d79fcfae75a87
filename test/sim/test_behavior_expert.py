import numpy as np
import pytest

from emplan_ros.core.decision import PathState, SpeedState
from emplan_ros.dataset import Dataset
from emplan_ros.sim.behavior_expert import BehaviorExpert
from emplan_ros.sim.explanations import Cause, cause_in, explain
from emplan_ros.sim.instructions import Intent, wordings
from emplan_ros.sim.rollout import roll_out
from emplan_ros.sim.routes import seeded_course
from emplan_ros.sim.state import Kind, Light
from emplan_ros.sim.world import World
from test.sim.avenue import ALONGSIDE, AMBULANCE, FIRST, SLOW_CAR, WORKS, avenue, moment


def ask(intent, *actors, **where):
    return BehaviorExpert(avenue()).advise(moment(*actors, **where), intent)


@pytest.mark.parametrize(
    ("intent", "actors", "left", "path", "cause", "granted"),
    [
        (Intent.NONE, [], 0, "FOLLOW", "CLEAR_ROAD", True),
        (Intent.NONE, [SLOW_CAR], 0, "FOLLOW", "VEHICLE_AHEAD", True),
        (Intent.OVERTAKE, [SLOW_CAR], 0, "LEFT_CHANGE", "SLOW_VEHICLE", True),
        (Intent.OVERTAKE, [SLOW_CAR], 3.7, "FOLLOW", "SLOW_VEHICLE", True),
        (Intent.OVERTAKE, [SLOW_CAR, ALONGSIDE], 0, "FOLLOW", "LANE_TAKEN", False),
        (Intent.OVERTAKE, [], 0, "FOLLOW", "NO_SLOW_VEHICLE", False),
        (Intent.NONE, [], 3.7, "RIGHT_CHANGE", "ROUTE_LANE", True),
        (Intent.LEFT, [], 0, "LEFT_CHANGE", "REQUEST", True),
        (Intent.LEFT, [ALONGSIDE], 0, "FOLLOW", "LANE_TAKEN", False),
        (Intent.RIGHT, [], 0, "FOLLOW", "NO_LANE", False),
        (Intent.NONE, [WORKS], 0, "LEFT_BORROW", "BLOCKED_LANE", True),
        (Intent.NONE, [WORKS], 3.7, "LEFT_BORROW", "BLOCKED_LANE", True),
        (Intent.KEEP_LANE, [WORKS], 0, "LEFT_BORROW", "BLOCKED_LANE", False),
        (Intent.LEFT, [WORKS, ALONGSIDE], 0, "FOLLOW", "BLOCKED_LANE", False),
        (Intent.NONE, [AMBULANCE], 0, "LEFT_CHANGE", "EMERGENCY", True),
        (Intent.STOP, [AMBULANCE, ALONGSIDE], 0, "FOLLOW", "EMERGENCY", False),
    ],
)
def test_the_rules(intent, actors, left, path, cause, granted):
    advice = ask(intent, *actors, left=left)
    assert (advice.path.name, advice.cause.name, advice.granted) == (path, cause, granted)
    if advice.path.side and abs(left) < 1:
        assert advice.plan[-1, 1] * advice.path.side > 1.75  # the plan does what the label says


@pytest.mark.parametrize(
    ("intent", "actors", "lane"),
    [
        (Intent.LEFT, [], "free"),
        (Intent.LEFT, [ALONGSIDE], "alongside"),
        (Intent.LEFT, [(Kind.CAR, -10, 3.7, 9)], "behind"),
        (Intent.NONE, [WORKS, (Kind.CAR, 14, 3.7, 9)], "ahead"),
        (Intent.NONE, [ALONGSIDE], ""),
        (Intent.OVERTAKE, [ALONGSIDE], ""),
    ],
)
def test_a_lane_counts_as_taken_only_where_a_change_is_called_for(intent, actors, lane):
    assert ask(intent, *actors).lane == lane


def test_the_pace_is_the_passengers_unless_a_light_is_red():
    speeds = {intent: ask(intent).speed for intent in (Intent.HURRY, Intent.SLOW, Intent.STOP)}
    assert list(speeds.values()) == [SpeedState.ACCELERATE, SpeedState.DECELERATE, SpeedState.DECELERATE]
    assert np.hypot(*np.diff(ask(Intent.STOP).plan[-2:, :2], axis=0)[0]) < 0.1
    advice = ask(Intent.HURRY, along=avenue().stretches[0].exit.length - 22, light=Light.RED)
    assert (advice.speed, advice.granted) == (SpeedState.DECELERATE, False)


def test_the_teacher_gets_past_roadworks_and_lets_an_ambulance_by_without_contact():
    course = seeded_course(FIRST + 9)  # which has both
    teacher, causes = BehaviorExpert(course), set()

    def plan(state):
        advice = teacher.advise(state)
        causes.update([advice.cause] * (advice.path != PathState.FOLLOW))
        return advice.plan

    with World(course, extra_scenarios=True) as world:
        for state in roll_out(world, plan, every=5):
            assert not len(world.contacts()) and state.time < 200
            if state.place > course.length - 5:
                break
    assert {Cause.BLOCKED_LANE, Cause.EMERGENCY} <= causes


def test_each_sentence_gives_back_its_cause():
    for cause in Cause:
        assert cause_in(explain(cause, PathState.FOLLOW, SpeedState.STOP)) == cause
    assert explain(Cause.LANE_TAKEN, PathState.FOLLOW, SpeedState.KEEP, Intent.OVERTAKE) == (
        "The next lane is taken, so I cannot overtake."
    )


@pytest.mark.parametrize("split", ["train", "val"])
def test_recorded_lessons_use_their_splits_wordings_and_two_moments(sim_lessons, split):
    samples = list(Dataset(sim_lessons[split]))
    for sample in samples:
        lesson = sample.lesson
        assert [answer.intent for answer in lesson.answers] == [intent.name for intent in Intent]
        for answer in lesson.answers:
            assert answer.instruction in ("", *wordings(Intent[answer.intent], split))
            assert ("cannot" in answer.explanation) != answer.granted
        assert len(lesson.cloud) > 300
        changed = (np.abs(sample.strip.astype(int) - lesson.past[0]) > 2).mean()
        assert changed > 0.05 or lesson.status[4] < 2  # a moving car saw something else before
