import numpy as np
import pytest

from emplan_ros.control.follower import due_distances
from emplan_ros.core.decision import PathState, SpeedState
from emplan_ros.core.observation import Command
from emplan_ros.core.plan import Candidates
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.core.verdict import Outcome
from emplan_ros.messages.basic import to_path
from emplan_ros.planning.decisions.arbiter import UNSAFE, WAITING
from emplan_ros.planning.safety.guard import undrivable
from test.planning.lanes import CHECKPOINT, STRAIGHT, Drive, new


@pytest.fixture
def drive(monkeypatch):
    return Drive(monkeypatch)


def widest(drive):
    return max(abs(car.y) for car in drive.track)


@pytest.mark.parametrize(("route", "width", "speed"), [(STRAIGHT, 3.5, 8.0), (STRAIGHT, 4.5, 0.0), (None, 3.5, 8.0)])
def test_a_change_is_one_lane_and_so_is_the_way_back(monkeypatch, route, width, speed):
    drive = Drive(monkeypatch, route, speed, width)
    drive.change("RIGHT_CHANGE")
    assert Command.RIGHT in [plan.command for plan in drive.plans]
    verdict = drive.go(5, "FOLLOW")
    assert (verdict.outcome, verdict.lane, verdict.changing_lane) == (Outcome.FOLLOWED, -1, False)
    assert drive.car.y == pytest.approx(-width, abs=0.3) and drive.plans[-1].command == Command.FORWARD
    drive.change("LEFT_CHANGE")
    drive.go(0.5, "LEFT_CHANGE")  # one that was under way when the car crossed the line
    assert drive.go(5, "FOLLOW").lane == 0
    assert abs(drive.car.y) < 0.3 and widest(drive) < width + 0.5


def test_stray_and_repeated_decisions_do_not_swerve_the_car(drive):
    for path in ["LEFT_CHANGE", "LEFT_CHANGE", "FOLLOW", "RIGHT_BORROW", "LEFT_BORROW", "FOLLOW", "LEFT_BORROW"]:
        drive.say(path)  # a second copy is no second opinion
        assert drive.go(0.5, path).outcome == Outcome.PENDING or path == "FOLLOW"
    assert widest(drive) < 0.01


def test_a_borrow_outlasts_a_flicker_and_ends_by_itself(drive):
    drive.go(4, "LEFT_BORROW")
    drive.go(1, "FOLLOW")
    drive.go(0.5, "RIGHT_CHANGE")
    assert drive.go(1, "LEFT_BORROW").lane == 1 and drive.car.y > 3.2
    verdict = drive.go(8)
    assert (verdict.outcome, verdict.lane) == (Outcome.DROPPED, 0)
    assert abs(drive.car.y) < 0.3 and drive.car.speed > 7


@pytest.mark.parametrize(("said_s", "then", "lane"), [(1.5, "FOLLOW", 0), (3, "FOLLOW", 1), (2.5, None, 1)])
def test_a_change_is_called_off_only_while_the_car_is_inside_its_lane(monkeypatch, said_s, then, lane):
    drive = Drive(monkeypatch, speed=0.0 if lane == 0 else 8.0)
    assert drive.go(said_s, "LEFT_CHANGE", "KEEP" if lane else "STOP").changing_lane
    assert not drive.go(6, then).changing_lane
    assert drive.car.y == pytest.approx(3.5 * lane, abs=0.3)


def test_the_route_comes_first_near_its_turn(monkeypatch):
    drive = Drive(monkeypatch, ((0, 0), (110, 0), (110, -100)))
    while drive.car.x < 104:
        verdict = drive.go(0.5, "LEFT_CHANGE" if drive.car.y < 1.75 else "FOLLOW")
    assert widest(drive) > 3 and abs(drive.car.y) < 0.9
    assert verdict.outcome == Outcome.VETOED and "about to turn" in verdict.reason


