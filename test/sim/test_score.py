import numpy as np
import pytest
import shapely

from emplan_ros.core.vehicle import Vehicle
from emplan_ros.sim.score import Referee, summarise
from emplan_ros.sim.state import Kind, Light
from test.sim.crossroads import LANE_Y, STOP_X, crossroads, state

ROUTE = np.array([[0, LANE_Y], [200, LANE_Y]])


def judge(changes=lambda step: {}, route=ROUTE, **options):
    """Drive east at a metre a step. Every actor that `changes` names touches the car."""
    referee = Referee(crossroads(), route, **options)
    for step in range(10_000):
        now = state(**{"time": step / 10, "x": float(step)} | changes(step))
        referee.watch(now, range(len(now.actors.ids)))
        if referee.ending:
            return referee.score()
    raise AssertionError("the drive never ended")


def kinds(score):
    return [infraction.kind for infraction in score.infractions]


def test_a_clean_drive_scores_100():
    score = judge()
    assert (score.ending, score.driving_score, score.infractions) == ("arrived", 100, ())


def test_penalties_multiply_and_one_contact_counts_once():
    def changes(step):
        touching = [(1, Kind.CAR, 0, 0)] * (10 <= step < 40) + [(2, Kind.PEDESTRIAN, 0, 0)] * (60 <= step < 62)
        return {"actors": touching, "lights": [Light.RED] * 4}

    score = judge(changes, obstacles=[shapely.box(150, -3, 151, -2)])
    assert kinds(score) == ["hit a vehicle", "hit a pedestrian", "ran a red light", "hit a static object"]
    assert score.driving_score == pytest.approx(100 * 0.6 * 0.5 * 0.7 * 0.65)


@pytest.mark.parametrize(("second", "step", "count"), [(1, 50, 1), (1, 70, 2), (2, 12, 1), (2, 16, 2)])
def test_a_second_contact_counts_after_five_seconds_or_with_another_actor_elsewhere(second, step, count):
    touching = {10: [(1, Kind.CAR, 0, 0)], step: [(second, Kind.CAR, 0, 0)]}
    assert len(judge(lambda now: {"actors": touching.get(now, [])}).infractions) == count


@pytest.mark.parametrize(("red_from_x", "count"), [(STOP_X + 1, 1), (STOP_X + Vehicle().rear + 1, 0)])
def test_a_red_light_counts_when_the_tail_crosses_and_yellow_is_free(red_from_x, count):
    score = judge(lambda x: {"lights": [Light.RED if x >= red_from_x else Light.YELLOW] + [Light.RED] * 3})
    assert kinds(score) == ["ran a red light"] * count


@pytest.mark.parametrize(("y", "factor"), [(1.75, 0.8), (-5.5, 0.8), (-4.5, 1)])
def test_distance_in_the_oncoming_lane_or_off_the_road_is_deducted(y, factor):
    score = judge(lambda x: {"y": y} if 20 <= x < 60 else {})
    assert score.infraction_score == pytest.approx(factor, abs=0.01)


def test_endings_keep_the_completion_and_cost_nothing_more():
    def stuck(step):
        return {"x": min(step, 50), "speed": 10 * (step < 50)}

    blocked, late = judge(stuck, route=ROUTE * [2, 1]), judge(stuck)
    assert (blocked.ending, round(blocked.time_s), late.ending, late.time_s) == ("blocked", 185, "timed out", 165.1)
    assert late.driving_score == pytest.approx(25.5)
    assert judge(stuck, blocked_s=20).time_s == pytest.approx(25, abs=0.2)
    lost = judge(lambda step: {"x": 113.75, "y": step - 110, "heading": np.pi / 2} if step > 112 else {})
    assert (lost.ending, round(lost.route_completion)) == ("left the route", 56)


def test_summary_averages_routes_and_divides_miles_by_interventions():
    clean, red = judge(), judge(lambda _: {"lights": [Light.RED] * 4})
    summary = summarise([clean, red, red])
    assert summary["driving_score"] == pytest.approx(80)
    assert summary["miles_per_intervention"] == pytest.approx(3 * 198 / 1609.344 / 2, rel=0.01)
    assert summarise([clean])["miles_per_intervention"] == summarise([clean])["miles"]
