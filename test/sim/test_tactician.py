import numpy as np
import pytest

from emplan_ros.core.decision import PathState, SpeedState
from emplan_ros.core.geometry import to_world
from emplan_ros.dataset import Dataset
from emplan_ros.scoring.bicycle import CarState
from emplan_ros.sim.course import Course
from emplan_ros.sim.explanations import Cause, cause_in, explain
from emplan_ros.sim.instructions import Intent, wordings
from emplan_ros.sim.maps import generate_town
from emplan_ros.sim.rollout import roll_out
from emplan_ros.sim.routes import SEEDS, seeded_course
from emplan_ros.sim.state import Actors, Kind, Light, State
from emplan_ros.sim.sumo import SIZES
from emplan_ros.sim.tactician import Tactician
from emplan_ros.sim.world import World

FIRST = SEEDS["val"][0]
WORKS, SLOW_CAR, AMBULANCE = (Kind.WORKS, 38, 0, 0), (Kind.CAR, 25, 0, 3), (Kind.AMBULANCE, -25, 0, 14)
ALONGSIDE = (Kind.CAR, -3, 3.7, 9)


@pytest.fixture(scope="module")
def avenue():
    """The right lane of a straight road of two, which goes straight on at its end."""
    towns = (generate_town(FIRST + number) for number in range(9))
    return next(
        Course("avenue", FIRST, town, (link.source.edge, link.target.edge), 0, np.inf)
        for town in towns
        for links in town.links.values()
        for link in links
        if link.turn == "s" and link.source.has_left and len(link.source.centre) == 2 and link.source.length > 105
    )


def ask(course, intent, *actors, left=0.0, along=20.0, light=Light.GREEN):
    """Actors are (kind, ahead, left, speed), from the place of the rear axle on its lane's centre."""
    origin = course.stretches[0].exit.pose(along)
    rows = [(1, kind, *to_world(origin, np.array([x, y, 0])), *SIZES[kind], v, 0, 1) for kind, x, y, v in actors]
    ego, lights = CarState(*to_world(origin, np.array([0, left, 0])), 8.0), np.full(len(course.town.stop_lines), light)
    return Tactician(course).advise(State(0.0, ego, along, Actors.from_rows(rows), lights, frozenset()), intent)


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
def test_the_rules(avenue, intent, actors, left, path, cause, granted):
    advice = ask(avenue, intent, *actors, left=left)
    assert (advice.path.name, advice.cause.name, advice.granted) == (path, cause, granted)
    if advice.path.side and abs(left) < 1:
        assert advice.plan[-1, 1] * advice.path.side > 1.75  # the plan does what the label says


def test_the_pace_is_the_passengers_unless_a_light_is_red(avenue):
    speeds = {intent: ask(avenue, intent).speed for intent in (Intent.HURRY, Intent.SLOW, Intent.STOP)}
    assert list(speeds.values()) == [SpeedState.ACCELERATE, SpeedState.DECELERATE, SpeedState.DECELERATE]
    assert np.hypot(*np.diff(ask(avenue, Intent.STOP).plan[-2:, :2], axis=0)[0]) < 0.1
    advice = ask(avenue, Intent.HURRY, along=avenue.stretches[0].exit.length - 22, light=Light.RED)
    assert (advice.speed, advice.granted) == (SpeedState.DECELERATE, False)


def test_the_teacher_gets_past_roadworks_and_lets_an_ambulance_by_without_contact():
    course = seeded_course(FIRST + 4)
    teacher, causes = Tactician(course), set()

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