@pytest.mark.parametrize("from_x", [0, 60, 78])
def test_a_borrow_keeps_the_car_from_returning_blind_before_a_turn(monkeypatch, from_x):
    drive = Drive(monkeypatch, ((0, 0), (110, 0), (110, -100)))
    drive.change("LEFT_CHANGE" if from_x else "LEFT_BORROW")
    while drive.car.x < from_x:
        drive.go(0.5, "FOLLOW")
    verdict = drive.go(20, "LEFT_BORROW")
    assert (verdict.outcome, verdict.reason, verdict.lane) == (Outcome.VETOED, WAITING, 1)
    assert drive.car.speed == 0 and drive.car.x < 96
    assert min(car.y for car in drive.track if car.x > 50) > 2.7
    while drive.car.x < 104:
        drive.go(0.5, "FOLLOW")
    assert abs(drive.car.y) < 0.9


def test_a_lane_that_is_taken_is_vetoed_until_it_is_free(drive):
    drive.taken = {1}
    assert drive.go(5, "LEFT_CHANGE").reason == UNSAFE
    assert widest(drive) < 0.01 and drive.car.speed > 7
    drive.taken = set()
    while drive.car.y < 0.1:
        drive.go(0.5, "LEFT_CHANGE")
    drive.taken = {1}
    drive.go(5, "LEFT_CHANGE")
    assert 0.2 < widest(drive) < 1.75 and abs(drive.car.y) < 0.3 and drive.car.speed > 7


def test_a_route_that_follows_the_car_does_not_lead_it_across_the_road(drive):
    for _ in range(16):
        drive.go(0.5, "LEFT_BORROW")
        lane_y = 3.5 * round(drive.car.y / 3.5)
        drive.navigator.set_route("route", to_path(new, 0, "map", np.array([[0, lane_y, 0], [2000, lane_y, 0.0]])))
    assert "route has moved" in drive.plans[-1].verdict.reason and 3 < widest(drive) < 4


def test_weights_without_safety_scores_change_no_lane(monkeypatch):
    drive = Drive(monkeypatch, heads=("imitation",))
    assert "no safety scores" in drive.go(2, "LEFT_CHANGE").reason
    assert widest(drive) < 0.01


@pytest.mark.parametrize("seed", range(6))
def test_no_decisions_make_the_plan_unsafe_or_faster_than_a_candidate(drive, seed):
    random, infer = np.random.default_rng(seed), drive.planner.inference.network

    def noisy(*inputs):
        poses, scores, rewards = infer(*inputs)
        scores[:, 1:3] = random.uniform(0.2, 1, (len(scores), 2)) ** 0.5
        return poses, scores, rewards + 0.3 * np.log(scores[:, 1] * scores[:, 2])

    drive.planner.inference.network = noisy
    for _ in range(8):
        path, speed = random.choice(list(PathState.__members__)), random.choice(list(SpeedState.__members__))
        drive.go(random.choice([0.5, 1.5, 2]), path, speed)
    assert any(plan.verdict.changing_lane for plan in drive.plans)
    for plan in drive.plans:
        candidates: Candidates = plan.candidates
        safety, own = candidates.scores[:, 1] * candidates.scores[:, 2], candidates.rewards.argmax()
        if plan.verdict.changing_lane or candidates.rewards[plan.chosen] < candidates.rewards[own] - 0.015:
            assert safety[plan.chosen] >= max(0.7 * safety.max(), CHECKPOINT.unsafe_threshold)
        assert not undrivable(plan, Vehicle())
        assert (due_distances(plan.poses) <= due_distances(candidates.path(plan.chosen)) + 0.5).all()


@pytest.mark.parametrize("speed", ["ACCELERATE", "KEEP"])
def test_the_planner_stops_whatever_it_is_told(drive, speed):
    drive.cruise = 0.0
    assert drive.go(6, "FOLLOW", speed).outcome == Outcome.VETOED
    assert drive.car.speed == 0


def test_speed_states_are_obeyed(drive):
    drive.go(2, "FOLLOW", "DECELERATE")
    slowed = drive.car.speed
    assert slowed == pytest.approx(8 - 0.5 * 1.5 - 1.5 * 2.3, abs=0.5)
    drive.go(4, "FOLLOW", "KEEP")
    assert drive.car.speed == pytest.approx(slowed, abs=0.7)
    drive.go(4, "FOLLOW", "STOP")
    waiting_at = drive.car.x
    assert drive.go(0.5, "FOLLOW", "ACCELERATE").outcome == Outcome.PENDING
    drive.go(1, "FOLLOW", "STOP")
    drive.go(1.5, "FOLLOW", "DECELERATE")
    assert drive.car.x == waiting_at
    drive.go(5, "FOLLOW", "KEEP")
    assert drive.car.speed == pytest.approx(3, abs=0.3)


def test_a_car_pulls_out_from_rest_without_creeping_first_and_does_not_stay_across_the_line(monkeypatch):
    drive = Drive(monkeypatch, speed=0.0)
    drive.go(1, "LEFT_BORROW")
    assert drive.car.x == 0
    while drive.car.y < 0.3:
        drive.go(0.5, "LEFT_BORROW", "KEEP")
    drive.go(2.5, "FOLLOW", "STOP")
    assert drive.car.speed == 0 and drive.car.y < 1.75
    assert "clears the line" in drive.go(1.5, "FOLLOW", "STOP").reason
    drive.go(6, "FOLLOW", "STOP")
    assert drive.car.speed == 0 and drive.car.y > 2


def test_a_policy_that_balks_is_urged_on_only_in_a_borrowed_lane_that_it_scores_safe(drive):
    drive.go(4, "LEFT_BORROW")
    drive.cruise = 0.0
    drive.go(5, "LEFT_BORROW")
    assert drive.car.speed > 2
    drive.go(3, "LEFT_BORROW", "KEEP")
    assert drive.car.speed == 0
    infer = drive.planner.inference.network

    def obstructed(*inputs):
        poses, scores, rewards = infer(*inputs)
        scores[poses[:, -1, 0] > 2, 4] = 0.5
        return poses, scores, rewards

    drive.planner.inference.network = obstructed
    assert drive.go(2, "LEFT_BORROW").outcome == Outcome.VETOED and drive.car.speed == 0


@pytest.mark.parametrize(("age_s", "words"), [(1.6, "1.6 s old"), (-1, "ahead of the cameras"), (None, "no decision")])
def test_bad_decisions_leave_the_plan_as_it_is_without_any(drive, age_s, words):
    for _ in range(3):
        if age_s:
            drive.say("LEFT_CHANGE", "DECELERATE", age_s)
        else:
            drive.decisions.add("decision", new("emplan_ros/Decision", path=5, speed=3))
        plan = drive.plan()
        assert plan.verdict.outcome == Outcome.DROPPED and words in plan.verdict.reason
        assert np.array_equal(plan.poses, drive.planner.plan(drive.observation()).poses)
        drive.go(0.5)
    drive.go(1)  # Those from the future do not come into force when their time has come.
    assert drive.car.speed == pytest.approx(8) and drive.go(0.5, "FOLLOW", "STOP").outcome == Outcome.FOLLOWED


@pytest.mark.parametrize("after", ["silence", "a jump", "nonsense", "a stale decision", "one decision"])
def test_stop_holds_until_two_fresh_decisions_lift_it(drive, after):
    drive.go(4, "FOLLOW", "STOP")
    waiting_at = drive.car.x
    if after == "a jump":
        drive.decisions.reset()
        drive.arbiter.reset()
    elif after == "nonsense":
        drive.decisions.add("decision", new("emplan_ros/Decision", path=9))
    elif after != "silence":
        drive.say(age_s=0 if after == "one decision" else 9)
    drive.go(5)
    assert drive.car.x == waiting_at and drive.decisions.fault.source == "decision"
    drive.go(0.5, "FOLLOW")
    assert drive.car.x == waiting_at
    drive.go(2, "FOLLOW")
    assert drive.car.speed > 1 and not drive.decisions.fault


def test_one_stop_without_a_stamp_stops_the_car(drive):
    drive.decisions.add("decision", new("emplan_ros/Decision", speed=3))
    drive.go(6)
    assert drive.car.speed == 0
